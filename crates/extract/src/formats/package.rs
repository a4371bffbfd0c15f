//! Edits the XML in a ZIP package before a library parses it, for what that library would drop or misread.

use std::io::{Cursor, Read, Write};

use roxmltree::Node;
use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipResult, write::SimpleFileOptions};

pub(super) const MAX_UNCOMPRESSED_BYTES: u64 = 512 << 20;

/// Calls `rewrite` with the name and text of each part that `is_selected`, and replaces those for which it returns
/// text. An invalid package is returned as it is, for its parser to report.
pub(super) fn rewrite_parts(
    bytes: Vec<u8>,
    is_selected: impl Fn(&str) -> bool,
    mut rewrite: impl FnMut(&str, &str) -> Option<String>,
) -> Vec<u8> {
    let mut build_package = || -> ZipResult<Option<Vec<u8>>> {
        let mut archive = ZipArchive::new(Cursor::new(&bytes))?;
        let (mut replacements, mut remaining_bytes) = (Vec::new(), MAX_UNCOMPRESSED_BYTES);
        for index in 0..archive.len() {
            let (mut part, mut text) = (archive.by_index(index)?, String::new());
            let name = part.name()?.into_owned();
            if is_selected(&name) && part.size() <= remaining_bytes {
                remaining_bytes -= part.by_ref().take(remaining_bytes).read_to_string(&mut text)? as u64;
                replacements.push(rewrite(&name, &text).map(|text| (name, text)));
            } else {
                replacements.push(None);
            }
        }
        if replacements.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for (index, replacement) in replacements.into_iter().enumerate() {
            match replacement {
                Some((name, text)) => {
                    writer.start_file(
                        name,
                        SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored),
                    )?;
                    writer.write_all(text.as_bytes())?;
                }
                None => writer.raw_copy_file(archive.by_index_raw(index)?)?,
            }
        }
        Ok(Some(writer.finish()?.into_inner()))
    };
    build_package().ok().flatten().unwrap_or(bytes)
}

/// Replaces each node of `tree` for which `replace` returns XML. Returns `None` if there is no such node.
pub(super) fn replace_nodes<'a, 'input>(
    tree: &'a roxmltree::Document<'input>,
    mut replace: impl FnMut(Node<'a, 'input>) -> Option<String>,
) -> Option<String> {
    let (xml, mut output, mut copied_end) = (tree.input_text(), String::new(), 0);
    for node in tree.root_element().descendants() {
        if node.range().start >= copied_end
            && let Some(replacement) = replace(node)
        {
            output.extend([&xml[copied_end..node.range().start], &replacement]);
            copied_end = node.range().end;
        }
    }
    (copied_end > 0).then(|| output + &xml[copied_end..])
}

pub(super) fn get_source<'input>(node: Node<'_, 'input>) -> &'input str {
    &node.document().input_text()[node.range()]
}

/// Follows `path`, whose elements are local names.
pub(super) fn find_child<'a, 'input>(node: Node<'a, 'input>, path: &[&str]) -> Option<Node<'a, 'input>> {
    path.iter()
        .try_fold(node, |parent, name| parent.children().find(|child| child.tag_name().name() == *name))
}

pub(super) fn get_attribute<'a>(node: Node<'a, '_>, local_name: &str) -> Option<&'a str> {
    node.attributes().find(|attribute| attribute.name() == local_name).map(|attribute| attribute.value())
}

/// Returns the attribute `val` of the element at `path`.
pub(super) fn get_child_value<'a>(node: Node<'a, '_>, path: &[&str]) -> Option<&'a str> {
    get_attribute(find_child(node, path)?, "val")
}
