//! A git remote. One commit is a snapshot and the cursor, and later runs compare trees.

mod cache;
mod command;
mod config;
mod remote;
mod source;
mod web_url;

pub(crate) use config::GitSettings;
