//! Computes the vectors of texts.
//!
//! [`EmbeddingsConfig::open`] returns a built-in [`Embedder`]. Callers use any embedder through [`BatchEmbedder`]
//! and [`compute_query_vector`], which validate its results. In-process models need the feature `in-process`.

mod config;
mod embedder;
mod error;
mod factory;
#[cfg(feature = "in-process")]
mod local;
mod server;
mod validation;

pub use config::EmbeddingsConfig;
pub use embedder::{Embedder, TokenLimit};
pub use error::EmbedError;
#[cfg(feature = "in-process")]
pub use local::HubSettings;
pub use truesync_http::CancellationToken;
pub use validation::{BatchEmbedder, EmbeddingResult, compute_query_vector};
