//! Reads the pending documents of one step and source: the change feed after the step's cursor, then the documents
//! with recorded failures.

use std::collections::{BTreeMap, BTreeSet};

use truesync_core::dependencies::{Action, Derivation, Receipt, plan_dependency_updates};
use truesync_store::{
    Failure, FailureKind, PageSize, Row, StoredDocument, Token,
    derived::{CompletedStep, DerivedCommit, StepCursor, StepOutput, StepResult},
};

use super::{fingerprint::compute_fingerprint, run::DeriveRun};
use crate::{Error, Result, sync::truncate_error_message};

const PAGE_SIZE: PageSize = PageSize { max_rows: 4096, max_bytes: 4 << 20 };

#[derive(Clone, Copy, Default)]
pub(super) struct VersionedStep<'a> {
    pub name: &'a str,
    /// The fingerprint of the step's version.
    pub version: Token,
}

/// Formats `chain` as `[("name", [1, 2, ...]), ...]`. The hash of this text is stored as the cursor's version, so
/// any change to the format resets every cursor. Step names need no escaping: see `Pipeline::with_step`.
fn format_chain_version(chain: &[VersionedStep]) -> String {
    let format_step = |step: &VersionedStep| {
        let version_bytes = step.version.map(|byte| byte.to_string()).join(", ");
        format!("(\"{}\", [{version_bytes}])", step.name)
    };
    format!("[{}]", chain.iter().map(format_step).collect::<Vec<_>>().join(", "))
}

/// A document for which the planner returned `Action::Rebuild`.
pub(super) struct StaleDocument {
    pub document: StoredDocument,
    input_fingerprint: Token,
    /// Whether the document has a result from another version of the step.
    pub has_outdated_result: bool,
}

/// What the planner decided for one document.
#[derive(Clone, Copy)]
struct PlannedAction {
    action: Action,
    input_fingerprint: Token,
    has_outdated_result: bool,
}

pub(super) struct Page {
    /// Includes the documents that are not stale.
    pub document_count: u64,
    pub stale_documents: Vec<StaleDocument>,
    /// The step's cursor after this page is processed.
    pub cursor: StepCursor,
}

pub(super) struct StepReader<'a> {
    pub source: String,
    /// The dependency chain from the document to `step`, which is the last element.
    chain: &'a [VersionedStep<'a>],
    step: VersionedStep<'a>,
    compute_input_fingerprint: fn(&StoredDocument) -> Token,
    read_cursor: StepCursor,
    end_generation: u64,
    /// Whether the stored cursor has a different version, so that the source is read from the start.
    pub is_cursor_reset: bool,
    /// The subjects of the recorded failures that this run has not retried yet.
    pending_retries: BTreeSet<String>,
    had_failures: bool,
    /// The next commit.
    pub staged: DerivedCommit,
    committed_cursor: StepCursor,
}

