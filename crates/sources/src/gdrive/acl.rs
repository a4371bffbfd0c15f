//! Maps Drive's permissions to an ACL.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truesync_core::{DocumentAcl, Principal};

use crate::Grants;

pub(super) const PERMISSION_FIELDS: &str = "permissions(type,emailAddress,domain,allowFileDiscovery,\
    expirationTime,deleted,view,permissionDetails(permissionType))";
/// The kind of the principal that stands for those members of a group who are in the organization.
pub(super) const INTERNAL_GROUP_KIND: &str = "internal_group";

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Permission {
    #[serde(rename = "type")]
    kind: String,
    email_address: Option<String>,
    domain: Option<String>,
    allow_file_discovery: bool,
    expiration_time: Option<Timestamp>,
    deleted: bool,
    view: Option<String>,
    permission_details: Vec<PermissionDetail>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PermissionDetail {
    permission_type: String,
}

/// The settings of a shared drive that block some of the permissions of its files, which Drive may still list.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Restrictions {
    pub is_members_only: bool,
    /// If set, only users of these domains have access.
    pub allowed_domains: Option<BTreeSet<String>>,
}

/// Returns the domain of an email address. A domain is returned as it is.
pub(super) fn get_domain(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or(address)
}

/// A sharing link grants no access, since a user who searches does not have the link.
pub(super) fn build_grants(permissions: &[Permission], restrictions: &Restrictions) -> Grants {
    let mut grants = Vec::new();
    for permission in permissions {
        let is_member = permission.permission_details.iter().any(|detail| detail.permission_type == "member");
        if permission.deleted || permission.view.is_some() || (restrictions.is_members_only && !is_member) {
            continue;
        }
        let identifier = match permission.kind.as_str() {
            "anyone" if permission.allow_file_discovery && restrictions.allowed_domains.is_none() => {
                return DocumentAcl::public().into();
            }
            "domain" if permission.allow_file_discovery => &permission.domain,
            "user" | "group" => &permission.email_address,
            _ => &None,
        };
        let Some(identifier) = identifier.as_deref().map(str::to_lowercase) else { continue };
        let kind = match &restrictions.allowed_domains {
            None => permission.kind.as_str(),
            // A group of any domain may have members on both sides.
            Some(_) if permission.kind == "group" => INTERNAL_GROUP_KIND,
            Some(domains) if domains.contains(get_domain(&identifier)) => permission.kind.as_str(),
            Some(_) => continue,
        };
        grants.push((Principal::new(kind, identifier), permission.expiration_time));
    }
    Grants::restricted(grants)
}
