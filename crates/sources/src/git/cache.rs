//! A bare, shallow clone of a remote, so that a fetch downloads only new objects. It can be deleted at any time.

use std::{
    fs::{self, DirBuilder},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use truesync_core::Timestamp;
use truesync_lock::LockFile;

use super::remote::{Head, Remote, get_cache_path, is_commit_sha};
use crate::{
    FileRules, Program, ProgramError, SourceError,
    files::File,
    tree::{BlobFile, Tree},
};

const SYNCED_REF: &str = "refs/heads/synced";
const LOCK_NAME: &str = "truesync-lock";
const MAX_TREE_BYTES: usize = 1 << 30;

type Blobs<'a, 'f> = dyn Iterator<Item = Result<(&'f File, Vec<u8>), SourceError>> + Send + 'a;

pub(super) struct Cache {
    git: Program,
    path: PathBuf,
    _lock: LockFile,
}

impl Cache {
    pub fn open(remote: &Remote) -> Result<Self, SourceError> {
        let path = get_cache_path(&remote.url, &remote.reference);
        let acquire_lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            LockFile::acquire(&path.join(LOCK_NAME))
        };
        let _lock = acquire_lock().map_err(|error| {
            SourceError::BrokeOff(format!(
                "cannot use {}: {error}; set XDG_CACHE_HOME to a writable directory",
                path.display()
            ))
        })?;
        Ok(Self { git: remote.git.clone(), path, _lock })
    }

    pub fn remove(url: &str, reference: &str) -> Result<(), SourceError> {
        let path = get_cache_path(url, reference);
        match LockFile::acquire(&path.join(LOCK_NAME)).and_then(|_lock| fs::remove_dir_all(&path)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(SourceError::BrokeOff(format!(
                "cannot delete the git cache {}: {error}; delete it manually",
                path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Deletes every object that the last fetched commit does not contain.
    pub fn prune(&self) -> Result<(), SourceError> {
        if let Some(commit) = self.resolve_commit(SYNCED_REF) {
            // A remote without shallow fetches has also sent the history, which this makes unreachable.
            fs::write(self.path.join("shallow"), commit + "\n")
                .map_err(|error| self.to_corruption_error(error))?;
        }
        if self.path.join("objects").exists() {
            self.git.with_args(["gc", "--quiet", "--prune=now"]).output(&[], 1 << 20)?;
        }
        Ok(())
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        is_commit_sha(commit) && self.resolve_commit(commit).is_some()
    }

    fn resolve_commit(&self, name: &str) -> Option<String> {
        let output =
            self.git.with_args(["rev-parse", "--verify", &format!("{name}^{{commit}}")]).output(&[], 1 << 10);
        String::from_utf8(output.ok()?.trim_ascii().to_vec()).ok()
    }

    pub fn fetch_commit(&self, url: &str, Head { commit, name }: &Head) -> Result<(), SourceError> {
        // Check the reference, which is written last: a killed fetch can leave a commit without its blobs.
        if self.resolve_commit(SYNCED_REF).as_ref() == Some(commit) {
            return Ok(());
        }
        // Remove the stale lock files of a killed git process.
        for name in ["shallow", "config", "HEAD", "packed-refs", SYNCED_REF] {
            let _ = fs::remove_file(self.path.join(format!("{name}.lock")));
        }
        let format = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        self.git.with_args(["init", "--bare", "--quiet", "--template=", format]).output(&[], 1 << 20)?;
        // Only protocol version 2 accepts any commit, so that is requested only if the reference has moved.
        self.fetch_reference(url, name)?;
        if self.resolve_commit("FETCH_HEAD").as_ref() != Some(commit) {
            self.fetch_reference(url, commit)?;
        }
        Ok(self.git.with_args(["update-ref", SYNCED_REF, commit]).output(&[], 1 << 20).map(drop)?)
    }

    fn fetch_reference(&self, url: &str, name: &str) -> Result<(), ProgramError> {
        let fetch = self.git.with_args(["fetch", "--quiet", "--no-tags"]);
        match fetch.with_args(["--depth=1", "--", url, name]).output(&[], 1 << 20) {
            Err(ProgramError::Failed { stderr, .. }) if stderr.contains("does not support shallow") => {
                fetch.with_args(["--", url, name]).output(&[], 1 << 20).map(drop)
            }
            result => result.map(drop),
        }
    }

    fn to_corruption_error(&self, error: io::Error) -> SourceError {
        SourceError::BrokeOff(format!(
            "cannot use {}: {error}; delete it and sync again",
            self.path.display()
        ))
    }

    /// Returns `None` if the committer's time is malformed.
    pub fn read_commit_time(&self, commit: &str) -> Result<Option<Timestamp>, SourceError> {
        let output = self
            .git
            .with_args(["rev-list", "--timestamp", "--max-count=1", commit, "--"])
            .output(&[], 1 << 10)?;
        let output = String::from_utf8_lossy(&output);
        let second = output.split(' ').next().and_then(|text| text.parse().ok());
        Ok(second.and_then(|second| Timestamp::from_second(second).ok()))
    }

    pub fn read_tree(&self, commit: &str, rules: &FileRules) -> Result<Tree, SourceError> {
        let output = self
            .git
            .with_args(["ls-tree", "-r", "-l", "-z", "--full-tree", commit])
            .output(&[], MAX_TREE_BYTES)?;
        let mut tree = Tree::default();
        for entry in output.split(|byte| *byte == 0).map(String::from_utf8_lossy) {
            if let Some((details, path)) = entry.split_once('\t')
                && let [mode, _, sha, size] = details.split_whitespace().collect::<Vec<_>>()[..]
            {
                // A name that is not UTF-8 has no id, and is skipped like a symlink.
                let mode = if matches!(entry, std::borrow::Cow::Owned(_)) { "" } else { mode };
                tree.add_entry(rules, path.to_owned(), mode, sha, size.parse().unwrap_or(0));
            }
        }
        Ok(tree)
    }

    pub fn read_blobs<'f, T>(
        &self,
        files: &'f [BlobFile],
        consume_blobs: impl FnOnce(&mut Blobs<'_, 'f>) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let input: String = files.iter().flat_map(|(_, sha)| [sha, "\n"]).collect();
        let to_corruption_error = |error| self.to_corruption_error(error);
        let read_stdout =
            |output: &mut std::process::ChildStdout| {
                let mut output = BufReader::with_capacity(64 << 10, output);
                consume_blobs(&mut files.iter().map(|(file, _)| {
                    Ok((file, read_blob(&mut output, file.size).map_err(to_corruption_error)?))
                }))
            };
        self.git.with_args(["cat-file", "--batch", "--buffer"]).run(input.as_bytes(), read_stdout, |_| {})?
    }
}

fn read_blob(output: &mut BufReader<impl Read>, size: u64) -> io::Result<Vec<u8>> {
    let (mut header, mut bytes) = (String::new(), vec![0; size as usize + 1]);
    output.read_line(&mut header)?;
    if !header.ends_with(&format!(" blob {size}\n")) {
        return Err(io::Error::other("a blob is missing"));
    }
    output.read_exact(&mut bytes)?;
    bytes.pop();
    Ok(bytes)
}
