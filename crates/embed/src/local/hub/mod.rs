//! Downloads models from the Hugging Face hub into the cache that `huggingface_hub` uses.

mod cache;
mod client;
mod manifest;
mod model;
mod settings;

pub(super) use model::HubModel;
pub use settings::HubSettings;
pub(super) use settings::get_cache_home;
