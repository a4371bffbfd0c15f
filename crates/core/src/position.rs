use serde::{Deserialize, Serialize};

use crate::{PlanError, PollPage, SyncMode};

/// The parameters of a run. Whitespace around `source_id` and `configuration_fingerprint` is ignored.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// The id of the page's source.
    pub source_id: &'a str,
    /// Determines which deletes the page causes.
    pub mode: SyncMode,
    /// See [`connector_configuration_fingerprint`](crate::connector_configuration_fingerprint).
    pub configuration_fingerprint: &'a str,
}

/// The part of a source's state whose size does not depend on its documents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Position {
    /// The id of the source; empty until the first plan.
    pub source_id: String,
    /// The fingerprint of the scope. If it is empty, the next plan sets it from the [`Run`].
    pub configuration_fingerprint: String,
    /// The cursor for the next incremental run.
    pub cursor: Option<String>,
    /// The checkpoint from which the open run resumes.
    pub checkpoint: Option<String>,
    /// The mode of the open run, if there is one.
    pub active_mode: Option<SyncMode>,
    /// Incremented by every plan, `abandon` and `rescope`.
    pub generation: u64,
}

impl Position {
    /// Whether a full run is open. The seen set is empty whenever one is not.
    pub fn in_snapshot(&self) -> bool {
        self.active_mode == Some(SyncMode::Full)
    }

    /// Closes an open run without reconciling. Keeps the cursor.
    pub fn abandon(&self) -> Result<Self, PlanError> {
        Ok(Self { checkpoint: None, active_mode: None, ..self.increment_generation()? })
    }

    /// Like [`abandon`](Self::abandon), but also clears the cursor and sets `configuration_fingerprint`.
    pub fn rescope(&self, configuration_fingerprint: &str) -> Result<Self, PlanError> {
        Ok(Self {
            cursor: None,
            configuration_fingerprint: configuration_fingerprint.trim().to_owned(),
            ..self.abandon()?
        })
    }

    pub(crate) fn advance<Id>(&self, page: &PollPage<Id>, run: Run) -> Result<Self, PlanError> {
        self.validate_run(run)?;
        let mut next = self.increment_generation()?;
        // A saved `source_id` is not trimmed, because the caller's rows are keyed by it.
        if next.source_id.is_empty() {
            run.source_id.trim().clone_into(&mut next.source_id);
        }
        run.configuration_fingerprint.trim().clone_into(&mut next.configuration_fingerprint);
        Ok(match run.mode {
            SyncMode::Stream => next,
            _ if page.snapshot_complete => {
                Self { cursor: page.next_cursor.clone(), checkpoint: None, active_mode: None, ..next }
            }
            mode => Self { checkpoint: page.next_checkpoint.clone(), active_mode: Some(mode), ..next },
        })
    }

    fn increment_generation(&self) -> Result<Self, PlanError> {
        let generation = self.generation.checked_add(1).ok_or(PlanError::GenerationExhausted)?;
        Ok(Self { generation, ..self.clone() })
    }

    fn validate_run(&self, run: Run) -> Result<(), PlanError> {
        if run.source_id.trim().is_empty() {
            return Err(PlanError::BlankSource);
        }
        if !self.source_id.is_empty() && self.source_id.trim() != run.source_id.trim() {
            return Err(PlanError::SourceMismatch {
                state: self.source_id.clone(),
                given: run.source_id.to_owned(),
            });
        }
        let stored_fingerprint = self.configuration_fingerprint.trim();
        if !stored_fingerprint.is_empty() && stored_fingerprint != run.configuration_fingerprint.trim() {
            return Err(PlanError::ConfigurationChanged);
        }
        match self.active_mode {
            Some(open) if run.mode != SyncMode::Stream && open != run.mode => {
                Err(PlanError::ModeMismatch { open, given: run.mode })
            }
            _ => Ok(()),
        }
    }
}
