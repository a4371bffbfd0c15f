use std::{collections::BTreeMap, num::NonZero, path::PathBuf, time::Duration};

use serde::Deserialize;
use truesync_embed::EmbeddingsConfig;

/// The `[derive]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeriveConfig {
    /// The chunking settings. If only `embeddings` is set, the defaults apply.
    pub chunks: Option<ChunksConfig>,
    /// The embedding model.
    pub embeddings: Option<EmbeddingsConfig>,
    /// Commands to run for each document, by name.
    pub steps: BTreeMap<String, CommandConfig>,
    /// The working directory of those commands.
    #[serde(skip)]
    pub directory: PathBuf,
}

/// `[derive.chunks]`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChunksConfig {
    /// The maximum number of characters in a chunk; 1,200 by default.
    pub size: Option<NonZero<usize>>,
    /// The maximum number of characters that adjacent chunks share.
    pub overlap: usize,
}

/// `[derive.steps.NAME]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandConfig {
    /// A program that reads a document as JSON and prints its output.
    pub command: Vec<String>,
    /// The step's version. Changing it regenerates every output.
    pub version: String,
    /// The maximum number of concurrent processes; one per core by default.
    pub concurrency: Option<NonZero<u8>>,
    /// The timeout of each process; five minutes by default.
    #[serde(default, deserialize_with = "truesync_sources::duration::deserialize")]
    pub timeout: Option<Duration>,
}
