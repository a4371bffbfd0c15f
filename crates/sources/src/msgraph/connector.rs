use std::collections::{BTreeMap, HashMap, VecDeque};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use truesync_core::DocumentAcl;

use super::{
    acl::build_grants,
    api::{Address, Site, fetch_page, fetch_root, fetch_site, get_json, split_site_url},
    delta::{DeltaPage, DriveItem, FeedPosition, fetch_delta_page},
};
use crate::{
    Description, Grants, Item, Problem, Shape, SourceError,
    driver::{
        Connector, Container, Document, Entry, Layout, NextPage, Page, PageRequest, ReadContext, Sharing,
        format_cursor, parse_cursor,
    },
    file_rules::FileRules,
    files::File,
    http::{HttpClient, HttpError, HttpRequest, ResponseClass, Url, collect_pages, is_path_segment},
};

/// One drive, or all the libraries of a site.
pub(super) struct GraphDrives {
    client: HttpClient,
    address: Address,
    rules: FileRules,
    /// The site of each drive that this run has used.
    sites: Mutex<HashMap<String, Site>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// By the id of the drive.
    libraries: BTreeMap<String, FeedPosition>,
}

/// The progress of a listing, which reads one library after the other.
#[derive(Default, Serialize, Deserialize)]
struct PageToken {
    remaining_drive_ids: VecDeque<String>,
    /// The position in the first remaining library, once a page of it is read.
    position: Option<FeedPosition>,
    finished: Cursor,
}

#[derive(Deserialize)]
struct Drive {
    id: String,
}

impl GraphDrives {
    pub fn new(client: HttpClient, address: Address, rules: FileRules) -> Self {
        Self { client, address, rules, sites: Mutex::default() }
    }

    fn get_id_prefix(&self, drive_id: &str) -> String {
        if let Address::Site(_) = self.address { format!("{drive_id}/") } else { String::new() }
    }

    /// Returns the ids of the drive and the item, unless `id` cannot be that of a document or folder.
    fn split_id<'i>(&'i self, id: &'i str) -> Option<(&'i str, &'i str)> {
        let (drive_id, item_id) = match &self.address {
            Address::Drive(drive_id) => (drive_id.as_str(), id),
            Address::Site(_) => id.split_once('/')?,
        };
        (is_path_segment(drive_id) && is_path_segment(item_id)).then_some((drive_id, item_id))
    }

    fn build_item_url(&self, id: &str, path: &[&str]) -> Result<Url, HttpError> {
        let Some((drive_id, item_id)) = self.split_id(id) else {
            let origin = self.client.build_url(&[], &[]).origin().ascii_serialization();
            return Err(HttpError::InvalidResponse { origin, cause: "an item has an invalid id".to_owned() });
        };
        Ok(self.client.build_url(&[&["drives", drive_id, "items", item_id], path].concat(), &[]))
    }

    fn list_drive_ids(&self) -> Result<VecDeque<String>, SourceError> {
        let site_url = match &self.address {
            Address::Drive(drive_id) => return Ok([drive_id.clone()].into()),
            Address::Site(url) => url,
        };
        let site = fetch_site(&self.client, site_url).map_err(|error| match error.get_class() {
            Some(ResponseClass::NotFound) => SourceError::BrokeOff(format!(
                "{error}; the URL must be that of a site, such as https://example.sharepoint.com/sites/NAME"
            )),
            _ => error.into(),
        })?;
        let url = self.client.build_url(&["sites", &site.id, "drives"], &[("$select", "id")]);
        let drives: Vec<Drive> = collect_pages(|link| fetch_page(&self.client, &url, link))?;
        let site = site.into_site();
        *self.sites.lock() = drives.iter().map(|drive| (drive.id.clone(), site.clone())).collect();
        Ok(drives.into_iter().map(|drive| drive.id).collect())
    }

    /// Returns `None` if the drive is not in scope.
    fn get_site(&self, drive_id: &str) -> Result<Option<Site>, SourceError> {
        if self.sites.lock().is_empty() {
            self.probe_root()?;
        }
        Ok(self.sites.lock().get(drive_id).cloned())
    }

    /// Returns the id of the root folder of a drive.
    fn fetch_root_id(&self, drive_id: &str) -> Result<String, HttpError> {
        let (root_id, site) = fetch_root(&self.client, drive_id)?;
        if let Address::Drive(_) = self.address {
            self.sites.lock().insert(drive_id.to_owned(), site);
        }
        Ok(root_id)
    }

    fn fetch_grants(&self, id: &str) -> Result<Grants, SourceError> {
        let url = self.build_item_url(id, &["permissions"])?;
        let drive_id = self.split_id(id).map_or("", |(drive_id, _)| drive_id);
        let Some(site) = self.get_site(drive_id)? else { return Ok(DocumentAcl::nobody().into()) };
        let permissions: Vec<Value> = collect_pages(|link| fetch_page(&self.client, &url, link))?;
        Ok(build_grants(&permissions, &site.id))
    }

    fn build_root_removal(&self, drive_id: &str, position: &FeedPosition) -> Entry<DriveItem> {
        Entry::Removed(self.get_id_prefix(drive_id) + &position.root_id)
    }

    /// Reads the next page of the first remaining library of `token`, and advances `token`.
    fn read_library_page(
        &self,
        token: &mut PageToken,
        cursor: &Cursor,
    ) -> Result<Vec<Entry<DriveItem>>, SourceError> {
        let Some(drive_id) = token.remaining_drive_ids.front().cloned() else { return Ok(Vec::new()) };
        let (id_prefix, mut entries) = (self.get_id_prefix(&drive_id), Vec::new());
        let position = match (token.position.take(), cursor.libraries.get(&drive_id)) {
            (Some(position), _) => position,
            (None, Some(position)) => {
                // What the root inherits from its site can change with no entry in the feed.
                let id = id_prefix.clone() + &position.root_id;
                entries.push(Entry::Container(Container {
                    id,
                    parent_id: None,
                    sharing: Sharing::Unknown,
                    version: None,
                }));
                position.clone()
            }
            (None, None) => FeedPosition {
                link: None,
                root_id: self.fetch_root_id(&drive_id)?,
                marks_own_permissions: false,
            },
        };
        let DeltaPage { items, position, is_last } = fetch_delta_page(&self.client, &drive_id, position)?;
        entries.extend(
            items.into_iter().map(|item| item.into_entry(&id_prefix, position.marks_own_permissions)),
        );
        if is_last {
            token.remaining_drive_ids.pop_front();
            token.finished.libraries.insert(drive_id, position);
        } else {
            token.position = Some(position);
        }
        Ok(entries)
    }

    /// Skips the first remaining library of a site, if `error` concerns it alone. Its stored files are then looked up
    /// by id, and the next run lists it from the start.
    fn skip_library(
        &self,
        token: &mut PageToken,
        cursor: &Cursor,
        error: SourceError,
    ) -> Result<Vec<Entry<DriveItem>>, SourceError> {
        let is_denied = matches!(&error, SourceError::Http(error)
            if matches!(error.get_class(), Some(ResponseClass::Forbidden | ResponseClass::NotFound)));
        let (true, Address::Site(_), Some(drive_id)) =
            (is_denied, &self.address, token.remaining_drive_ids.pop_front())
        else {
            return Err(error);
        };
        self.probe_root()?;
        let problem = Problem::new(format!("library {drive_id}"), error.to_string());
        let removal =
            cursor.libraries.get(&drive_id).map(|position| self.build_root_removal(&drive_id, position));
        Ok(removal.into_iter().chain([Entry::Item(Item::UnlistedContainer(problem))]).collect())
    }
}

