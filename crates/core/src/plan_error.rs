use crate::SyncMode;

/// Why the planner rejected a page. The state is unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum PlanError {
    #[error("the state belongs to source {state:?}, not {given:?}; keep one state for each source")]
    SourceMismatch { state: String, given: String },
    #[error(
        "the configuration fingerprint differs from the state's; rescope the state and take a full snapshot"
    )]
    ConfigurationChanged,
    #[error("an open {open} run cannot resume as {given}; finish it or abandon it")]
    ModeMismatch { open: SyncMode, given: SyncMode },
    #[error(
        "{external_id:?} belongs to source {source_id:?}; every item in a page must have the run's source_id"
    )]
    ForeignSource { source_id: String, external_id: String },
    #[error("the page upserts {0:?} twice; keep the last version only")]
    DuplicateUpsert(String),
    #[error("the page has two tombstones for {0:?}; keep one")]
    DuplicateTombstone(String),
    #[error("the page both upserts and deletes {0:?}; keep whichever happened last")]
    UpsertDeleteOverlap(String),
    #[error(
        "{0} is listed as unchanged, but is not in the manifest or is also upserted or deleted by the page; fetch it instead"
    )]
    InvalidUnchanged(String),
    #[error(
        "the source returned no pages; for an empty source, return one empty page with snapshot_complete set"
    )]
    NoPages,
    #[error("received a page after the terminal page; set snapshot_complete on the last page only")]
    PageAfterTerminal,
    #[error("source_id must not be blank")]
    BlankSource,
    #[error("the generation is u64::MAX and cannot be incremented; the state is corrupt")]
    GenerationExhausted,
}

impl PlanError {
    /// A stable name for the error kind, such as `duplicate_upsert`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::SourceMismatch { .. } => "source_mismatch",
            Self::ConfigurationChanged => "configuration_changed",
            Self::ModeMismatch { .. } => "mode_mismatch",
            Self::ForeignSource { .. } => "foreign_source",
            Self::DuplicateUpsert(_) => "duplicate_upsert",
            Self::DuplicateTombstone(_) => "duplicate_tombstone",
            Self::UpsertDeleteOverlap(_) => "upsert_delete_overlap",
            Self::InvalidUnchanged(_) => "invalid_unchanged",
            Self::NoPages => "no_pages",
            Self::PageAfterTerminal => "page_after_terminal",
            Self::BlankSource => "blank_source",
            Self::GenerationExhausted => "generation_exhausted",
        }
    }
}
