//! A OneDrive, a document library or a site of SharePoint, and the groups of Microsoft Entra, through Microsoft Graph.
//! A document's id is the item's. In a site, the id of its library and a slash come first.

mod acl;
mod api;
mod auth;
mod config;
mod connector;
mod delta;
mod groups;
mod list_reader;
mod site_groups;

pub(crate) use config::GraphSettings;
pub(crate) use groups::EntraSettings;
