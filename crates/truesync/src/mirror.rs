use truesync_core::{ChangeHint, Timestamp};
use truesync_sources::{REGISTRY, Source};
use truesync_store::{Access, Ledger, RecordedFailure, Store, derived::REMOVED_SOURCE_ID};

use crate::{
    Database, Error, Hint, Report, Result, SyncOptions,
    locks::{self, DERIVE_LOCK},
    sync::{self, DryRunStore, SourceState},
};

const MAX_NAME_BYTES: usize = 200;

/// One connection to a database of mirrored sources. Open one for each thread that needs one.
pub struct Mirror {
    pub(crate) store: Box<dyn Store>,
}

impl Mirror {
    /// Opens the database, creating it if it does not exist.
    pub fn open(database: &Database) -> Result<Self> {
        Self::open_with(database, Access::Create)
    }

    /// Opens the database with the access level `access`.
    pub fn open_with(database: &Database, access: Access) -> Result<Self> {
        Ok(Self { store: database.connect(access)? })
    }

    /// Creates a mirror on a custom `store`.
    pub fn with_store(store: impl Store + 'static) -> Self {
        Self { store: Box::new(store) }
    }

    /// Syncs the documents of `source` under the name `name`. By default, waits for the source's lock.
    ///
    /// Held deletes and failed documents are not errors: see [`Report::needs_attention`].
    pub fn sync(&mut self, name: &str, source: &mut dyn Source, options: &SyncOptions) -> Result<Report> {
        let others = sync::list_other_directories(self.store.as_mut(), name, &source.describe(), options)?;
        self.run_engine(name, options, |ledger, called_at| {
            sync::sync(ledger, name, source, options, called_at, &others)
        })
    }

    /// Applies the access settings of `options` to the stored documents, as every run does at its start. Call it
    /// when the source cannot be opened. Does nothing if the database has no source `name`.
    pub fn apply_access_settings(&mut self, name: &str, options: &SyncOptions) -> Result<()> {
        if options.get_access_rules().is_empty() || self.store.get_source_state(name)?.state.is_none() {
            return Ok(());
        }
        self.run_engine(name, options, |ledger, called_at| {
            sync::apply_access_settings(ledger, name, options, called_at)
        })
        .map(drop)
    }

    /// Durably stores `hints` for [`apply_hints`](Self::apply_hints), which treats them as untrusted. If the queue
    /// would exceed 10,000 entries, they are replaced by one poll hint.
    pub fn add_hints(&mut self, name: &str, hints: &[ChangeHint]) -> Result<()> {
        let pending_hint_count = self.count_pending_hints(name)?;
        Ok(self.store.put_hints(name, &sync::encode_hints(hints, pending_hint_count))?)
    }

    /// Returns the number of pending hints of the source `name`.
    pub fn count_pending_hints(&mut self, name: &str) -> Result<u64> {
        validate_source_name(name)?;
        Ok(self.store.count_pending_hints(name)?)
    }

    /// Fetches the document of each stored hint from `source` and commits the results. Falls back to a regular sync
    /// if a hint has no document id, or if `source` cannot fetch single documents.
    pub fn apply_hints(
        &mut self,
        name: &str,
        source: &mut dyn Source,
        options: &SyncOptions,
    ) -> Result<Report> {
        let others = sync::list_other_directories(self.store.as_mut(), name, &source.describe(), options)?;
        self.run_engine(name, options, |ledger, called_at| {
            sync::apply_hints(ledger, name, source, options, called_at, &others)
        })
    }

    /// Returns `name` if it is given, or else the names of all sources of documents in the database.
    pub fn select_sources(&mut self, name: Option<&str>) -> Result<Vec<String>> {
        match name {
            Some(name) => Ok(vec![name.to_owned()]),
            None => {
                let mut names = Vec::new();
                for summary in self.store.list_sources()? {
                    // The caller reports an invalid state when it reads that source.
                    if !SourceState::parse(&summary.state).is_ok_and(|state| state.groups.is_some()) {
                        names.push(summary.name);
                    }
                }
                Ok(names)
            }
        }
    }

    /// Returns the recorded failures of the source `name`.
    pub fn list_failures(&mut self, name: &str) -> Result<Vec<RecordedFailure>> {
        self.load_state(name)?;
        Ok(self.store.list_failures(name)?)
    }

