//! Incremental sync: lists the changes since the cursor. A document that a poll omits is not deleted.

use truesync_core::{PollPage, SyncMode, Tombstone};
use truesync_sources::{Fetch, Request, Shape, Source, SourceError};
use truesync_store::FailureKind;

use super::{deletion_guard::Coverage, pass::DuplicatePolicy, run::SyncRun};
use crate::{Error, Result};

impl SyncRun<'_> {
    /// Returns whether the listing was complete.
    pub(super) fn run_poll(&mut self, source: &mut dyn Source) -> Result<bool> {
        self.writer_mut().begin_pass(SyncMode::Incremental, DuplicatePolicy::LastWins)?;
        if self.writer().state().position.in_snapshot() {
            self.writer_mut().discard_progress()?;
        }
        if !self.description().has_cursor {
            // A source without a cursor resends the bodies that are still empty.
            self.writer_mut().clear_held_bodies();
        }
        // A source without a cursor lists all documents, so it needs the token index. For other sources the cost
        // must be proportional to the number of changes.
        let lists_all = self.description().shape == Shape::Listing && !self.description().has_cursor;
        let index = if lists_all { Some(self.load_token_index()?) } else { None };
        let position = &self.writer().state().position;
        let request = Request {
            mode: SyncMode::Incremental,
            cursor: position.cursor.clone(),
            checkpoint: position.checkpoint.clone(),
        };

        match self.receive_items(index, |listing| source.list(&request, listing)) {
            Ok(()) => self.writer_mut().stage_batch()?,
            Err(cause @ (Error::Source(_) | Error::Cancelled)) => {
                self.writer_mut().suspend_listing(request.checkpoint.as_deref(), &cause)?;
                if matches!(cause, Error::Source(SourceError::Expired)) {
                    self.writer_mut().require_full_sync();
                }
                return Err(cause);
            }
            Err(error) => return Err(error),
        }
        let next_cursor = self.writer().state().position.cursor.clone();
        let decision = self.writer().plan_empty_page(&PollPage {
            snapshot_complete: true,
            next_cursor,
            ..PollPage::default()
        })?;
        self.writer_mut().finish_poll(decision.position);
        let pass = self.writer().pass();
        let is_complete = !pass.has_listing_error;
        let absent =
            pass.absent.iter().filter(|(row, _)| !pass.listed_rows.contains(*row)).cloned().collect();
        self.resolve_loss(absent, Tombstone::PROVIDER_DELETED, Coverage::Partial)?;
        if self.writer().changes().report().mode != SyncMode::Full {
            let first_generation = self.first_generation();
            self.writer_mut().changes_mut().stage_failure_cleanup(first_generation, false);
        }
        if let Some(fetcher) =
            source.fetcher().filter(|_| self.writer().changes().had_failures() && !lists_all)
        {
            self.retry_failures(fetcher)?;
        }
        Ok(is_complete)
    }

    /// Fetches the documents that failed in earlier runs. The cursor is past them, so the feed does not resend
    /// them.
    fn retry_failures(&mut self, fetcher: &dyn Fetch) -> Result<()> {
        self.writer_mut().begin_pass(SyncMode::Stream, DuplicatePolicy::LastWins)?;
        self.writer_mut().commit_if_needed()?;
        let mut failures = self.writer_mut().ledger_mut().list_failures()?;
        failures.retain(|recorded| {
            recorded.failure.kind == FailureKind::Document && recorded.generation <= self.first_generation()
        });
        let permanent_failures = self.load_extraction_cache()?.list_permanent_failures();
        let repeated = failures.extract_if(.., |recorded| {
            permanent_failures.contains(&(&*recorded.failure.subject, &*recorded.failure.reason))
        });
        let repeated: Vec<_> = repeated.map(|recorded| recorded.failure).collect();
        let changes = self.writer_mut().changes_mut();
        for failure in repeated {
            changes.failure_set_mut().insert(&failure.subject);
            changes.stage_document_failure(failure.subject, failure.reason);
        }
        let missing = self.fetch_ids(fetcher, &failures, |recorded| &recorded.failure.subject, |_, _| {})?;
        let absent = self.find_stored_rows(
            &missing.iter().map(|recorded| recorded.failure.subject.as_str()).collect::<Vec<_>>(),
        )?;
        self.resolve_loss(absent, Tombstone::PROVIDER_DELETED, Coverage::Partial).map(drop)
    }
}
