//! The requests of the Drive API, and what the account may see of the root's drive.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::{
    acl::{PERMISSION_FIELDS, Permission, Restrictions, get_domain},
    responses::{DriveFile, DriveRestrictions, ListResponse, SharedDrive},
};
use crate::{
    SourceError,
    http::{HttpClient, HttpError, HttpRequest, HttpResponse, ResponseClass, collect_pages},
};

/// Query parameters. Those with no value are left out.
type Query<'a> = [(&'a str, Option<&'a str>)];

#[derive(Clone)]
pub(super) struct Root {
    pub folder: DriveFile,
    pub restrictions: Restrictions,
    /// Whether the folder is in a shared drive of which the account is no member.
    pub is_non_member: bool,
}

pub(super) struct DriveApi {
    client: HttpClient,
    /// As configured. It may be an alias, such as `root`.
    pub root_id: String,
    domains: BTreeSet<String>,
    root: Mutex<Option<Root>>,
}

fn is_membership_required(response: &HttpResponse) -> bool {
    response.status == 403 && response.body_contains("teamdrivemembershiprequired")
}

impl DriveApi {
    pub fn new(client: HttpClient, root_id: &str, domains: Vec<String>) -> Self {
        let domains = domains.iter().map(|domain| domain.to_lowercase()).collect();
        Self { client, root_id: root_id.to_owned(), domains, root: Mutex::default() }
    }

    pub fn send_get(&self, path: &[&str], query: &Query) -> Result<HttpResponse, HttpError> {
        let given: Vec<_> = query.iter().filter_map(|(name, value)| Some((*name, (*value)?))).collect();
        self.client.send(HttpRequest::get(self.client.build_url(path, &given)))
    }

    /// Sends a request that finds the files of shared drives only if it asks for them.
    pub fn send_file_request(&self, path: &[&str], query: &Query) -> Result<HttpResponse, HttpError> {
        self.send_get(path, &[query, &[("supportsAllDrives", Some("true"))]].concat())
    }

    /// Sends a request about the root's drive as a whole. `None` means that the account is no member of it.
    pub fn send_drive_request(
        &self,
        path: &[&str],
        query: &Query,
    ) -> Result<Option<HttpResponse>, SourceError> {
        let root = self.get_root()?;
        if root.is_non_member {
            return Ok(None);
        }
        let drive_id = [("driveId", root.folder.drive_id.as_deref())];
        let response = self.send_file_request(path, &[query, &drive_id].concat())?;
        if is_membership_required(&response) {
            *self.root.lock() = Some(Root { is_non_member: true, ..root });
            return Ok(None);
        }
        Ok(Some(response))
    }

    pub fn get_file(&self, id: &str) -> Result<DriveFile, HttpError> {
        self.send_file_request(&["files", id], &[("fields", Some(&DriveFile::format_fields()))])?.parse_json()
    }

    pub fn list_permissions(&self, id: &str) -> Result<Vec<Permission>, HttpError> {
        let fields = format!("nextPageToken,{PERMISSION_FIELDS}");
        collect_pages(|page_token| {
            let query = [("fields", Some(&*fields)), ("pageSize", Some("100")), ("pageToken", page_token)];
            let page: ListResponse<Permission> =
                self.send_file_request(&["files", id, "permissions"], &query)?.parse_json()?;
            Ok((page.entries, page.next_page_token))
        })
    }

    pub fn fetch_root_folder(&self) -> Result<DriveFile, SourceError> {
        let folder = self.get_file(&self.root_id)?;
        let problem = if !folder.is_folder() || folder.trashed {
            "is in the bin, or is not a folder; restore it or name another"
        } else if folder.hides_children() {
            "has limited access, and the account may not list it; add the account to it"
        } else {
            return Ok(folder);
        };
        Err(SourceError::BrokeOff(format!("{} {problem}", self.root_id)))
    }

    pub fn refresh_root(&self) -> Result<Root, SourceError> {
        let mut root = Root {
            folder: self.fetch_root_folder()?,
            restrictions: Restrictions::default(),
            is_non_member: false,
        };
        if let Some(drive_id) = &root.folder.drive_id {
            let response = self.send_get(&["drives", drive_id], &[("fields", Some("restrictions"))])?;
            root.is_non_member = response.status == 404 || is_membership_required(&response);
            root.restrictions = if root.is_non_member {
                // A non-member has access, so the drive is not for members only. The other setting is hidden from it, and
                // is known to be off only if the account is outside every organization.
                Restrictions { is_members_only: false, allowed_domains: self.fetch_domains()? }
            } else {
                self.resolve_restrictions(response.parse_json::<SharedDrive>()?.restrictions)?
            };
        }
        Ok(self.root.lock().insert(root).clone())
    }

    pub fn get_root(&self) -> Result<Root, SourceError> {
        let cached_root = self.root.lock().clone();
        cached_root.map_or_else(|| self.refresh_root(), Ok)
    }

    fn resolve_restrictions(&self, restrictions: DriveRestrictions) -> Result<Restrictions, SourceError> {
        let mut allowed_domains = None;
        if restrictions.domain_users_only {
            let message =
                "the drive is restricted to its organization, whose domain is unknown; set `domains`";
            allowed_domains =
                Some(self.fetch_domains()?.ok_or(SourceError::Configuration(message.to_owned()))?);
        }
        Ok(Restrictions { is_members_only: restrictions.drive_members_only, allowed_domains })
    }

    /// An account that can read a drive which is restricted to an organization is in that organization.
    fn fetch_domains(&self) -> Result<Option<BTreeSet<String>>, SourceError> {
        if !self.domains.is_empty() {
            return Ok(Some(self.domains.clone()));
        }
        let response = self.send_get(&["about"], &[("fields", Some("user(emailAddress)"))])?;
        if matches!(response.class, ResponseClass::NotFound | ResponseClass::Rejected) {
            return Ok(None);
        }
        let about: serde_json::Value = response.parse_json()?;
        let domain = about["user"]["emailAddress"].as_str().map(|address| get_domain(address).to_lowercase());
        Ok(domain.filter(|domain| !domain.ends_with(".gserviceaccount.com")).map(|domain| [domain].into()))
    }
}