impl<'a> StepReader<'a> {
    pub fn open(
        run: &mut DeriveRun,
        source_index: usize,
        chain: &'a [VersionedStep<'a>],
        compute_input_fingerprint: fn(&StoredDocument) -> Token,
    ) -> Result<Self> {
        let (source, end_generation) = run.sources[source_index].clone();
        let step = chain.last().copied().unwrap_or_default();
        let version = compute_fingerprint(&format_chain_version(chain));
        let stored_cursor = run.get_derived_store()?.get_step_cursor(&source, step.name)?;
        let is_cursor_reset = stored_cursor.as_ref().is_some_and(|cursor| cursor.version != version);
        let committed_cursor = stored_cursor.clone().unwrap_or_default();
        let read_cursor =
            stored_cursor.filter(|_| !is_cursor_reset).unwrap_or(StepCursor { version, position: (0, 0) });
        let is_step_failure = |failure: &Failure| {
            failure.kind == FailureKind::Derived && failure.subject.split(':').next() == Some(step.name)
        };
        let failures = run.store.list_failures(&source)?.into_iter().map(|recorded| recorded.failure);
        let pending_retries: BTreeSet<_> =
            failures.filter(is_step_failure).map(|failure| failure.subject).collect();
        tracing::debug!(
            source,
            step = step.name,
            is_cursor_reset,
            retry_count = pending_retries.len(),
            "step started"
        );
        let staged = DerivedCommit { cursor: read_cursor.clone(), ..DerivedCommit::default() };
        Ok(Self {
            source,
            chain,
            step,
            compute_input_fingerprint,
            end_generation,
            is_cursor_reset,
            had_failures: !pending_retries.is_empty(),
            pending_retries,
            staged,
            committed_cursor,
            read_cursor,
        })
    }

    /// Returns the position in the change feed after which documents have not been read.
    pub fn get_position(&self) -> (u64, Row) {
        self.read_cursor.position
    }

    pub fn read_next_page(&mut self, run: &mut DeriveRun) -> Result<Option<Page>> {
        run.options.check_cancelled()?;
        let mut documents = run.store.list_changed(
            &self.source,
            self.read_cursor.position,
            self.end_generation,
            PAGE_SIZE,
        )?;
        match documents.last() {
            Some(last) => self.read_cursor.position = (last.generation, last.row),
            None if self.pending_retries.is_empty() => return Ok(None),
            None => documents = self.load_retry_documents(run)?,
        }
        let actions = self.plan_actions(run, &documents)?;
        let (mut stale_documents, document_count) = (Vec::new(), documents.len() as u64);
        for (document, PlannedAction { action, input_fingerprint, has_outdated_result }) in
            documents.into_iter().zip(actions)
        {
            let failure_subject = self.had_failures.then(|| self.format_subject(&document.external_id));
            if let Some(subject) = &failure_subject {
                self.pending_retries.remove(subject);
            }
            match action {
                Action::Rebuild => {
                    stale_documents.push(StaleDocument { document, input_fingerprint, has_outdated_result })
                }
                // `Action::Wait` means the chunks are stale. The document reappears at a later generation.
                _ => self.staged.recovered_subjects.extend(failure_subject),
            }
        }
        tracing::trace!(
            source = self.source,
            step = self.step.name,
            stale_count = stale_documents.len(),
            "page planned"
        );
        Ok(Some(Page { document_count, cursor: self.read_cursor.clone(), stale_documents }))
    }

    fn format_subject(&self, id: &str) -> String {
        format!("{}: {id}", self.step.name)
    }

    fn load_retry_documents(&mut self, run: &mut DeriveRun) -> Result<Vec<StoredDocument>> {
        let (mut documents, mut byte_count) = (Vec::new(), 0);
        while documents.len() < PAGE_SIZE.max_rows
            && byte_count < PAGE_SIZE.max_bytes
            && let Some(subject) = self.pending_retries.pop_first()
        {
            match run.store.get_document(&self.source, subject.split_once(": ").unwrap_or_default().1)? {
                Some(document) => {
                    byte_count += document.body.len();
                    documents.push(document);
                }
                None => self.staged.recovered_subjects.push(subject),
            }
        }
        Ok(documents)
    }

    fn plan_actions(&self, run: &mut DeriveRun, documents: &[StoredDocument]) -> Result<Vec<PlannedAction>> {
        let documents: Vec<_> = documents.iter().collect();
        // A key is `(depth, index)`: the depth in `chain`, where 0 is the document, and the index in `documents`.
        let sources = documents
            .iter()
            .enumerate()
            .map(|(index, document)| ((0, index), (self.compute_input_fingerprint)(document)))
            .collect();
        let (mut derivations, mut receipts) = (Vec::new(), Vec::new());
        for (depth, VersionedStep { name: step, version }) in self.chain.iter().enumerate() {
            for (index, stored_receipt) in run
                .get_derived_store()?
                .get_step_results(&self.source, step, &documents)?
                .into_iter()
                .enumerate()
            {
                let (input, output) = ((depth, index), (depth + 1, index));
                derivations.push(Derivation { output, inputs: vec![input], version: *version });
                receipts.extend(stored_receipt.map(|stored_receipt| Receipt {
                    output,
                    inputs: BTreeMap::from([(input, stored_receipt.input_fingerprint)]),
                    version: stored_receipt.version,
                    fingerprint: stored_receipt.output_fingerprint,
                }));
            }
        }
        let plan = plan_dependency_updates(&sources, &derivations, &receipts);
        let waiting = PlannedAction {
            action: Action::Wait,
            input_fingerprint: Token::default(),
            has_outdated_result: false,
        };
        let mut actions = vec![waiting; documents.len()];
        for receipt in receipts.iter().filter(|receipt| receipt.output.0 == self.chain.len()) {
            actions[receipt.output.1].has_outdated_result = receipt.version != self.step.version;
        }
        for update in plan.map_err(|error| Error::Configuration(error.to_string()))?.updates {
            if update.output.0 == self.chain.len() {
                let planned = &mut actions[update.output.1];
                planned.action = update.action;
                planned.input_fingerprint = update.inputs.into_values().next().unwrap_or_default();
            }
        }
        Ok(actions)
    }

    pub fn stage_output(&mut self, stale_document: &StaleDocument, result: Token, product: StepOutput) {
        let StoredDocument { row, external_id, generation, .. } = &stale_document.document;
        let receipt = StepResult {
            version: self.step.version,
            input_fingerprint: stale_document.input_fingerprint,
            output_fingerprint: result,
        };
        let failure_subject = self.had_failures.then(|| self.format_subject(external_id));
        self.staged.recovered_subjects.extend(failure_subject);
        self.staged.replaces_chunks |=
            stale_document.has_outdated_result && product.as_chunks().is_some() && !product.is_staged();
        self.staged.completed.push(CompletedStep {
            row: *row,
            external_id: external_id.clone(),
            generation: *generation,
            result: receipt,
            output: product,
        });
    }

    /// Stages a failure of `stale_document`, or of the entire step if `stale_document` is `None`.
    pub fn stage_failure(
        &mut self,
        run: &mut DeriveRun,
        stale_document: Option<&StaleDocument>,
        cause: &str,
    ) {
        self.stage_failure_with_stderr(run, stale_document, cause, "");
    }

    /// `stderr` is added to the report but not stored, because it may contain a secret.
    pub fn stage_failure_with_stderr(
        &mut self,
        run: &mut DeriveRun,
        stale_document: Option<&StaleDocument>,
        cause: &str,
        stderr: &str,
    ) {
        let subject = stale_document.map_or_else(
            || self.step.name.to_owned(),
            |stale_document| self.format_subject(&stale_document.document.external_id),
        );
        let mut failure =
            Failure { kind: FailureKind::Derived, subject, reason: truncate_error_message(cause) };
        tracing::debug!(
            source = self.source,
            subject = failure.subject,
            reason = failure.reason,
            "step failed"
        );
        let mut reported_failure = failure.clone();
        if !stderr.is_empty() {
            reported_failure.reason = truncate_error_message(&format!("{cause}; stderr: {stderr}"));
            failure.reason += "; derive again to see its stderr";
        }
        run.report.add_failure(&self.source, reported_failure);
        self.staged.failures.push(failure);
    }

    /// Commits the staged changes, if there are any.
    pub fn commit(&mut self, run: &mut DeriveRun) -> Result<()> {
        let next_commit = DerivedCommit { cursor: self.staged.cursor.clone(), ..DerivedCommit::default() };
        let commit = DerivedCommit {
            timestamp: run.options.now(),
            ..std::mem::replace(&mut self.staged, next_commit)
        };
        if commit.cursor != self.committed_cursor
            || commit.completed.len() + commit.recovered_subjects.len() + commit.failures.len() > 0
        {
            run.get_derived_store()?.commit_derived(&self.source, self.step.name, &commit)?;
            tracing::debug!(
                source = self.source,
                step = self.step.name,
                completed_count = commit.completed.len(),
                failure_count = commit.failures.len(),
                "step committed"
            );
            run.report_progress(self.step.name);
            self.committed_cursor = commit.cursor;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{VersionedStep, format_chain_version};

    #[test]
    fn chain_version_format_is_stable() {
        let chunks = VersionedStep { name: "chunks", version: std::array::from_fn(|index| index as u8 * 17) };
        let custom = VersionedStep { name: "My-step_2", version: [7; 16] };
        let chunks_text =
            r#"("chunks", [0, 17, 34, 51, 68, 85, 102, 119, 136, 153, 170, 187, 204, 221, 238, 255])"#;
        let custom_text = r#"("My-step_2", [7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7])"#;
        assert_eq!(format_chain_version(&[chunks]), format!("[{chunks_text}]"));
        assert_eq!(format_chain_version(&[chunks, custom]), format!("[{chunks_text}, {custom_text}]"));
    }
}
