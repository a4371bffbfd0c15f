use scraper::Html;

use crate::Encoding;

/// A charset must be declared within this many bytes.
const HEAD_BYTES: usize = 16 << 10;

pub(super) fn find_declared_charset(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    let html = Html::parse_document(&String::from_utf8_lossy(head));
    for meta in
        html.tree.values().filter_map(|node| node.as_element()).filter(|element| element.name() == "meta")
    {
        let content = meta.attr("content").unwrap_or_default().to_lowercase();
        let label = meta.attr("charset").or(content.split_once("charset=").map(|(_, label)| label));
        let label = label.unwrap_or_default().trim_matches(['"', '\'', ';', ' ']);
        if let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) {
            return Some(encoding);
        }
    }
    xmldecl::parse(head)
}
