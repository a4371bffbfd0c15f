//! Models that run in this process.

mod directory;
mod embedder;
mod hub;
mod load_once;
mod onnx;
mod pooling;
mod source;
mod spec;
mod static_model;
mod tensors;
mod tokenizer;

pub(crate) use embedder::LocalEmbedder;
pub use hub::HubSettings;
