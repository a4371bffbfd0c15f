use std::{collections::HashMap, fs::DirBuilder, io, os::unix::fs::DirBuilderExt, path::PathBuf};

use truesync_core::Digest;
use truesync_lock::LockFile;

use crate::{Result, StoreError};

/// File locks in a directory next to the database. The OS releases them when the holding process exits.
#[derive(Default)]
pub(super) struct Locks {
    /// `None` for an in-memory database, which no other connection can open.
    directory: Option<PathBuf>,
    acquired: HashMap<String, LockFile>,
}

impl Locks {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory: Some(directory), acquired: HashMap::new() }
    }

    pub fn try_lock_source(&mut self, source: &str) -> Result<bool> {
        let Some(path) = self.prepare_path(&Digest::of(source).to_hex()[..32])? else { return Ok(true) };
        let Some(lock) = LockFile::try_acquire(&path).map_err(to_store_error)? else { return Ok(false) };
        self.acquired.insert(source.to_owned(), lock);
        Ok(true)
    }

    pub fn unlock_source(&mut self, source: &str) {
        self.acquired.remove(source);
    }

    /// Blocks until it acquires the lock for creating or migrating the schema. Dropping the result releases it.
    pub fn lock_schema(&self) -> Result<Option<LockFile>> {
        self.prepare_path("schema")?.map(|path| LockFile::acquire(&path).map_err(to_store_error)).transpose()
    }

    fn prepare_path(&self, name: &str) -> Result<Option<PathBuf>> {
        let Some(directory) = &self.directory else { return Ok(None) };
        DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(to_store_error)?;
        Ok(Some(directory.join(name)))
    }
}

fn to_store_error(error: io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::StorageFull => StoreError::DiskFull,
        _ => StoreError::Failed(format!("cannot access the lock files: {error}")),
    }
}
