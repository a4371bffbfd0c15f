//! The reads of a search. A store neither ranks nor filters: it returns postings, vectors and documents' attributes.

use std::fmt::Write;

use truesync_core::DocumentAcl;

use crate::{Result, Token, rows::decode_acl};

/// A higher frequency is stored as this value. BM25 gives it nearly the same score.
pub const MAX_TERM_FREQUENCY: u32 = 15;
/// A greater length is stored as this value.
pub const MAX_CHUNK_LENGTH: u32 = 4095;

/// The entries of one chunk in the keyword index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChunkTerms {
    /// Line N, from 1, has the terms of frequency N, each followed by a space.
    pub(crate) text: String,
    pub(crate) length: u32,
}

impl ChunkTerms {
    /// `terms` are distinct, and contain no ASCII other than lower-case letters and digits. `length` is the chunk's
    /// length in words.
    pub fn new<'a>(terms: impl IntoIterator<Item = (&'a str, u32)>, length: u32) -> Self {
        let mut lines: Vec<String> = Vec::new();
        for (term, frequency) in terms {
            let line_count = frequency.clamp(1, MAX_TERM_FREQUENCY) as usize;
            if lines.len() < line_count {
                lines.resize(line_count, String::new());
            }
            let _ = write!(lines[line_count - 1], "{term} ");
        }
        Self { text: lines.join("\n"), length: length.min(MAX_CHUNK_LENGTH) }
    }

    /// Returns each frequency that occurs, in ascending order, with its terms separated by spaces.
    pub fn list_groups(&self) -> impl Iterator<Item = (u32, &str)> {
        (1..).zip(self.text.split('\n')).filter(|(_, terms)| !terms.is_empty())
    }

    /// Returns the chunk's length in words.
    pub fn get_length(&self) -> u32 {
        self.length
    }
}

/// The occurrence of a term in a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Posting {
    /// Identifies the chunk, for as long as [`IndexState::revision`] is unchanged.
    pub chunk_id: u64,
    /// How often the term occurs in the chunk.
    pub frequency: u32,
    /// The chunk's length in words.
    pub chunk_length: u32,
}

/// The totals and the revision of the search index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndexState {
    /// The number of chunks in the keyword index.
    pub chunk_count: u64,
    /// The sum of their lengths.
    pub total_length: u64,
    /// Changes with any document, chunk or vector.
    pub revision: String,
    /// The id of the active model.
    pub model_id: Option<i64>,
}

/// What a ranking refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Candidate {
    /// The chunk of a [`Posting`].
    Chunk(u64),
    /// Every chunk whose vector has this digest.
    Vector(Token),
}

/// The primary key of a chunk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct ChunkKey {
    pub source_id: String,
    pub external_id: String,
    /// Negative for a [staged](crate::derived::StepOutput::StagedChunks) chunk: see [`flip_position`].
    pub position: i64,
}

/// Converts the position of a staged chunk to its stored value, which is negative, and back.
pub fn flip_position(position: i64) -> i64 {
    !position
}

/// A chunk, with the attributes of its document that a search filters on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChunkAttributes {
    /// The index of the [`Candidate`] that refers to the chunk.
    pub candidate_index: usize,
    /// The chunk.
    pub key: ChunkKey,
    /// JSON text.
    pub acl: String,
    /// RFC 3339, in UTC.
    pub updated_at: Option<String>,
    /// JSON text, if it was requested.
    pub metadata: Option<String>,
}

impl ChunkAttributes {
    /// Parses `acl`. Returns [`DocumentAcl::nobody`] if it is malformed.
    pub fn parse_acl(&self) -> DocumentAcl {
        decode_acl(&self.acl)
    }
}

/// A chunk, with what decides who may read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScannedChunk<'a> {
    /// The id in its postings; `None` for a chunk of format 1, which has none.
    pub chunk_id: Option<u64>,
    /// The key of its vector.
    pub digest: Token,
    /// The source of its document.
    pub source_id: &'a str,
    /// The ACL of its document, as JSON text.
    pub acl: &'a str,
}

impl ScannedChunk<'_> {
    /// Parses `acl`. Returns [`DocumentAcl::nobody`] if it is malformed.
    pub fn parse_acl(&self) -> DocumentAcl {
        decode_acl(self.acl)
    }
}

/// The text of a chunk, with what a citation needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are columns of `chunks`")]
pub struct Passage {
    pub title: String,
    pub source_url: Option<String>,
    pub headings: Vec<String>,
    pub page: Option<u32>,
    pub text: String,
}

/// One consistent view of a database. "Vectors" are those of the active model.
pub trait SearchSnapshot {
    /// Returns the totals and the revision.
    fn get_index_state(&mut self) -> Result<IndexState>;

    /// Returns the postings of each of `terms`, in the same order.
    fn list_postings(&mut self, terms: &[String]) -> Result<Vec<Vec<Posting>>>;

    /// Calls `visit` with every vector, in bounded memory.
    fn scan_vectors(&mut self, visit: &mut dyn FnMut(Token, &[f32])) -> Result<()>;

    /// Calls `visit` with every chunk that is not staged, in the order of their keys and in bounded memory.
    fn scan_chunks(&mut self, visit: &mut dyn FnMut(ScannedChunk)) -> Result<()>;

    /// Returns cosine similarities to `query`, or `None` if the database cannot compute them. If `may_use_index`, only
    /// the nearest vectors need be returned, and they may be approximate. Otherwise every vector is returned.
    fn score_vectors(&mut self, _query: &[f32], _may_use_index: bool) -> Result<Option<Vec<(Token, f32)>>> {
        Ok(None)
    }

    /// Returns the chunks that `candidates` refer to, in any order. Staged chunks are left out, except that they
    /// answer for a document whose current chunks are from format 1, and therefore not in the keyword index.
    fn list_chunk_attributes(
        &mut self,
        candidates: &[Candidate],
        includes_metadata: bool,
    ) -> Result<Vec<ChunkAttributes>>;

    /// Returns the passage of each of `keys`, in the same order.
    fn get_passages(&mut self, keys: &[&ChunkKey]) -> Result<Vec<Option<Passage>>>;
}
