//! The contents of `truesync.toml`.

mod file;
mod groups;
mod serve;
mod source;

pub use file::Config;
pub use groups::GroupConfig;
pub use serve::{ServeConfig, WebhookConfig};
pub use source::SourceConfig;
