use std::path::{Path, PathBuf};

use truesync_store::{Access, SqliteStore, Store};
#[cfg(feature = "postgres")]
use truesync_store::{PostgresStore, PostgresUrl};

use crate::{Error, Result};

/// The location of a mirror's database.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Database {
    /// A SQLite file.
    Sqlite(PathBuf),
    /// The schema `truesync` of a PostgreSQL database.
    #[cfg(feature = "postgres")]
    Postgres(Box<PostgresUrl>),
}

impl Database {
    /// Parses `text`, a path or a `postgres://` URL. A relative path is resolved against `directory`.
    pub fn parse(text: &str, directory: &Path) -> Result<Self> {
        let config_error =
            |cause: &str| Err(Error::Configuration(format!("{cause}; pass a path or a postgres:// URL")));
        match text.split_once("://") {
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(Box::new(PostgresUrl::parse(text)?))),
            Some((scheme, _)) => config_error(&format!("this build does not support {scheme}:// databases")),
            None if text.is_empty() => config_error("the database path is empty"),
            // Treating this as a file name would write the password to disk.
            None if text.contains("password=") => {
                config_error("keyword=value connection strings are not supported")
            }
            None => Ok(Self::Sqlite(directory.join(text))),
        }
    }

    pub(crate) fn connect(&self, access: Access) -> Result<Box<dyn Store>> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(SqliteStore::open(path, access)?),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Box::new(PostgresStore::open(url, access)?),
        })
    }

    /// Returns the canonical paths of the database files, which need not exist yet.
    pub(crate) fn list_file_paths(&self) -> Vec<PathBuf> {
        match self {
            Self::Sqlite(path) => {
                canonicalize_path(path).map_or_default(|path| SqliteStore::list_files(&path))
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => Vec::new(),
        }
    }
}

fn canonicalize_path(path: &Path) -> Option<PathBuf> {
    let resolve_from_parent =
        || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(resolve_from_parent)
}
