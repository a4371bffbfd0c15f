use std::{sync::Arc, time::Duration};

use truesync_core::{AccessRules, DocumentAcl, Membership, PathAcls, SyncMode, Timestamp};
use truesync_sources::http::CancellationToken;
use truesync_store::Commit;

use super::{directory_access::DirectoryAccess, report::Report};
use crate::{Error, Result};

/// The options of a sync. The defaults approve no held delete and no scope change.
#[derive(Clone)]
pub struct SyncOptions {
    /// Full or incremental. By default a source with a cursor is polled, unless it requires a snapshot.
    pub mode: Option<SyncMode>,
    /// Plans and reports as usual, but writes nothing.
    pub dry_run: bool,
    /// Approves deletes and emptied bodies that would be held, if their count does not exceed this value.
    pub allow_deletes: u64,
    /// Accepts a changed scope.
    pub rescope: bool,
    /// Treats a record file's path as scope. Set it when the source's name was taken from that path.
    pub pin_location: bool,
    /// Reads every document, even if its token is unchanged. Unless `mode` is set, the run takes a snapshot.
    pub checksum: bool,
    /// The ACL of documents that specify none. It is stored with the source, and `None` uses the stored one.
    pub default_acl: Option<DocumentAcl>,
    /// Replaces `default_acl` for some paths of a directory. `None` uses the stored setting, and an empty one removes it.
    pub acl_by_path: Option<PathAcls>,
    /// The field that holds the ACL of each record. `None` uses the stored setting, and an empty name removes it.
    pub acl_field: Option<String>,
    /// The directory sources of the config. A directory may not overlap with one that has different access settings,
    /// nor with such a stored source.
    pub configured_directories: Arc<[DirectoryAccess]>,
    /// When the access settings were loaded; by default, at the call. They are ignored if the stored ones were written
    /// since.
    pub settings_loaded_at: Option<Timestamp>,
    /// Whether to wait for the source's lock instead of failing with [`Error::Locked`].
    pub wait_for_lock: bool,
    /// When to commit.
    pub batching: Batching,
    /// Stops the run from another thread.
    pub cancel: CancellationToken,
    /// Receives progress events.
    pub observer: Arc<dyn Observer>,
    /// Replaces the system time, for tests and simulations.
    pub fixed_time: Option<Timestamp>,
}

impl Default for SyncOptions {
    fn default() -> Self {
        Self {
            mode: None,
            dry_run: false,
            allow_deletes: 0,
            rescope: false,
            pin_location: false,
            checksum: false,
            default_acl: None,
            acl_by_path: None,
            acl_field: None,
            configured_directories: Arc::default(),
            settings_loaded_at: None,
            wait_for_lock: true,
            batching: Batching::default(),
            cancel: CancellationToken::default(),
            observer: Arc::new(()),
            fixed_time: None,
        }
    }
}

impl SyncOptions {
    pub(crate) fn get_access_rules(&self) -> AccessRules {
        AccessRules {
            default_acl: self.default_acl.clone(),
            acl_by_path: self.acl_by_path.clone(),
            acl_field: self.acl_field.clone(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.fixed_time.unwrap_or_else(Timestamp::now)
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// The thresholds at which a batch is committed. They do not affect the final stored state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batching {
    /// The maximum memory of a batch. It is multiplied by up to 10 for millions of ids in random order.
    pub max_bytes: usize,
    /// The maximum age of a batch.
    pub max_delay: Duration,
    /// Whether the source continues to read while a batch is written. If false, the engine starts no threads and
    /// ignores `max_delay`, so a run is deterministic.
    pub read_ahead: bool,
}

impl Default for Batching {
    fn default() -> Self {
        Self { max_bytes: 10 << 20, max_delay: Duration::from_secs(1), read_ahead: true }
    }
}

/// The progress of a run of derived work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeriveProgress<'a> {
    /// The totals of the run, as one line.
    pub summary: String,
    /// The name of the current step.
    pub step: &'a str,
    /// The number of texts that this step has embedded, or else of documents that it has read.
    pub completed_count: u64,
    /// The expected final value of `completed_count`.
    pub total_count: u64,
}

/// Receives the progress events of a run, on any of its threads.
pub trait Observer: Send + Sync {
    /// Called when this run starts to wait for the source's lock.
    fn on_lock_wait(&self, _source: &str) {}

    /// Called when this run's access settings are ignored because the stored ones are newer.
    fn on_settings_ignored(&self, _source: &str) {}

    /// Called when the source's config lacks the access setting `key`, so that the stored one applies.
    fn on_stored_setting_used(&self, _source: &str, _key: &str) {}

    /// Called for each membership that a run of a group source is about to add.
    fn on_membership_added(&self, _membership: &Membership) {}

    /// Called after each batch. `report` has the cumulative totals. In a dry run, `commit` is not written.
    fn on_commit(&self, _commit: &Commit, _report: &Report) {}

    /// Called after each commit of derived work.
    fn on_derive_progress(&self, _progress: &DeriveProgress) {}

    /// Called after each page of a delivery, with its totals as one line.
    fn on_delivery_progress(&self, _summary: &str) {}

    /// Called for each absent or emptied document whose change requires approval.
    fn on_change_held(&self, _external_id: &str) {}
}

impl Observer for () {}
