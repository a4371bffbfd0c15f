//! Stores new versions until their listing ends: in memory up to `MAX_MEMORY_BYTES`, then in a temporary file.

use std::{
    collections::BTreeMap,
    io::{Read, Seek, SeekFrom, Write},
};

use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;
use truesync_core::{AclOrigin, DocumentAcl, KnowledgeDocument, Metadata, Timestamp};
use truesync_sources::Token;
use truesync_store::{Row, StoreError};

use crate::Result;

const MAX_MEMORY_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DeferralCause {
    /// The body became empty, which the deletion guard must check.
    EmptiedBody,
    /// The id had duplicates in the last listing, so a later record may narrow this one's ACL.
    KnownDuplicate,
}

pub(super) struct DeferredVersions {
    file: SpooledTempFile,
    entries: BTreeMap<Row, Entry>,
}

struct Entry {
    cause: DeferralCause,
    offset: u64,
    length: usize,
}

#[derive(Serialize, Deserialize)]
struct SavedVersion {
    external_id: String,
    title: String,
    body: String,
    revision: String,
    provider_revision: String,
    updated_at: Option<Timestamp>,
    source_url: String,
    metadata: String,
    acl: DocumentAcl,
    acl_origin: AclOrigin,
    token: Option<[u8; 16]>,
}

type FileResult<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn to_store_error(error: Box<dyn std::error::Error>) -> StoreError {
    StoreError::Failed(format!("cannot use a temporary file in TMPDIR: {error}"))
}

impl DeferredVersions {
    pub fn new() -> Self {
        Self { file: SpooledTempFile::new(MAX_MEMORY_BYTES), entries: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The rows that were deferred for `cause`, in order.
    pub fn list_rows(&self, cause: DeferralCause) -> Vec<Row> {
        self.entries.iter().filter(|(_, entry)| entry.cause == cause).map(|(row, _)| *row).collect()
    }

    pub fn insert(
        &mut self,
        row: Row,
        cause: DeferralCause,
        document: &KnowledgeDocument,
        token: Option<Token>,
    ) -> Result<()> {
        let saved = SavedVersion {
            external_id: document.external_id().to_owned(),
            title: document.title().to_owned(),
            body: document.body().to_owned(),
            revision: document.revision().to_owned(),
            provider_revision: document.provider_revision().to_owned(),
            updated_at: document.updated_at(),
            source_url: document.source_url().to_owned(),
            metadata: document.metadata().as_json().to_owned(),
            acl: document.acl().clone(),
            acl_origin: document.acl_origin(),
            token: token.map(|token| token.0),
        };
        let (offset, length) = self.append_version(&saved).map_err(to_store_error)?;
        self.entries.insert(row, Entry { cause, offset, length });
        Ok(())
    }

    /// Removes and returns the version of `row`, if there is one.
    pub fn take(&mut self, source_id: &str, row: Row) -> Result<Option<(KnowledgeDocument, Option<Token>)>> {
        let Some(entry) = self.entries.remove(&row) else { return Ok(None) };
        Ok(Some(self.read_version(source_id, &entry).map_err(to_store_error)?))
    }

    pub fn discard(&mut self, cause: DeferralCause) {
        self.entries.retain(|_, entry| entry.cause != cause);
    }

    fn append_version(&mut self, saved: &SavedVersion) -> FileResult<(u64, usize)> {
        let (bytes, offset) = (serde_json::to_vec(saved)?, self.file.seek(SeekFrom::End(0))?);
        self.file.write_all(&bytes)?;
        Ok((offset, bytes.len()))
    }

    fn read_version(
        &mut self,
        source_id: &str,
        entry: &Entry,
    ) -> FileResult<(KnowledgeDocument, Option<Token>)> {
        let mut bytes = vec![0; entry.length];
        self.file.seek(SeekFrom::Start(entry.offset))?;
        self.file.read_exact(&mut bytes)?;
        let saved: SavedVersion = serde_json::from_slice(&bytes)?;
        let document = KnowledgeDocument::builder(source_id, saved.external_id)
            .title(saved.title)
            .body(saved.body)
            .revision(saved.revision)
            .provider_revision(saved.provider_revision)
            .updated_at(saved.updated_at)
            .source_url(saved.source_url)
            .metadata(Metadata::parse(&saved.metadata)?)
            .build()?;
        Ok((document.with_acl(saved.acl, saved.acl_origin), saved.token.map(Token)))
    }
}
