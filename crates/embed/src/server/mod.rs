//! A client of an OpenAI-compatible embeddings endpoint.

mod authentication;
mod compatible;
mod embedder;
mod endpoint;
mod native;
mod responses;

pub(crate) use embedder::ServerEmbedder;
