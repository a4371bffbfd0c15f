//! Amazon S3, Google Cloud Storage, Azure Blob Storage and compatible object stores. A document's id is its key
//! below the prefix.

mod config;
mod connect;
mod connector;
mod content_encoding;
mod options;
mod transport;
mod webhook;

pub(crate) use config::BucketSettings;
