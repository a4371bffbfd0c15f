//! The permissions and the lifetime of the `-wal` and `-shm` files.

#![allow(unsafe_code, reason = "rusqlite does not wrap `sqlite3_file_control`")]

use std::{
    ffi::c_int,
    fs, io,
    os::unix::fs::{MetadataExt, chown},
    path::Path,
};

use rusqlite::{Connection, ffi};

use super::paths::with_suffix;
use crate::Result;

const LOG_SUFFIXES: [&str; 2] = ["-wal", "-shm"];
const GROUP_OR_OTHERS_READ: u32 = 0o044;

/// SQLite creates the WAL files with the database's mode, and does not remove them if that mode is read-only.
pub(super) fn make_log_writable(path: &Path) -> std::result::Result<(), String> {
    let Ok(database) = path.metadata() else { return Ok(()) };
    for log_path in LOG_SUFFIXES.map(|suffix| with_suffix(path, suffix)) {
        if log_path.metadata().is_ok_and(|file| file.permissions().readonly()) {
            fs::set_permissions(&log_path, database.permissions()).map_err(|error| {
                format!("{} is read-only and cannot be changed: {error}", log_path.display())
            })?;
        }
    }
    Ok(())
}

/// Makes the WAL files outlive `connection` if other users may read the database at `path`. A reader needs those
/// files, and cannot create them without write access to the directory.
pub(super) fn keep_log_if_shared(connection: &Connection, path: &Path) -> Result<()> {
    let Ok(database) = path.metadata() else { return Ok(()) };
    // Files that stayed with other permissions than the database's would lock its readers out.
    if copy_permissions(&database, path).is_err() || database.mode() & GROUP_OR_OTHERS_READ == 0 {
        return Ok(());
    }
    // Without a limit, the log would keep its content, and with it deleted text.
    if connection.query_row("PRAGMA journal_size_limit", [], |row| row.get::<_, i64>(0))? < 0 {
        connection.execute_batch("PRAGMA journal_size_limit = 0")?;
    }
    let mut is_enabled: c_int = 1;
    // SAFETY: the handle is open, and this operation takes a pointer to an `int`.
    unsafe {
        let argument = (&raw mut is_enabled).cast();
        ffi::sqlite3_file_control(
            connection.handle(),
            c"main".as_ptr(),
            ffi::SQLITE_FCNTL_PERSIST_WAL,
            argument,
        );
    }
    Ok(())
}

fn copy_permissions(database: &fs::Metadata, path: &Path) -> io::Result<()> {
    for log_path in LOG_SUFFIXES.map(|suffix| with_suffix(path, suffix)) {
        let file = log_path.symlink_metadata()?;
        if !file.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        if file.gid() != database.gid() {
            chown(&log_path, None, Some(database.gid()))?;
        }
        if file.mode() != database.mode() {
            fs::set_permissions(&log_path, database.permissions())?;
        }
    }
    Ok(())
}
