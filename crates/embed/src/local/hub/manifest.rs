//! The commit and checksums that a model is pinned to.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::Path,
};

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use serde::{Deserialize, Serialize};

const SHA1_HEX_LENGTH: usize = 40;
const SHA256_HEX_LENGTH: usize = 64;
/// The manifests of the documented models, by name.
const BUILT_IN_MANIFESTS: &str = include_str!("pins.json");

#[derive(Clone, Deserialize, Serialize)]
pub(in crate::local) struct Manifest {
    pub commit: String,
    pub files: Vec<FileEntry>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(in crate::local) struct FileEntry {
    pub path: String,
    pub size: u64,
    /// The SHA-256 of the content, or its Git object id if the hub publishes only that.
    pub checksum: String,
}

impl Manifest {
    pub fn find_built_in(model: &str) -> Option<Self> {
        serde_json::from_str::<BTreeMap<String, Self>>(BUILT_IN_MANIFESTS).ok()?.remove(model)
    }

    /// The commit and the checksums become file names, so they must be hexadecimal.
    pub fn is_valid(&self) -> bool {
        is_commit(&self.commit)
            && self
                .files
                .iter()
                .all(|file| is_commit(&file.checksum) || is_hex(&file.checksum, SHA256_HEX_LENGTH))
    }

    pub fn find_file(&self, path: &str) -> Option<&FileEntry> {
        self.files.iter().find(|file| file.path == path)
    }

    /// Returns the path of a transformer's weights in a pin, which lists only the files in use.
    pub fn find_onnx_file(&self) -> Option<&str> {
        self.files.iter().map(|file| file.path.as_str()).find(|path| path.ends_with(".onnx"))
    }
}

impl FileEntry {
    /// Whether the file at `path` has this entry's size and checksum.
    pub fn verify_file(&self, path: &Path) -> io::Result<bool> {
        let mut file = File::open(path)?;
        if file.metadata()?.len() != self.size {
            return Ok(false);
        }
        let is_git_object_id = self.checksum.len() == SHA1_HEX_LENGTH;
        let mut context = Context::new(if is_git_object_id { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 });
        if is_git_object_id {
            context.update(format!("blob {}\0", self.size).as_bytes());
        }
        let mut buffer = vec![0; 256 << 10];
        while let byte_count @ 1.. = file.read(&mut buffer)? {
            context.update(&buffer[..byte_count]);
        }
        Ok(hex::encode(context.finish()) == self.checksum)
    }
}

pub(super) fn is_commit(text: &str) -> bool {
    is_hex(text, SHA1_HEX_LENGTH)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
