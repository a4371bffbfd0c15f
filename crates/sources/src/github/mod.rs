//! A GitHub repository through its REST API: the files of one branch, and issues and pull requests.

mod api;
mod comments;
mod config;
mod connector;
mod files;
mod issues;
mod trees;
mod webhook;

pub(crate) use config::GitHubSettings;
