//! One model's directory in the hub cache.
//!
//! As in `huggingface_hub`, `blobs/CHECKSUM` holds a file's content and `snapshots/COMMIT/PATH` links to it. In
//! addition, `truesync/REVISION.json` is the manifest of the files that were verified for a revision.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use truesync_http::CancellationToken;
use truesync_lock::LockFile;

use super::{
    client::FileRange,
    manifest::{FileEntry, Manifest, is_commit},
};
use crate::error::EmbedError;

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct ModelCache {
    directory: PathBuf,
    lock_directory: PathBuf,
}

/// Downloads the part of a file that starts at an offset.
type RangeFetcher<'a> = dyn Fn(u64) -> Result<FileRange, EmbedError> + 'a;

impl ModelCache {
    pub fn new(cache_directory: &Path, model: &str) -> Self {
        let name = format!("models--{}", model.replace('/', "--"));
        Self {
            directory: cache_directory.join(&name),
            lock_directory: cache_directory.join(".locks").join(name),
        }
    }

    pub fn get_snapshot_path(&self, commit: &str, path: &str) -> PathBuf {
        self.directory.join("snapshots").join(commit).join(path)
    }

    /// Returns the commit that `huggingface_hub` last resolved `revision` to.
    pub fn read_reference(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.to_owned());
        }
        let commit = fs::read_to_string(self.directory.join("refs").join(revision)).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    pub fn read_manifest(&self, revision: &str) -> Option<Manifest> {
        let json = fs::read(self.get_manifest_path(revision)).ok()?;
        serde_json::from_slice(&json).ok().filter(Manifest::is_valid)
    }

    pub fn write_manifest(&self, revision: &str, manifest: &Manifest) -> io::Result<()> {
        let directory = self.directory.join("truesync");
        fs::create_dir_all(&directory)?;
        // The umask alone decides who may read it, as for the other files.
        let mut file =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(directory)?;
        file.write_all(&serde_json::to_vec_pretty(manifest)?)?;
        file.as_file().sync_all()?;
        file.persist(self.get_manifest_path(revision))?;
        Ok(())
    }

    fn get_manifest_path(&self, revision: &str) -> PathBuf {
        self.directory.join("truesync").join(format!("{}.json", revision.replace('/', "%2F")))
    }

    /// Downloads `file` unless its blob is cached, and links it into the snapshot of `commit`.
    pub fn install_file(
        &self,
        commit: &str,
        file: &FileEntry,
        fetch_range: &RangeFetcher,
        cancellation: &CancellationToken,
    ) -> Result<(), EmbedError> {
        let _lock = self.acquire_lock(file, cancellation)?;
        let blob_path = self.directory.join("blobs").join(&file.checksum);
        if !file.verify_file(&blob_path).unwrap_or(false) {
            let partial_path = blob_path.with_extension("incomplete");
            // A partial file from an earlier run may be corrupt, so a resumed download gets a second attempt.
            let is_resumed = partial_path.exists();
            let is_valid = self.download_file(file, &partial_path, fetch_range)?
                || (is_resumed && self.download_file(file, &partial_path, fetch_range)?);
            if !is_valid {
                return Err(EmbedError::Unavailable(format!(
                    "the download of {} does not have the checksum {}, and was discarded; run again, and check \
                     HF_ENDPOINT and any proxy",
                    file.path, file.checksum
                )));
            }
            fs::rename(&partial_path, &blob_path).map_err(|error| self.convert_error(error))?;
        }
        self.link_blob(commit, file).map_err(|error| self.convert_error(error))
    }

    /// Takes the lock that `huggingface_hub` takes for the same blob.
    fn acquire_lock(
        &self,
        file: &FileEntry,
        cancellation: &CancellationToken,
    ) -> Result<LockFile, EmbedError> {
        for directory in [&self.lock_directory, &self.directory.join("blobs")] {
            fs::create_dir_all(directory).map_err(|error| self.convert_error(error))?;
        }
        let path = self.lock_directory.join(format!("{}.lock", file.checksum));
        loop {
            if let Some(lock) = LockFile::try_acquire(&path).map_err(|error| self.convert_error(error))? {
                return Ok(lock);
            }
            if !cancellation.sleep(LOCK_POLL_INTERVAL) {
                return Err(EmbedError::Cancelled);
            }
        }
    }

    /// Completes the file at `path`. If its checksum is then wrong, deletes it and returns `false`.
    fn download_file(
        &self,
        file: &FileEntry,
        path: &Path,
        fetch_range: &RangeFetcher,
    ) -> Result<bool, EmbedError> {
        let convert_error = |error| self.convert_error(error);
        let output =
            File::options().create(true).write(true).truncate(false).open(path).map_err(convert_error)?;
        let mut downloaded_bytes = output.metadata().map_err(convert_error)?.len();
        while downloaded_bytes < file.size {
            let FileRange { offset, bytes } = fetch_range(downloaded_bytes)?;
            output.write_all_at(&bytes, offset).map_err(convert_error)?;
            downloaded_bytes = offset + bytes.len() as u64;
        }
        output.sync_all().map_err(convert_error)?;
        let is_valid = file.verify_file(path).map_err(convert_error)?;
        if !is_valid {
            fs::remove_file(path).map_err(convert_error)?;
        }
        Ok(is_valid)
    }

    fn link_blob(&self, commit: &str, file: &FileEntry) -> io::Result<()> {
        let link_path = self.get_snapshot_path(commit, &file.path);
        let target = format!("{}blobs/{}", "../".repeat(file.path.split('/').count() + 1), file.checksum);
        let directory = link_path.parent().unwrap_or(&self.directory);
        fs::create_dir_all(directory)?;
        // The rename replaces a wrong link atomically, so a concurrent reader never finds the file missing.
        let link =
            tempfile::Builder::new().make_in(directory, |path| std::os::unix::fs::symlink(&target, path))?;
        link.persist(&link_path)?;
        Ok(())
    }

    fn convert_error(&self, error: io::Error) -> EmbedError {
        EmbedError::Unavailable(format!(
            "cannot write to {}: {error}; free disk space, or set HF_HOME to a writable directory",
            self.directory.display()
        ))
    }
}
