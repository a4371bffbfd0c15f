//! The groups of a SharePoint site. Graph does not list their members, so SharePoint's own API is used.

use serde::{Deserialize, Serialize};
use truesync_core::Principal;

use super::{
    acl::{SITE_GROUP_KIND, parse_login_name},
    list_reader::ListReader,
};
use crate::{groups::GroupListing, http::HttpError};

/// SharePoint makes a group for each sharing link. A permission names the link's users itself.
const INTERNAL_TITLE_PREFIXES: [&str; 2] = ["SharingLinks.", "Limited Access System Group"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SiteGroup {
    id: u64,
    #[serde(default)]
    title: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SiteUser {
    login_name: String,
}

/// The base URL of `reader` is that of the site.
pub(super) fn add_site_groups(
    listing: &mut GroupListing,
    reader: &ListReader,
    site_id: &str,
) -> Result<(), HttpError> {
    let groups: Vec<SiteGroup> =
        reader.list_entries(&["_api", "web", "sitegroups"], &[("$select", "Id,Title")])?;
    for SiteGroup { id, title } in groups {
        if INTERNAL_TITLE_PREFIXES.iter().any(|prefix| title.starts_with(prefix)) {
            continue;
        }
        let group = Principal::new(SITE_GROUP_KIND, format!("{site_id}/{id}"));
        let path = ["_api", "web", "sitegroups", &format!("getbyid({id})"), "users"];
        let result = reader.list_entries::<SiteUser>(&path, &[("$select", "LoginName")]);
        for user in listing.accept_result(&[group.to_string()], result)?.unwrap_or_default() {
            if let Some(member) = parse_login_name(&user.login_name, site_id) {
                listing.add_member(&member, &group);
            }
        }
    }
    Ok(())
}
