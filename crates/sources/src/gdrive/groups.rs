//! The users and groups of Google Workspace, from the Directory API.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use truesync_core::Principal;

use super::{
    acl::{INTERNAL_GROUP_KIND, get_domain},
    auth::GoogleSettings,
};
use crate::{
    RemoteSettings, SourceError,
    groups::{GroupContext, GroupListing},
    http::{HttpClient, HttpError, HttpRequest},
    parallel::run_in_parallel,
};

const DEFAULT_BASE_URL: &str = "https://admin.googleapis.com/admin/directory/v1";
const SCOPES: &str = "https://www.googleapis.com/auth/admin.directory.group.readonly \
    https://www.googleapis.com/auth/admin.directory.user.readonly";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WorkspaceSettings {
    /// The id of the organization. By default it is that of `subject`.
    customer: Option<String>,
    #[serde(flatten)]
    google: GoogleSettings,
    #[serde(flatten)]
    remote: RemoteSettings,
}

/// A user or a group.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Account {
    #[serde(alias = "primaryEmail")]
    email: String,
    #[serde(default)]
    aliases: Vec<String>,
    #[serde(default)]
    non_editable_aliases: Vec<String>,
    #[serde(default)]
    suspended: bool,
    #[serde(default)]
    archived: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Member {
    #[serde(rename = "type")]
    kind: String,
    email: Option<String>,
    status: String,
}

/// An empty list has no array, so `kind` tells a page from any other JSON object.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListResponse<T> {
    kind: Option<String>,
    #[serde(alias = "users", alias = "groups", alias = "members")]
    entries: Option<Vec<T>>,
    next_page_token: Option<String>,
}

struct Directory<'a> {
    client: HttpClient,
    context: &'a GroupContext,
    scope: &'a str,
}

impl Directory<'_> {
    fn list_entries<T: Serialize + DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, HttpError> {
        self.context.collect_pages(&format!("{} {path:?}", self.scope), |page_token| {
            let query = [query, page_token.map(|token| ("pageToken", token)).as_slice()].concat();
            let response = self.client.send(HttpRequest::get(self.client.build_url(path, &query)))?;
            let page: ListResponse<T> = response.parse_json()?;
            if page.kind.is_none() && page.entries.is_none() {
                return Err(response.reject("it is not a list"));
            }
            Ok((page.entries.unwrap_or_default(), page.next_page_token.filter(|token| !token.is_empty())))
        })
    }
}

/// The addresses of the organization's users, aliases included, in lowercase.
#[derive(Default)]
struct Users {
    active: Vec<Principal>,
    /// Whether the user of each address may sign in.
    is_active: HashMap<String, bool>,
}

impl Account {
    fn iter_addresses(&self) -> impl Iterator<Item = &String> {
        [&self.email].into_iter().chain(&self.aliases).chain(&self.non_editable_aliases)
    }
}

impl WorkspaceSettings {
    pub fn list_memberships(self, context: &GroupContext, scope: &str) -> Result<GroupListing, SourceError> {
        let client =
            self.google.build_client(&self.remote, DEFAULT_BASE_URL, SCOPES, &context.cancellation)?;
        let directory = Directory { client, context, scope };
        let customer = ("customer", self.customer.as_deref().unwrap_or("my_customer"));
        let fields = "kind,nextPageToken,users(primaryEmail,aliases,nonEditableAliases,suspended,archived)";
        let accounts =
            directory.list_entries(&["users"], &[customer, ("maxResults", "500"), ("fields", fields)])?;
        let mut listing = GroupListing::default();
        let users = add_users(&mut listing, accounts);

        let fields = "kind,nextPageToken,groups(email,aliases,nonEditableAliases)";
        let groups: Vec<Account> =
            directory.list_entries(&["groups"], &[customer, ("maxResults", "200"), ("fields", fields)])?;
        let listing = Mutex::new(listing);
        let concurrency = self.remote.get_concurrency(RemoteSettings::DEFAULT_CONCURRENCY);
        run_in_parallel(concurrency, groups.iter().map(Ok), |group| {
            let query = [
                ("includeDerivedMembership", "true"),
                ("maxResults", "200"),
                ("fields", "kind,nextPageToken,members(type,email,status)"),
            ];
            let result = directory.list_entries(&["groups", &group.email, "members"], &query);
            let names = ["group", INTERNAL_GROUP_KIND]
                .map(|kind| format!("{kind}:{}", group.email.to_ascii_lowercase()));
            let listing = &mut *listing.lock();
            add_group_aliases(listing, group);
            if let Some(members) = listing.accept_result(&names, result)? {
                add_members(listing, &group.email, members, &users);
            }
            Ok(())
        })?;
        Ok(listing.into_inner())
    }
}

fn add_users(listing: &mut GroupListing, accounts: Vec<Account>) -> Users {
    let mut users = Users::default();
    for account in accounts {
        let is_active = !account.suspended && !account.archived;
        users
            .is_active
            .extend(account.iter_addresses().map(|address| (address.to_ascii_lowercase(), is_active)));
        if is_active {
            // A caller or an ACL may name any of the addresses.
            let user = Principal::new("user", &account.email);
            for alias in account.iter_addresses().map(|address| Principal::new("user", address)) {
                listing.add_member(&alias, &user);
                listing.add_member(&user, &alias);
            }
            listing.add_member(&user, &Principal::new("domain", get_domain(&account.email)));
            users.active.push(user);
        }
    }
    users
}

fn add_group_aliases(listing: &mut GroupListing, group: &Account) {
    for alias in group.iter_addresses() {
        listing.add_member(&Principal::new("group", &group.email), &Principal::new("group", alias));
    }
}

fn add_members(listing: &mut GroupListing, address: &str, members: Vec<Member>, users: &Users) {
    let (group, internal_group) =
        (Principal::new("group", address), Principal::new(INTERNAL_GROUP_KIND, address));
    let (mut internal_members, mut has_external_members) = (HashSet::new(), false);
    for Member { kind, email, status } in members {
        let is_active = email.as_ref().and_then(|email| users.is_active.get(&email.to_ascii_lowercase()));
        match (kind.as_str(), email, is_active) {
            // The whole organization, which has no address.
            ("CUSTOMER", ..) => internal_members.extend(users.active.iter().cloned()),
            (_, _, Some(false)) => {}
            _ if matches!(status.as_str(), "SUSPENDED" | "ARCHIVED") => {}
            ("USER", Some(email), Some(true)) => internal_members.extend([Principal::new("user", email)]),
            // The members of a nested group are listed too, unless it belongs to another organization.
            ("USER" | "EXTERNAL" | "GROUP", Some(email), _) => {
                listing.add_member(
                    &Principal::new(if kind == "GROUP" { "group" } else { "user" }, email),
                    &group,
                );
                has_external_members = true;
            }
            _ => {}
        }
    }
    for member in &internal_members {
        listing.add_member(member, &group);
        if has_external_members {
            listing.add_member(member, &internal_group);
        }
    }
    if !has_external_members {
        listing.add_member(&group, &internal_group);
    }
}