    /// Removes the source `name` with its documents and derived data. The change feed gets a deletion per document.
    pub fn remove(&mut self, name: &str, options: &SyncOptions) -> Result<()> {
        let state = self.load_state(name)?;
        if options.dry_run {
            return Ok(());
        }
        self.run_with_lock(name, options, |mirror| Ok(mirror.store.remove_source(name, options.now())?))?;
        let drop_vectors = |mirror: &mut Self| {
            if let Some(derived_store) = mirror.store.as_derived_store() {
                derived_store.drop_unused_vectors(REMOVED_SOURCE_ID, u64::MAX)?;
            }
            Ok(())
        };
        // If `DERIVE_LOCK` is held, the run that holds it drops the unused vectors.
        match self.run_with_lock(
            DERIVE_LOCK,
            &SyncOptions { wait_for_lock: false, ..options.clone() },
            drop_vectors,
        ) {
            Ok(()) | Err(Error::Locked) => Ok(REGISTRY.remove_cache(&state.scope)?),
            Err(error) => Err(error),
        }
    }

    /// Like [`remove`](Self::remove), and also drops the source's deletions, so that its feed positions become
    /// unknown. The source may have been removed before.
    pub fn purge(&mut self, name: &str, options: &SyncOptions) -> Result<()> {
        self.get_generation(name)?;
        if self.store.get_source_state(name)?.state.is_some() {
            self.remove(name, options)?;
        }
        if options.dry_run {
            return Ok(());
        }
        self.run_with_lock(name, options, |mirror| Ok(mirror.store.purge_source(name)?))
    }

    /// Truncates the write-ahead log, which may contain deleted text. Each run does so at its end unless a reader
    /// blocks it, so only a process that keeps the database open needs to call this.
    pub fn truncate_log(&mut self) -> Result<()> {
        Ok(self.store.truncate_log()?)
    }

    /// Returns the generation of a source that exists or was removed.
    pub(crate) fn get_generation(&mut self, name: &str) -> Result<u64> {
        validate_source_name(name)?;
        match self.store.get_source_state(name)?.generation {
            0 => Err(Error::UnknownSource(name.to_owned())),
            generation => Ok(generation),
        }
    }

    /// Loads the state of the source `name`. Fails with `Error::UnknownSource` if there is none.
    pub(crate) fn load_state(&mut self, name: &str) -> Result<SourceState> {
        validate_source_name(name)?;
        let state_json =
            self.store.get_source_state(name)?.state.ok_or_else(|| Error::UnknownSource(name.to_owned()))?;
        SourceState::parse(&state_json)
    }

    pub(crate) fn run_engine(
        &mut self,
        name: &str,
        options: &SyncOptions,
        operation: impl FnOnce(&mut dyn Ledger, Timestamp) -> Result<Report>,
    ) -> Result<Report> {
        validate_source_name(name)?;
        let called_at = options.now();
        if options.dry_run {
            return operation(&mut DryRunStore::new(self.store.as_mut()), called_at);
        }
        self.run_with_lock(name, options, |mirror| operation(mirror.store.as_mut(), called_at))
    }

    /// Runs `operation` while holding the lock `name`.
    pub(crate) fn run_with_lock<T>(
        &mut self,
        name: &str,
        options: &SyncOptions,
        operation: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        locks::run_with_lock(self, |mirror| mirror.store.as_mut(), name, options, operation)
    }

    #[cfg(feature = "derive")]
    pub(crate) fn get_derived_store(&mut self) -> Result<&mut dyn truesync_store::derived::DerivedStore> {
        require_derived_store(self.store.as_mut())
    }
}

#[cfg(feature = "derive")]
pub(crate) fn require_derived_store(
    store: &mut dyn Store,
) -> Result<&mut dyn truesync_store::derived::DerivedStore> {
    let message = "this store supports neither derived work nor search; implement DerivedStore for it";
    store.as_derived_store().ok_or_else(|| Error::Configuration(message.to_owned()))
}

/// Fails if `name` is not a valid source name.
pub fn validate_source_name(name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(Error::InvalidArgument {
            cause: format!("a source name must be 1 to {MAX_NAME_BYTES} bytes with no control characters"),
            hint: Hint::SetName,
        });
    }
    Ok(())
}
