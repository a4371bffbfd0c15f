use std::fmt;

use serde::Serialize;
use truesync_store::Failure;

const MAX_REPORTED_FAILURES: usize = 10;

/// The result of one run of derived work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use = "a run can end with failures; see `failed`"]
pub struct DeriveReport {
    /// The number of documents that were split into chunks.
    pub chunked: u64,
    /// The number of texts that were embedded.
    pub embedded: u64,
    /// The total character count of those texts.
    pub characters: u64,
    /// The number of outputs that custom steps produced.
    pub outputs: u64,
    /// The number of failures, of a document or of an entire step.
    pub failed: u64,
    /// The first 10 failures, each with its source name.
    #[serde(skip)]
    pub first_failures: Vec<(String, Failure)>,
}

impl DeriveReport {
    pub(super) fn add_failure(&mut self, source: &str, failure: Failure) {
        self.failed += 1;
        if self.first_failures.len() < MAX_REPORTED_FAILURES {
            self.first_failures.push((source.to_owned(), failure));
        }
    }
}

impl fmt::Display for DeriveReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "derived work: {} chunked, {} embedded", self.chunked, self.embedded)?;
        for (count, label) in [(self.outputs, "produced by steps"), (self.failed, "failed")] {
            if count > 0 {
                write!(formatter, ", {count} {label}")?;
            }
        }
        Ok(())
    }
}
