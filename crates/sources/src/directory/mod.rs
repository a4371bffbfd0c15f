//! A directory tree of files.

mod config;
mod entries;
mod ignore_rules;
mod paths;
mod permissions;
mod read;
mod scope;
mod single_file;
mod source;
mod walk;

pub use config::DirectorySettings;
pub use scope::DirectorySource;
pub(crate) use single_file::SingleFileSettings;
