//! Office's equations (OMML), whose operands the library would concatenate.

use roxmltree::Node;

use crate::{
    document::math::{format_fraction, format_root, format_scripts},
    formats::package::{find_child, get_child_value},
};

pub(super) fn format_equation(node: Node) -> String {
    let format_child = |name| find_child(node, &[name]).map_or_default(format_equation);
    let format_children = |name| -> Vec<_> {
        node.children().filter(|child| child.tag_name().name() == name).map(format_equation).collect()
    };
    let get_symbol = |path: [&str; 2], default| get_child_value(node, &path).unwrap_or(default);
    match node.tag_name().name() {
        "t" => node.text().unwrap_or_default().to_owned(),
        "del" | "phant" => String::new(),
        "f" if get_symbol(["fPr", "type"], "") == "noBar" => {
            format!("{}, {}", format_child("num"), format_child("den"))
        }
        "f" => format_fraction(&format_child("num"), &format_child("den")),
        "sSup" | "sSub" | "sSubSup" => {
            format_scripts(&format_child("e"), &format_child("sub"), &format_child("sup"))
        }
        "sPre" => format_scripts("", &format_child("sub"), &format_child("sup")) + &format_child("e"),
        "limLow" => format_scripts(&format_child("e"), &format_child("lim"), ""),
        "limUpp" => format_scripts(&format_child("e"), "", &format_child("lim")),
        "rad" => format_root(&format_child("e"), &format_child("deg")),
        "nary" => {
            format_scripts(get_symbol(["naryPr", "chr"], "∫"), &format_child("sub"), &format_child("sup"))
                + &format_child("e")
        }
        "d" => [
            get_symbol(["dPr", "begChr"], "("),
            format_children("e").join(get_symbol(["dPr", "sepChr"], "|")).trim(),
            get_symbol(["dPr", "endChr"], ")"),
        ]
        .concat(),
        "func" => format!(" {} {} ", format_child("fName").trim(), format_child("e").trim()),
        "acc" => format_child("e") + get_symbol(["accPr", "chr"], "\u{302}"),
        "bar" => format_child("e") + "\u{305}",
        "mr" => format_children("e").join(", "),
        "m" if find_child(node, &["mr"]).is_some() => format_children("mr").join("; "),
        "eqArr" => format_children("e").join("; "),
        "oMathPara" => format_children("oMath").join("; "),
        _ => node.children().map(format_equation).collect(),
    }
}
