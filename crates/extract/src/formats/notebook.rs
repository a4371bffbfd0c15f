//! Jupyter notebooks: their Markdown, code and text outputs.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use truesync_text::find_first_heading;

use super::html;
use crate::{
    ExtractError, decode_text,
    document::{Block, Document},
    error::make_corrupt_error,
};

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(default, borrow)]
    cells: Vec<Cell<'a>>,
    /// The cells of version 3 of the format.
    #[serde(default, borrow)]
    worksheets: Vec<Notebook<'a>>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct Cell<'a> {
    cell_type: String,
    #[serde(default, alias = "input")]
    source: Value,
    #[serde(default, borrow)]
    outputs: Vec<Output<'a>>,
}

#[derive(Deserialize)]
struct Output<'a> {
    #[serde(default)]
    text: Value,
    /// By media type.
    #[serde(default, borrow)]
    data: BTreeMap<String, &'a RawValue>,
}

pub(super) fn parse_notebook(bytes: &[u8]) -> Result<Document, ExtractError> {
    let text = decode_text(bytes, None)?;
    let notebook: Notebook = serde_json::from_str(&text).map_err(make_corrupt_error)?;
    let get_metadata = |pointer| notebook.metadata.pointer(pointer).and_then(Value::as_str);
    let language =
        get_metadata("/language_info/name").or(get_metadata("/kernelspec/language")).unwrap_or_default();
    let mut document = Document { title: get_metadata("/title").map(str::to_owned), ..Document::default() };
    for cell in notebook.cells.iter().chain(notebook.worksheets.iter().flat_map(|worksheet| &worksheet.cells))
    {
        let source = join_lines(&cell.source);
        if cell.cell_type == "code" {
            document.blocks.push(Block::Code { language: language.to_owned(), text: source });
        } else {
            document.title = document.title.or_else(|| find_first_heading(&source));
            document.blocks.push(Block::Markdown(source));
        }
        for output in &cell.outputs {
            document.blocks.extend(convert_output(output)?);
        }
    }
    Ok(document)
}

fn convert_output(output: &Output) -> Result<Vec<Block>, ExtractError> {
    let get_data =
        |media_type| Some(join_lines(&serde_json::from_str(output.data.get(media_type)?.get()).ok()?));
    if let Some(text) = get_data("text/markdown") {
        return Ok(vec![Block::Markdown(text)]);
    }
    if let Some(text) = get_data("text/html") {
        return Ok(html::parse_text(&text)?.blocks);
    }
    // The plain text of a plot is its class name.
    if output.data.keys().any(|media_type| media_type.starts_with("image/")) {
        return Ok(Vec::new());
    }
    let text = get_data("text/plain").unwrap_or_else(|| join_lines(&output.text));
    Ok(vec![Block::Code { language: String::new(), text }])
}

/// Joins a string or a list of lines, without embedded files and terminal colours.
fn join_lines(value: &Value) -> String {
    static NOISE_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"data:[a-z]+/[a-z0-9.+-]+;base64,[A-Za-z0-9+/=]*|\x1b\[[0-9;]*[A-Za-z]").ok()
    });
    let text: String = match value {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        _ => value.as_str().unwrap_or_default().to_owned(),
    };
    match &*NOISE_PATTERN {
        Some(pattern) => pattern.replace_all(&text, "").into_owned(),
        None => text,
    }
}
