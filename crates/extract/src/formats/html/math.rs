//! MathML.

use scraper::ElementRef;

use crate::document::math::{format_fraction, format_root, format_scripts};

pub(super) fn format_math(element: ElementRef) -> String {
    let parts: Vec<_> = element.child_elements().map(format_math).collect();
    match (element.value().name(), &parts[..]) {
        ("annotation" | "annotation-xml" | "mphantom", _) => String::new(),
        ("mtext", []) => format!(" {} ", element.text().collect::<String>()),
        (_, []) => element.text().map(str::trim).collect(),
        ("mfrac", [numerator, denominator]) => format_fraction(numerator, denominator),
        ("msup" | "mover", [base, superscript]) => format_scripts(base, "", superscript),
        ("msub" | "munder", [base, subscript]) => format_scripts(base, subscript, ""),
        ("msubsup" | "munderover", [base, subscript, superscript]) => {
            format_scripts(base, subscript, superscript)
        }
        ("mroot", [radicand, degree]) => format_root(radicand, degree),
        ("msqrt", _) => format_root(&parts.concat(), ""),
        ("mfenced", _) => format!("({})", parts.join(", ")),
        ("mtr", _) => parts.join(", "),
        ("mtable", _) => parts.join("; "),
        _ => parts.concat(),
    }
}
