use std::{
    cell::Cell,
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, OpenFlags};

use super::{
    SqliteStore,
    checkpoint::Checkpointer,
    locks::Locks,
    log_files::{keep_log_if_shared, make_log_writable},
    monitor_state::FileMonitor,
    paths::with_suffix,
    process::lock_process_state,
    process_hooks,
    schema::{self, SqliteSchema},
    store::BUSY_TIMEOUT,
};
use crate::{Access, FORMAT_VERSION, Result, StoreError, migration::prepare_schema};

const LOCKS_SUFFIX: &str = "-locks";

impl SqliteStore {
    /// Opens the database at `path`. A new file gets mode 0600. A file from another program or a newer release
    /// is rejected without modification.
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let name = path.display().to_string();
        let to_open_error = |cause: String| StoreError::OpenFailed { database: name.clone(), cause };
        if access == Access::Create && !path.exists() {
            // SQLite gives its log files the mode of the database.
            let created = File::options().create(true).append(true).mode(0o600).open(path);
            created.map_err(|error| to_open_error(error.to_string()))?;
        }
        let path = fs::canonicalize(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => StoreError::NotFound(name.clone()),
            _ => to_open_error(error.to_string()),
        })?;
        if !path.is_file() {
            return Err(to_open_error("it is not a file".to_owned()));
        }
        // SQLite treats a one-byte file as an empty database.
        if path.metadata().is_ok_and(|file| file.len() == 1) {
            return Err(StoreError::UnrecognizedDatabase(name));
        }
        if !process_hooks::initialize() {
            return Err(to_open_error(
                "SQLite rejected the system call overrides that are required for safe locking".to_owned(),
            ));
        }
        let monitor = FileMonitor::attach(&path).map_err(|error| to_open_error(error.to_string()))?;
        for suffix in ["", "-shm"] {
            lock_process_state().descriptors.track_path(with_suffix(&path, suffix));
        }
        // Readers also open read-write if possible, so that the last connection to close empties the log.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection =
            Connection::open_with_flags(&path, flags).map_err(|error| to_open_error(error.to_string()))?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        let writable = match connection.is_readonly(rusqlite::MAIN_DB)? {
            true => Err("it is read-only".to_owned()),
            false => make_log_writable(&path),
        };
        if access != Access::Read {
            writable.map_err(to_open_error)?;
        }
        let mut store = Self::new(connection, access);
        store.locks = Locks::new(with_suffix(&path, LOCKS_SUFFIX));
        store.checkpointer = Checkpointer::new(path.clone());
        store.monitor = Some(monitor);
        store.initialize_connection(&name)?;
        let is_unverified = lock_process_state().unverified_paths.contains(&path);
        if is_unverified {
            store.run_integrity_check()?;
            lock_process_state().unverified_paths.remove(&path);
        }
        store.check_file()?;
        keep_log_if_shared(&store.connection, &path)?;
        Ok(store)
    }

    /// Creates a private in-memory database, which is discarded on drop.
    pub fn in_memory() -> Result<Self> {
        let mut store = Self::new(Connection::open_in_memory()?, Access::Create);
        store.initialize_connection("memory")?;
        Ok(store)
    }

    fn new(connection: Connection, access: Access) -> Self {
        Self {
            connection,
            locks: Locks::default(),
            checkpointer: Checkpointer::default(),
            monitor: None,
            access,
            format_version: Cell::new(FORMAT_VERSION),
            has_deleted_text: false,
        }
    }

    /// Returns the files and directories that make up a database at `path`.
    pub fn list_files(path: &Path) -> Vec<PathBuf> {
        ["", "-wal", "-shm", "-journal", LOCKS_SUFFIX].map(|suffix| with_suffix(path, suffix)).into()
    }

    fn initialize_connection(&mut self, name: &str) -> Result<()> {
        self.connection.set_prepared_statement_cache_capacity(64);
        let path = self.monitor.as_deref().map(FileMonitor::get_path);
        let mut schema = SqliteSchema::new(&self.connection, &self.locks, path, name);
        let version = prepare_schema(&mut schema, name, self.access)?;
        self.format_version.set(version);
        if self.access != Access::Read {
            return Ok(self.connection.execute_batch(schema::WRITER_SETTINGS)?);
        }
        if version < FORMAT_VERSION {
            schema::create_compatibility_views(&self.connection)?;
        }
        Ok(self.connection.execute_batch("PRAGMA query_only = ON")?)
    }
}
