//! A folder or shared drive of Google Drive, in which a document's id is the file's, and the groups of Google Workspace.

mod acl;
mod api;
mod auth;
mod config;
mod connector;
mod groups;
mod markdown;
mod responses;

pub(crate) use config::DriveSettings;
pub(crate) use groups::WorkspaceSettings;