impl Connector for GraphDrives {
    type Record = DriveItem;

    const LAYOUT: Layout = Layout::Enumerated;

    fn describe(&self) -> Description {
        let description = Description::new("msgraph", Shape::Listing);
        let description = match &self.address {
            Address::Drive(drive_id) => description.scoped_by("drive", &**drive_id),
            Address::Site(url) => {
                let (host, path) = split_site_url(url);
                description.scoped_by("site", format!("{host}/{}", path.to_lowercase()))
            }
        };
        Description { has_cursor: true, ..self.rules.describe(description) }
    }

    fn probe_root(&self) -> Result<(), SourceError> {
        match &self.address {
            Address::Drive(drive_id) => Ok(self.fetch_root_id(drive_id).map(drop)?),
            Address::Site(_) => self.list_drive_ids().map(drop),
        }
    }

    fn list_page(&self, request: PageRequest, _: ReadContext) -> Result<Page<DriveItem>, SourceError> {
        let cursor = request.cursor.map(parse_cursor::<Cursor>).transpose()?.unwrap_or_default();
        let mut entries = Vec::new();
        let mut token = match request.page_token {
            Some(text) => parse_cursor(text)?,
            None => {
                let remaining_drive_ids = self.list_drive_ids()?;
                let removed = cursor.libraries.iter().filter(|(id, _)| !remaining_drive_ids.contains(id));
                entries.extend(removed.map(|(id, position)| self.build_root_removal(id, position)));
                PageToken { remaining_drive_ids, ..PageToken::default() }
            }
        };
        let page = self.read_library_page(&mut token, &cursor);
        entries.extend(page.or_else(|error| self.skip_library(&mut token, &cursor, error))?);
        let next = match token.remaining_drive_ids.is_empty() {
            true => NextPage::End(Some(format_cursor(&token.finished))),
            false => NextPage::Token(format_cursor(&token)),
        };
        Ok(Page { entries, next })
    }

    fn get_document(&self, id: &str) -> Result<Option<Document<DriveItem>>, SourceError> {
        let Some((drive_id, _)) = self.split_id(id) else { return Ok(None) };
        // The id may come from a webhook, and name a drive of another site.
        if self.get_site(drive_id)?.is_none() {
            return Ok(None);
        }
        let item: DriveItem = get_json(&self.client, self.build_item_url(id, &[])?)?;
        match item.into_entry(&self.get_id_prefix(drive_id), false) {
            Entry::Document(document) => Ok(Some(document)),
            _ => Ok(None),
        }
    }

    fn get_container_acl(&self, folder_id: &str) -> Result<Grants, SourceError> {
        self.fetch_grants(folder_id)
    }

    fn get_acl(&self, item: &DriveItem) -> Result<Grants, SourceError> {
        match &item.name {
            Some(name) if self.rules.is_included(name) => self.fetch_grants(&item.id),
            // An excluded file is not read, so its permissions are not requested.
            _ => Ok(DocumentAcl::nobody().into()),
        }
    }

    fn read_document(
        &self,
        item: DriveItem,
        acl: DocumentAcl,
        context: ReadContext,
    ) -> Result<Option<Item>, SourceError> {
        if !item.name.as_ref().is_some_and(|name| self.rules.is_included(name)) {
            return Ok(None);
        }
        let (url, version) = (self.build_item_url(&item.id, &["content"])?, item.get_version());
        let file = File {
            size: item.get_size(),
            id: item.id,
            name: item.name,
            acl,
            url: item.web_url.unwrap_or_default(),
            updated_at: item.last_modified_date_time,
            ..File::default()
        };
        let download = || self.client.send(HttpRequest::get(url))?.into_content();
        file.read_item(version, context, &self.rules, download).map(Some)
    }
}
