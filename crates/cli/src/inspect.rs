//! The commands that print stored data.

use std::io::{self, Write};

use serde::Serialize;
use truesync::{
    Change, ChangeFeed, Config, DocumentPages, FeedPosition, Mirror,
    store::{RecordedFailure, StoredDocument},
};

use crate::{
    exit::{CommandError, Exit},
    output::{self, escape_inline, escape_multiline, write_json_line},
    wording::format_reason,
};

#[derive(Serialize)]
struct DocumentSummary<'a> {
    source_id: &'a str,
    external_id: &'a str,
    generation: u64,
    title: &'a str,
    revision: &'a str,
    updated_at: Option<&'a str>,
}

#[derive(Serialize)]
struct SourceFailure<'a> {
    source_id: &'a str,
    #[serde(flatten)]
    recorded: &'a RecordedFailure,
}

#[derive(Serialize)]
struct FeedLine {
    #[serde(flatten)]
    change: Change,
    position: String,
}

pub fn list_documents(mirror: &mut Mirror, json: bool, name: Option<&str>) -> Result<Exit, CommandError> {
    let mut out = output::buffered_stdout();
    for source in mirror.select_sources(name)? {
        let prefix = if name.is_some() { String::new() } else { format!("{}\t", escape_inline(&source)) };
        let mut pages = DocumentPages::open(mirror, &source, false)?;
        while let Some(document) = pages.next(mirror)? {
            if json {
                let StoredDocument {
                    source_id, external_id, title, revision, updated_at, generation, ..
                } = &document;
                let updated_at = updated_at.as_deref();
                write_json_line(
                    &mut out,
                    &DocumentSummary {
                        source_id,
                        external_id,
                        generation: *generation,
                        title,
                        revision,
                        updated_at,
                    },
                )?;
            } else {
                writeln!(out, "{prefix}{}", escape_inline(&document.external_id))?;
            }
        }
    }
    flush_output(out)
}

pub fn show_document(mirror: &mut Mirror, json: bool, name: &str, id: &str) -> Result<Exit, CommandError> {
    let Some(change) = mirror.get(name, id)? else {
        let failure = mirror.list_failures(name)?.into_iter().find(|recorded| recorded.failure.subject == id);
        return Err(CommandError::usage(match failure {
            Some(recorded) => format!("document {id:?} has never been stored: {}", recorded.failure.reason),
            None => format!(
                "source {name} has no document or deletion with id {id:?}; `truesync ls` lists the ids"
            ),
        }));
    };
    let mut out = output::buffered_stdout();
    match &change {
        _ if json => write_json_line(&mut out, &change)?,
        Change::Upsert(document) => print_document(&mut out, document)?,
        Change::Delete(deletion) => {
            let (generation, reason) = (deletion.generation, escape_inline(&deletion.reason));
            let deleted_at = deletion.deleted_at;
            writeln!(
                out,
                "{} was deleted at {deleted_at:.0}, in generation {generation}: {reason}",
                escape_inline(id)
            )?;
        }
    }
    flush_output(out)
}

fn print_document(out: &mut impl Write, document: &StoredDocument) -> io::Result<()> {
    let fields = [
        ("id", Some(&document.external_id)),
        ("title", Some(&document.title)),
        ("generation", Some(&document.generation.to_string())),
        ("revision", Some(&document.revision)),
        ("updated", document.updated_at.as_ref()),
        ("url", document.source_url.as_ref()),
        ("acl", Some(&document.acl)),
        ("metadata", Some(&document.metadata)),
    ];
    for (label, value) in fields {
        if let Some(value) = value.filter(|value| !value.is_empty() && *value != "{}") {
            writeln!(out, "{label:<11} {}", escape_inline(value))?;
        }
    }
    let body = document.body.replace("\r\n", "\n");
    writeln!(out, "\n{}", escape_multiline(body.trim_suffix('\n')))
}

pub fn list_failures(mirror: &mut Mirror, json: bool, name: Option<&str>) -> Result<Exit, CommandError> {
    let mut out = output::buffered_stdout();
    let mut sources: Vec<_> = mirror.list_all_statuses()?.into_iter().map(|status| status.source).collect();
    if let Some(name) = name {
        sources.retain(|source| source == name);
        if sources.is_empty()
            && !mirror.list_target_statuses(&Config::default())?.iter().any(|status| status.target == name)
        {
            // This fails with the error for an unknown source.
            sources.push(name.to_owned());
        }
    }
    for source in sources {
        for recorded in &mirror.list_failures(&source)? {
            if json {
                write_json_line(&mut out, &SourceFailure { source_id: &source, recorded })?;
            } else {
                let line = format!(
                    "{source}: {}: {}",
                    recorded.failure.subject,
                    format_reason(&recorded.failure.reason)
                );
                writeln!(out, "{}", escape_inline(&line))?;
            }
        }
    }
    for failure in mirror.list_delivery_failures(name, usize::MAX)? {
        if json {
            write_json_line(&mut out, &failure)?;
        } else {
            writeln!(out, "{}", escape_inline(&failure.to_string()))?;
        }
    }
    flush_output(out)
}

pub fn print_changes(mirror: &mut Mirror, name: &str, since: FeedPosition) -> Result<Exit, CommandError> {
    let mut out = output::buffered_stdout();
    let mut feed = ChangeFeed::open(mirror, name, since)?;
    while let Some(change) = feed.next(mirror)? {
        write_json_line(&mut out, &FeedLine { change, position: feed.get_position().to_string() })?;
    }
    flush_output(out)
}

fn flush_output(mut out: impl Write) -> Result<Exit, CommandError> {
    out.flush()?;
    Ok(Exit::Success)
}
