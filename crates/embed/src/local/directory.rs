//! A model in a local directory, identified by the content of its files.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::spec::ModelSpec;
use crate::error::EmbedError;

/// A smaller file is hashed on every start.
const MIN_CACHED_FILE_BYTES: u64 = 4 << 20;
/// A file that changed more recently could change again without a new timestamp, so its digest is not cached.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// Returns the name and the specification of the model in `directory`. The name does not depend on the directory's
/// parent or on timestamps, so a copy on another machine has the same name.
pub(super) fn read_model_directory(
    directory: &Path,
    digest_cache: &Path,
) -> Result<(String, ModelSpec), EmbedError> {
    if !directory.is_dir() {
        return Err(EmbedError::Configuration(format!(
            "{} is not a directory; set `embeddings.model` to a model's directory or to its OWNER/NAME on the hub",
            directory.display()
        )));
    }
    let mut hasher = Xxh3::new();
    let spec = ModelSpec::read(&directory.to_string_lossy(), &mut |name| {
        let path = directory.join(name);
        if !path.is_file() {
            return Ok(None);
        }
        let digest = get_file_digest(&path, digest_cache)
            .map_err(|error| EmbedError::from_invalid_file(&path, error))?;
        hasher.update(format!("{name} {digest}\n").as_bytes());
        Ok(Some(path))
    })?;
    Ok((format!("{}@{:016x}", directory.file_name().unwrap_or_default().display(), hasher.digest()), spec))
}

fn get_file_digest(path: &Path, digest_cache: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    let change_time = Duration::new(metadata.ctime().max(0).cast_unsigned(), metadata.ctime_nsec() as u32);
    let version =
        format!("{} {} {change_time:?} {:?} ", metadata.ino(), metadata.len(), metadata.modified()?);
    let entry_path = digest_cache.join(format!("{:032x}", xxh3_128(path.as_os_str().as_bytes())));
    // The final newline shows that the entry was written completely.
    if let Ok(entry) = fs::read_to_string(&entry_path)
        && let Some(digest) = entry.strip_prefix(&version).and_then(|digest| digest.strip_suffix('\n'))
    {
        return Ok(digest.to_owned());
    }
    let is_settled = UNIX_EPOCH + change_time + TIMESTAMP_RESOLUTION < SystemTime::now();
    let (mut hasher, mut buffer) = (Xxh3::new(), vec![0; 256 << 10]);
    while let byte_count @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..byte_count]);
    }
    let digest = format!("{:032x}", hasher.digest128());
    if is_settled
        && metadata.len() >= MIN_CACHED_FILE_BYTES
        && let Err(error) = fs::create_dir_all(digest_cache)
            .and_then(|()| fs::write(&entry_path, format!("{version}{digest}\n")))
    {
        tracing::debug!(%error, "cannot cache the digest of a model file");
    }
    Ok(digest)
}
