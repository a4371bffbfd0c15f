//! The users and groups of Microsoft Entra, and the groups of its SharePoint sites.

use std::collections::HashSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use truesync_core::Principal;

use super::{
    acl::{EVERYONE_KIND, OWNERS_KIND, SITE_GROUP_KIND, TENANT_MEMBERS_KIND},
    api::{Address, Site, fetch_root, fetch_site},
    auth::MicrosoftSettings,
    config::PREFIX,
    list_reader::ListReader,
    site_groups::add_site_groups,
};
use crate::{
    RemoteSettings, SourceError,
    groups::{GroupContext, GroupListing},
    http::{HttpError, ResponseClass},
    parallel::run_in_parallel,
};

/// The members and guests of a tenant, by its id.
const TENANT_USERS_KIND: &str = "tenant_users";
const MAX_PAGE_SIZE: (&str, &str) = ("$top", "999");

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EntraSettings {
    /// The URLs of sites or the ids of drives. By default they are those of the config's `msgraph:` sources.
    sites: Option<Vec<String>>,
    /// Whether the groups of `sites` are read.
    site_groups: Option<bool>,
    /// The environment variable that holds an access token for SharePoint's own API.
    sharepoint_token_env: Option<String>,
    #[serde(flatten)]
    microsoft: MicrosoftSettings,
    #[serde(flatten)]
    remote: RemoteSettings,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct User {
    id: String,
    user_principal_name: Option<String>,
    mail: Option<String>,
    proxy_addresses: Option<Vec<String>>,
    user_type: Option<String>,
    account_enabled: Option<bool>,
}

/// A group, a member, an owner or the organization.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DirectoryObject {
    id: String,
    #[serde(rename = "@odata.type")]
    kind: Option<String>,
    group_types: Option<Vec<String>>,
}

impl EntraSettings {
    pub fn list_memberships(
        self,
        context: &GroupContext,
        scope: &str,
        source_locations: &[String],
    ) -> Result<GroupListing, SourceError> {
        let client = self.microsoft.build_graph_client(&self.remote, &context.cancellation)?;
        let graph = ListReader { client, context, scope };
        let mut listing = GroupListing::default();
        let unread_kinds =
            [TENANT_USERS_KIND, TENANT_MEMBERS_KIND, EVERYONE_KIND].map(|kind| format!("{kind}:"));
        let tenant_id = listing.accept_result(&unread_kinds, self.fetch_tenant_id(&graph))?.flatten();
        let fields = "id,userPrincipalName,mail,proxyAddresses,userType,accountEnabled";
        let users: Vec<User> = graph.list_entries(&["users"], &[("$select", fields), MAX_PAGE_SIZE])?;
        let mut disabled_ids = HashSet::new();
        for user in users {
            match user.account_enabled {
                Some(false) => disabled_ids.extend([user.id]),
                _ => add_user(&mut listing, &user, tenant_id.as_deref()),
            }
        }
        let mut listing = self.add_groups(listing, &graph, &disabled_ids)?;

        let default_sites = source_locations.iter().filter_map(|from| from.strip_prefix(PREFIX));
        for address in self.sites.clone().unwrap_or_else(|| default_sites.map(str::to_owned).collect()) {
            let unread_kinds = [SITE_GROUP_KIND, EVERYONE_KIND].map(|kind| format!("{kind}:"));
            let result = fetch_saved_site(&graph, &Address::parse(&address)?, &address);
            let Some(site) = listing.accept_result(&unread_kinds, result)?.flatten() else { continue };
            if let Some(tenant_id) = &tenant_id {
                listing.add_member(
                    &Principal::new(TENANT_USERS_KIND, tenant_id),
                    &Principal::new(EVERYONE_KIND, &site.id),
                );
            }
            if let (Some(url), None | Some(true)) = (&site.url, self.site_groups) {
                self.read_site_groups(&mut listing, &graph, &site.id, url)?;
            }
        }
        Ok(listing)
    }

    fn fetch_tenant_id(&self, graph: &ListReader) -> Result<Option<String>, HttpError> {
        let is_guid = |text: &String| {
            text.len() == 36 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        };
        if let Some(tenant_id) = self.microsoft.get_tenant().ok().filter(is_guid) {
            return Ok(Some(tenant_id.to_ascii_lowercase()));
        }
        let mut organizations: Vec<DirectoryObject> =
            graph.list_entries(&["organization"], &[("$select", "id")])?;
        Ok(organizations.pop().map(|organization| organization.id))
    }

