//! Runs the MCP tools as one fixed caller.

use serde_json::{Value, json};
use truesync::{Caller, Error, MirrorPool, Result, SyncOptions, derive::Pipeline, search::JsonArguments};

/// The maximum number of characters of a body in one result of `get_document`.
pub const PAGE_CHARACTERS: usize = 20_000;
/// Larger metadata is omitted, so that the size of a result is bounded.
const MAX_METADATA_BYTES: usize = 16 << 10;

/// The settings of an MCP server.
pub struct McpOptions {
    /// The database to search.
    pub pool: MirrorPool,
    /// The chunk settings, and the embedder of queries.
    pub pipeline: Pipeline,
    /// The identity of every call. No tool argument changes it.
    pub caller: Caller,
    /// Returns the cause of an error and the next step.
    pub format_error: fn(&Error) -> String,
}

pub fn search_documents(options: &McpOptions, arguments: JsonArguments) -> Result<Value> {
    let query = arguments.into_query(options.caller.clone())?;
    let results = options.pool.search(&query, &options.pipeline, &SyncOptions::default())?;
    Ok(json!({"results": results.hits, "mode": results.mode, "warnings": results.warnings}))
}

pub fn get_document(options: &McpOptions, mut arguments: JsonArguments) -> Result<Value> {
    let source_id = arguments.take_value::<String>("source_id")?;
    let external_id = arguments.take_value::<String>("external_id")?;
    let offset = arguments.take_value::<usize>("offset")?.unwrap_or(0);
    arguments.reject_unknown_keys()?;
    let (Some(source_id), Some(external_id)) = (source_id, external_id) else {
        return Err(Error::Configuration(
            "`source_id` and `external_id` are required; copy them from a search result".to_owned(),
        ));
    };
    let Some(document) = options.pool.get_readable_document(&source_id, &external_id, &options.caller)?
    else {
        // One constant message, so that a forbidden document is indistinguishable from a missing one.
        return Err(Error::Configuration(
            "document not found; copy `source_id` and `external_id` from a search result".to_owned(),
        ));
    };

    let total_characters = document.body.chars().count();
    if offset > total_characters {
        return Err(Error::Configuration(format!(
            "`offset` {offset} exceeds the document's {total_characters} characters; start again at 0"
        )));
    }
    let body: String = document.body.chars().skip(offset).take(PAGE_CHARACTERS).collect();
    let end_offset = offset + PAGE_CHARACTERS;
    let metadata: Option<Value> = if document.metadata.len() <= MAX_METADATA_BYTES {
        serde_json::from_str(&document.metadata).ok()
    } else {
        None
    };
    Ok(json!({
        "source_id": document.source_id,
        "external_id": document.external_id,
        "title": document.title,
        "source_url": document.source_url,
        "updated_at": document.updated_at,
        "metadata": metadata,
        "body": body,
        "offset": offset,
        "next_offset": (end_offset < total_characters).then_some(end_offset),
        "total_characters": total_characters,
    }))
}
