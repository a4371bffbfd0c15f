//! OneDrive, SharePoint and the groups of Microsoft Entra.

mod access;
mod files;
mod groups;
mod mock;
mod quota;
mod sites;