    fn add_groups(
        &self,
        listing: GroupListing,
        graph: &ListReader,
        disabled_ids: &HashSet<String>,
    ) -> Result<GroupListing, SourceError> {
        let groups: Vec<DirectoryObject> =
            graph.list_entries(&["groups"], &[("$select", "id,groupTypes"), MAX_PAGE_SIZE])?;
        let mut jobs = Vec::new();
        for DirectoryObject { id, group_types, .. } in &groups {
            jobs.push((Principal::new("group", id), "transitiveMembers"));
            // SharePoint has a claim for the owners of a Microsoft 365 group only.
            if group_types.as_ref().is_none_or(|types| types.iter().any(|name| name == "Unified")) {
                jobs.push((Principal::new(OWNERS_KIND, id), "owners"));
            }
        }
        let listing = Mutex::new(listing);
        let concurrency = self.remote.get_concurrency(RemoteSettings::DEFAULT_CONCURRENCY);
        run_in_parallel(concurrency, jobs.into_iter().map(Ok), |(group, relation)| {
            let path = ["groups", &group.identifier, relation];
            let result = graph.list_entries::<DirectoryObject>(&path, &[("$select", "id"), MAX_PAGE_SIZE]);
            let listing = &mut *listing.lock();
            for member in listing.accept_result(&[group.to_string()], result)?.unwrap_or_default() {
                if member.kind.as_deref() == Some("#microsoft.graph.user")
                    && !disabled_ids.contains(&member.id)
                {
                    listing.add_member(&Principal::new("user", member.id), &group);
                }
            }
            Ok(())
        })?;
        Ok(listing.into_inner())
    }

    /// A site has its own origin and tokens, so only a rate limit there ends the run.
    fn read_site_groups(
        &self,
        listing: &mut GroupListing,
        graph: &ListReader,
        site_id: &str,
        url: &str,
    ) -> Result<(), SourceError> {
        // A token for Graph must not be sent to another origin.
        let graph_token_env =
            self.microsoft.token_env.as_deref().filter(|_| graph.client.resolve_link(url).is_ok());
        let token_env = self.sharepoint_token_env.as_deref().or(graph_token_env);
        let client = self.microsoft.build_client(&self.remote, url, token_env, &graph.context.cancellation);
        let result = client
            .and_then(|client| Ok(add_site_groups(listing, &ListReader { client, ..*graph }, site_id)?));
        let prefix = format!("{SITE_GROUP_KIND}:{site_id}/");
        let reason = match result {
            Ok(()) => {
                listing.read_prefixes.insert(prefix);
                return Ok(());
            }
            Err(error) if error.get_retry_after().is_some() || matches!(error, SourceError::Stopped) => {
                return Err(error);
            }
            Err(SourceError::Http(HttpError::Status { class: ResponseClass::Unauthorized, summary })) => {
                format!("{summary}; SharePoint accepts no client secret, so set `certificate_env`")
            }
            Err(error) => error.to_string(),
        };
        listing.unread_groups.insert(prefix, reason);
        Ok(())
    }
}

/// The site is kept as a list of one entry, so that a resumed read does not request it again.
fn fetch_saved_site(graph: &ListReader, address: &Address, key: &str) -> Result<Option<Site>, HttpError> {
    let mut sites = graph.context.collect_pages(&format!("{} {key}", graph.scope), |_| {
        let site = match address {
            Address::Drive(drive_id) => fetch_root(&graph.client, drive_id)?.1,
            Address::Site(url) => fetch_site(&graph.client, url)?.into_site(),
        };
        Ok((vec![site], None))
    })?;
    Ok(sites.pop())
}

fn add_user(listing: &mut GroupListing, user: &User, tenant_id: Option<&str>) {
    let principal = Principal::new("user", &user.id);
    let proxy_addresses = user.proxy_addresses.iter().flatten().filter_map(|address| address.split_once(':'));
    let aliases =
        proxy_addresses.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("smtp")).map(|(_, alias)| alias);
    for address in aliases.chain(user.mail.as_deref()).chain(user.user_principal_name.as_deref()) {
        listing.add_member(&Principal::new("user", address), &principal);
    }
    // SharePoint names a user by the principal name.
    if let Some(name) = &user.user_principal_name {
        listing.add_member(&principal, &Principal::new("user", name));
    }
    if let Some(tenant_id) = tenant_id {
        listing.add_member(&principal, &Principal::new(TENANT_USERS_KIND, tenant_id));
        if user.user_type.as_deref() == Some("Member") {
            listing.add_member(&principal, &Principal::new(TENANT_MEMBERS_KIND, tenant_id));
        }
    }
}
