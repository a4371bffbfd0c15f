use foldhash::{HashMap, HashSet};
use roaring::RoaringTreemap;
use truesync_core::{DocumentAcl, SyncMode};
use truesync_sources::{Problem, Token};
use truesync_store::Row;

use super::{deferred_versions::DeferredVersions, export_tail::ListingOrder};

const MAX_REPLACED_ACL_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DuplicatePolicy {
    FirstWins,
    LastWins,
}

/// The state of one listing, or one round of fetches, across all of its batches.
pub(super) struct ListingPass {
    pub mode: SyncMode,
    /// Which record is used if an id is listed more than once.
    pub duplicate_policy: DuplicatePolicy,
    /// Stored rows that this pass has listed.
    pub listed_rows: RoaringTreemap,
    /// Rows modified in this pass. Their entries in `TokenIndex` are stale.
    pub modified_rows: RoaringTreemap,
    /// Hashes of the ids deleted in this pass. Only filled for `FirstWins`.
    pub tombstoned_ids: HashSet<Token>,
    /// The id of each row deleted in this pass. The store no longer has it, but a token can still refer to the row.
    pub deleted_rows: HashMap<Row, String>,
    pub unlisted_prefixes: Vec<Problem>,
    pub has_listing_error: bool,
    /// Stored documents whose deletion the source inferred.
    pub absent: Vec<(Row, String)>,
    pub empty_directories: Vec<String>,
    /// `None` covers all ids.
    pub covered_prefixes: Option<Vec<String>>,
    /// Only filled for `FirstWins`.
    pub order: ListingOrder,
    pub deferred: DeferredVersions,
    /// Whether deferred versions are being written, and so are not deferred again.
    pub is_releasing: bool,
    /// The ids that have a recorded failure for being duplicates.
    pub known_duplicates: HashSet<Token>,
    /// The previous ACLs of rows that this pass widened, up to `MAX_REPLACED_ACL_BYTES`.
    replaced_acls: HashMap<Row, DocumentAcl>,
    replaced_acl_bytes: usize,
}

impl ListingPass {
    pub fn new(mode: SyncMode, duplicate_policy: DuplicatePolicy) -> Self {
        Self {
            mode,
            duplicate_policy,
            listed_rows: RoaringTreemap::new(),
            modified_rows: RoaringTreemap::new(),
            tombstoned_ids: HashSet::default(),
            deleted_rows: HashMap::default(),
            unlisted_prefixes: Vec::new(),
            has_listing_error: false,
            absent: Vec::new(),
            empty_directories: Vec::new(),
            covered_prefixes: None,
            order: ListingOrder::default(),
            deferred: DeferredVersions::new(),
            is_releasing: false,
            known_duplicates: HashSet::default(),
            replaced_acls: HashMap::default(),
            replaced_acl_bytes: 0,
        }
    }

    pub fn record_replaced_acl(&mut self, row: Row, acl: DocumentAcl) {
        self.replaced_acl_bytes += size_of::<(Row, DocumentAcl)>() + acl.estimate_size_bytes();
        if self.replaced_acl_bytes <= MAX_REPLACED_ACL_BYTES {
            self.replaced_acls.insert(row, acl);
        }
    }

    /// Returns the ACL of `row` before this pass widened it, or `nobody` if the size limit may have excluded it.
    pub fn get_replaced_acl(&self, row: Row) -> Option<DocumentAcl> {
        let is_overflowed = self.replaced_acl_bytes > MAX_REPLACED_ACL_BYTES;
        self.replaced_acls.get(&row).cloned().or(is_overflowed.then(DocumentAcl::nobody))
    }

    /// Whether the listing has no gaps. Otherwise no checkpoint is stored, because a resumed run would not know of
    /// the gap.
    pub fn is_complete(&self) -> bool {
        !self.has_listing_error && self.unlisted_prefixes.is_empty()
    }
}
