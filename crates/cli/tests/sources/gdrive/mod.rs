//! Google Drive and the groups of Google Workspace.

mod access;
mod files;
mod groups;
mod mock;
