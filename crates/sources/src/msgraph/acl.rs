//! Maps the permissions of Graph, and the login names of SharePoint, to principals.

use jiff::Timestamp;
use serde_json::Value;
use truesync_core::Principal;

use crate::Grants;

pub(super) const OWNERS_KIND: &str = "group_owners";
pub(super) const SITE_GROUP_KIND: &str = "site_group";
/// "Everyone", by the id of a site.
pub(super) const EVERYONE_KIND: &str = "site_everyone";
/// "Everyone except external users", by the id of a tenant.
pub(super) const TENANT_MEMBERS_KIND: &str = "tenant_members";

/// A sharing link grants access only to the users that it names, since a user who searches does not have the link.
pub(super) fn build_grants(permissions: &[Value], site_id: &str) -> Grants {
    let mut grants = Vec::new();
    for permission in permissions {
        let grantee = permission.get("grantedToV2").or(permission.get("grantedTo"));
        let link_grantees = permission.get("grantedToIdentitiesV2").or(permission.get("grantedToIdentities"));
        // Graph writes "never" as the year 1.
        let expiry = permission["expirationDateTime"].as_str().and_then(|text| text.parse().ok());
        let expiry = expiry.filter(|expiry| *expiry > Timestamp::UNIX_EPOCH);
        for identity_set in
            grantee.into_iter().chain(link_grantees.and_then(Value::as_array).into_iter().flatten())
        {
            grants.extend(
                list_principals(identity_set, site_id).into_iter().map(|principal| (principal, expiry)),
            );
        }
    }
    Grants::restricted(grants)
}

fn list_principals(identity_set: &Value, site_id: &str) -> Vec<Principal> {
    let get_field =
        |key: &str, field: &str| identity_set[key][field].as_str().filter(|text| !text.is_empty());
    let login_name = get_field("siteUser", "loginName").unwrap_or_default();
    let mut principals = Vec::new();
    // A grant to the owners of a group has the id of the whole group. Only the login name tells them apart.
    let is_for_owners = login_name.starts_with("c:") && login_name.ends_with("_o");
    match (get_field("user", "id"), get_field("group", "id")) {
        (_, Some(id)) if !is_for_owners => principals.push(Principal::new("group", id)),
        // An address can pass to another user, so the id takes precedence.
        (Some(id), None) if !login_name.starts_with("c:") => principals.push(Principal::new("user", id)),
        _ => {}
    }
    if principals.is_empty() || login_name.starts_with("c:") {
        principals.extend(parse_login_name(login_name, site_id));
    }
    for (kind, id) in [
        ("site_user", get_field("siteUser", "id")),
        (SITE_GROUP_KIND, get_field("siteGroup", "id").or(get_field("sharePointGroup", "principalId"))),
    ] {
        if let Some(id) = id {
            principals.push(Principal::new(kind, format!("{site_id}/{id}")));
        }
    }
    principals.extend(get_field("sharePointGroup", "id").map(|id| Principal::new("sharepoint_group", id)));
    principals
}

/// Returns the principal of a SharePoint claim, or `None` for one that stands for no user of Entra.
pub(super) fn parse_login_name(login_name: &str, site_id: &str) -> Option<Principal> {
    let (issuer, value) = login_name.rsplit_once('|')?;
    Some(match issuer {
        "i:0#.f|membership" => {
            let name = value.trim_prefix("urn:spo:guest#").trim_prefix("urn%3aspo%3aguest#");
            Principal::new("user", Some(name).filter(|name| name.contains('@'))?.to_ascii_lowercase())
        }
        "c:0t.c|tenant" => Principal::new("group", value),
        "c:0o.c|federateddirectoryclaimprovider" => match value.strip_suffix("_o") {
            Some(group_id) => Principal::new(OWNERS_KIND, group_id),
            None => Principal::new("group", value),
        },
        "c:0-.f|rolemanager" => Principal::new(
            TENANT_MEMBERS_KIND,
            value.strip_prefix("spo-grid-all-users/")?.to_ascii_lowercase(),
        ),
        "c:0(.s" if value == "true" => Principal::new(EVERYONE_KIND, site_id),
        _ => return None,
    })
}
