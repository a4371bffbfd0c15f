//! The files that a BATCH message names.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use percent_encoding::percent_decode_str;

/// File times may be coarser than the clock.
const MTIME_TOLERANCE: Duration = Duration::from_secs(2);
/// The lengths of the hexadecimal groups of a UUID.
const UUID_GROUP_LENGTHS: [usize; 5] = [8, 4, 4, 4, 12];

/// Returns `None` if the manifest entry `url` is not local.
pub(super) fn resolve_path(url: &str, directory: &Path) -> Option<PathBuf> {
    match url.strip_prefix("file://") {
        Some(path) => Some(directory.join(&*percent_decode_str(path).decode_utf8_lossy())),
        None if url.contains("://") => None,
        None => Some(directory.join(url)),
    }
}

/// Removes `path` if the Meltano SDK wrote it for the run that began at `started_at`. Any other file may be the
/// tap's input.
pub(super) fn remove_if_generated(path: &Path, started_at: SystemTime) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    let is_new = metadata
        .modified()
        .is_ok_and(|time| started_at.duration_since(time).ok().is_none_or(|age| age <= MTIME_TOLERANCE));
    let is_generated = metadata.is_file()
        && is_new
        && path.file_name().is_some_and(|name| has_sdk_name(&name.to_string_lossy()));
    if is_generated && let Err(error) = fs::remove_file(path) {
        tracing::warn!("cannot remove the batch file {}: {error}", path.display());
    }
}

/// Whether `name` has the form `TAP--STREAM-UUID-NUMBER.EXTENSION`.
fn has_sdk_name(name: &str) -> bool {
    let mut parts = name.rsplit('-');
    let number = parts.next().and_then(|part| part.split_once('.'));
    let has_group = |length: &usize| {
        parts
            .next()
            .is_some_and(|part| part.len() == *length && part.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    name.contains("--")
        && number.is_some_and(|(number, _)| number.parse::<u64>().is_ok())
        && UUID_GROUP_LENGTHS.iter().rev().all(has_group)
}
