//! A program that reads one request, as JSON lines, each time it runs.

use std::{
    io::{BufRead, BufReader},
    process::ChildStdout,
    time::Duration,
};

use serde::Serialize;
use serde_json::Value;
use truesync_connector::{
    Program,
    target::{
        Entry, EntryId, ListedEntry, ListingSupport, RejectedEntry, Target, TargetDescription, TargetError,
        TargetResult,
    },
};

use crate::config::TargetConfig;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);

pub(crate) struct CommandTarget {
    program: Program,
    description: TargetDescription,
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Operation<'a> {
    Upsert(&'a Entry),
    Delete { id: EntryId },
    List,
    GetMarker,
    SetMarker { marker: &'a str },
}

impl CommandTarget {
    pub fn new(config: &TargetConfig, mut description: TargetDescription) -> Self {
        if config.can_list {
            (description.listing, description.has_marker) = (ListingSupport::Complete, true);
        }
        let program =
            Program::new(&config.command, &config.directory, config.timeout.unwrap_or(DEFAULT_TIMEOUT));
        Self { program, description }
    }

    /// Runs the program on `operations`, and calls `visit` with each line of its output that is a JSON object.
    fn run_operations<'a>(
        &self,
        operations: impl IntoIterator<Item = Operation<'a>>,
        mut visit: impl FnMut(Value),
    ) -> TargetResult<()> {
        let mut input = Vec::new();
        for operation in operations {
            // An operation has only string keys, so it always serializes.
            let _ = serde_json::to_writer(&mut input, &operation);
            input.push(b'\n');
        }
        let read_stdout = |stdout: &mut ChildStdout| {
            for line in BufReader::new(stdout).split(b'\n') {
                let line = line.map_err(|error| error.to_string())?;
                // Other lines are the program's log. A malformed report of a failure must not pass for one.
                if line.trim_ascii_start().starts_with(b"{") {
                    visit(serde_json::from_slice(&line).map_err(|error| format!("invalid JSON: {error}"))?);
                }
            }
            Ok(())
        };
        self.program.run(&input, read_stdout, |_| {})?.map_err(|cause: String| {
            TargetError::Unavailable(format!(
                "cannot read the command's stdout ({cause}); print one JSON object per line"
            ))
        })
    }

    fn run_writes<'a>(
        &self,
        ids: &[EntryId],
        operations: impl IntoIterator<Item = Operation<'a>>,
    ) -> TargetResult<Vec<RejectedEntry>> {
        let mut error_lines = Vec::new();
        self.run_operations(operations, |line| {
            if !line["error"].is_null() {
                error_lines.push(line);
            }
        })?;
        let ids: Vec<_> = ids.iter().map(EntryId::to_string).collect();
        let parse_error_line = |line: &Value| {
            let index = ids.iter().position(|id| line["id"] == **id).ok_or_else(|| {
                TargetError::Unavailable(
                    "the command printed an `error` without the `id` of an entry in its input; check it"
                        .to_owned(),
                )
            })?;
            let reason = line["error"].as_str().map_or_else(|| line["error"].to_string(), str::to_owned);
            Ok(RejectedEntry { index, reason, is_transient: false })
        };
        error_lines.iter().map(parse_error_line).collect()
    }
}

impl Target for CommandTarget {
    fn describe(&self) -> TargetDescription {
        self.description.clone()
    }

    fn upsert_entries(&mut self, entries: &[Entry], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        let ids: Vec<_> = entries.iter().map(|entry| entry.id).collect();
        self.run_writes(&ids, entries.iter().map(Operation::Upsert))
    }

    fn delete_entries(&mut self, ids: &[EntryId], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        self.run_writes(ids, ids.iter().map(|&id| Operation::Delete { id }))
    }

    fn list_entries(&mut self, visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        self.run_operations([Operation::List], |line| {
            visit(ListedEntry::from_payload(line["id"].as_str().unwrap_or_default(), &line));
        })
    }

    fn read_marker(&mut self, _: &str) -> TargetResult<Option<String>> {
        let mut marker = None;
        self.run_operations([Operation::GetMarker], |line| {
            if let Some(text) = line["marker"].as_str() {
                marker = Some(text.to_owned());
            }
        })?;
        Ok(marker)
    }

    fn write_marker(&mut self, marker: &str, _: u64) -> TargetResult<String> {
        self.run_operations([Operation::SetMarker { marker }], drop)?;
        Ok(String::new())
    }
}
