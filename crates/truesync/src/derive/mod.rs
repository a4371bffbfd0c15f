//! Data derived from the documents: chunks, embeddings and the outputs of custom steps.
//!
//! Each step reads the change feed from its own cursor, gets the stale documents from the dependency planner, and
//! commits output and receipt in one transaction, separate from the source's transactions.

mod catch_up;
mod chunker;
mod config;
mod document_steps;
mod embeddings;
mod estimate;
mod fingerprint;
mod operations;
mod pipeline;
mod report;
mod run;
mod step;
mod step_reader;
mod stored_settings;

pub use chunker::Chunker;
pub use config::{ChunksConfig, CommandConfig, DeriveConfig};
pub use estimate::Estimate;
pub(crate) use fingerprint::compute_fingerprint;
pub use pipeline::Pipeline;
pub use report::DeriveReport;
pub use step::{Step, StepError, StepInput};
pub(crate) use stored_settings::open_model;
pub use truesync_embed::{EmbedError, Embedder, EmbeddingsConfig, TokenLimit};
