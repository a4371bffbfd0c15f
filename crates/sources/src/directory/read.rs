use std::{
    fs::{File, Metadata},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
};

use jiff::Timestamp;
use truesync_extract::{FileKind, SNIFF_BYTES, classify_file};

use super::{entries::is_not_found, permissions::describe_error, scope::DirectorySource};
use crate::{Item, Token, files, limits};

/// The coarsest timestamp resolution of a file system. A second write within it may not change the timestamps.
const RACY_SECONDS: i64 = 2;
const MAX_READ_ATTEMPTS: usize = 3;
/// A file up to this size is read completely before the binary check.
const MAX_SMALL_FILE_BYTES: u64 = 256 << 10;

/// The inputs of a file's token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stat {
    pub size: u64,
    inode: u64,
    mtime: (i64, i64),
    ctime: (i64, i64),
}

impl Stat {
    pub fn from_metadata(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            mtime: (metadata.mtime(), metadata.mtime_nsec()),
            ctime: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn compute_token(self, id: &str) -> Token {
        let Self { size, inode, mtime, ctime } = self;
        let fields = [size.cast_signed(), inode.cast_signed(), mtime.0, mtime.1, ctime.0, ctime.1];
        files::compute_token(id, id, fields.map(i64::to_le_bytes).as_flattened())
    }

    /// An mtime far in the future was set explicitly and implies no recent write. A future ctime is clock skew.
    fn is_racy(self, scan_start_second: i64) -> bool {
        self.ctime.0 >= scan_start_second - RACY_SECONDS
            || self.mtime.0.abs_diff(scan_start_second) <= RACY_SECONDS.unsigned_abs()
    }
}

enum Content {
    Complete(Vec<u8>),
    Binary,
    TooLarge,
}

/// Reads files for one scan.
pub(super) struct FileReader<'a> {
    source: &'a DirectorySource,
    source_id: &'a str,
    scan_start_second: i64,
}

impl<'a> FileReader<'a> {
    pub fn new(source: &'a DirectorySource, source_id: &'a str) -> Self {
        Self { source, source_id, scan_start_second: Timestamp::now().as_second() }
    }

    /// Reads the file `id`, and retries if it no longer matches `stat`. Returns `None` if it was deleted.
    pub fn read_file(&self, id: &str, mut stat: Stat) -> Option<Item> {
        for _ in 0..MAX_READ_ATTEMPTS {
            let (content, metadata) = match self.read_content(id, stat.size) {
                Ok(result) => result,
                Err(error) if is_not_found(&error) => return None,
                Err(error) => return Some(Item::Failed(describe_error(id, "read", &error))),
            };
            if !metadata.is_file() {
                return Some(Item::Skipped(None));
            }
            let previous_stat = stat;
            stat = Stat::from_metadata(&metadata);
            if stat != previous_stat {
                continue;
            }
            let token = (!stat.is_racy(self.scan_start_second)).then(|| stat.compute_token(id));
            let updated_at = metadata.modified().ok().and_then(|mtime| mtime.try_into().ok());
            let file = files::File { id: id.to_owned(), token, updated_at, ..files::File::default() };
            return Some(match content {
                Content::Binary => file.build_binary_item(),
                Content::TooLarge => file.build_failed_item(limits::format_size_error(stat.size)),
                Content::Complete(bytes) => file.extract_item(self.source_id, bytes, &self.source.rules),
            });
        }
        Some(files::build_failed_item(
            id,
            "it was modified during every read attempt; sync again once it is saved",
        ))
    }

    fn read_content(&self, id: &str, size: u64) -> io::Result<(Content, Metadata)> {
        // The path may have become a symlink or a FIFO since it was listed.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(self.source.root.join(id))?;
        let mut bytes = Vec::new();
        if size > MAX_SMALL_FILE_BYTES {
            append_bytes(&file, SNIFF_BYTES as u64, &mut bytes)?;
            let is_too_large = size > limits::MAX_DOCUMENT_BYTES as u64;
            match (classify_file(id, &bytes, self.source.rules.get_options(id)), is_too_large) {
                (FileKind::Binary, _) | (FileKind::Undetermined, true) => {
                    return Ok((Content::Binary, file.metadata()?));
                }
                (FileKind::Document, true) => return Ok((Content::TooLarge, file.metadata()?)),
                (_, false) => {}
            }
        }
        append_bytes(&file, size - bytes.len() as u64, &mut bytes)?;
        Ok((Content::Complete(bytes), file.metadata()?))
    }
}

fn append_bytes(file: &File, byte_count: u64, bytes: &mut Vec<u8>) -> io::Result<usize> {
    bytes.reserve_exact(usize::try_from(byte_count).unwrap_or(0));
    file.take(byte_count).read_to_end(bytes)
}
