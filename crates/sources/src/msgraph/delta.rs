//! The delta feed of one library.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::api::ListResponse;
use crate::{
    SourceError,
    driver::{Container, Document, Entry, Sharing},
    files::FileVersion,
    http::{HttpClient, HttpRequest},
};

/// With this preference, only the items that have permissions of their own have the facet `shared`.
const HIERARCHICAL_SHARING: &str = "hierarchicalsharing";
const PREFERENCES: &str =
    "deltashowremovedasdeleted, deltatraversepermissiongaps, deltashowsharingchanges, hierarchicalsharing";

/// A position in the feed of one library.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FeedPosition {
    /// `None` before the first page.
    pub link: Option<String>,
    /// The id of the library's root folder.
    pub root_id: String,
    /// Whether the server has shown that it applies `HIERARCHICAL_SHARING`.
    pub marks_own_permissions: bool,
}

pub(super) struct DeltaPage {
    pub items: Vec<DriveItem>,
    pub position: FeedPosition,
    pub is_last: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DriveItem {
    /// The item's id, until `into_entry` makes it the document's.
    pub id: String,
    pub name: Option<String>,
    e_tag: Option<String>,
    c_tag: Option<String>,
    size: Option<i64>,
    pub web_url: Option<String>,
    pub last_modified_date_time: Option<Timestamp>,
    parent_reference: Option<ParentReference>,
    file: Option<Value>,
    deleted: Option<IgnoredAny>,
    shared: Option<IgnoredAny>,
    #[serde(rename = "@microsoft.graph.sharedChanged")]
    shared_changed: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct ParentReference {
    id: Option<String>,
}

impl DriveItem {
    pub fn get_size(&self) -> u64 {
        self.size.and_then(|size| size.try_into().ok()).unwrap_or(0)
    }

    /// `eTag` also changes with the sharing, and the feed of a business drive has no `cTag`.
    pub fn get_version(&self) -> FileVersion {
        match self.file.as_ref().and_then(|file| file["hashes"]["quickXorHash"].as_str()) {
            Some(hash) => FileVersion {
                content: Some(json!([hash, self.size])),
                revision: self.last_modified_date_time.map(|time| time.to_string()),
            },
            None => {
                let tag = self.c_tag.as_ref().or(self.e_tag.as_ref());
                FileVersion { content: tag.map(|tag| json!(tag)), revision: None }
            }
        }
    }

    /// `id_prefix` makes the ids of several libraries distinct.
    pub fn into_entry(mut self, id_prefix: &str, marks_own_permissions: bool) -> Entry<Self> {
        self.id.insert_str(0, id_prefix);
        let parent_id = self.parent_reference.as_ref().and_then(|parent| parent.id.as_ref());
        let (id, parent_id) = (self.id.clone(), parent_id.map(|id| format!("{id_prefix}{id}")));
        if self.deleted.is_some() {
            return Entry::Removed(id);
        }
        let inherits_acl = marks_own_permissions
            && self.shared.is_none()
            && self.shared_changed.is_none()
            && parent_id.is_some();
        if self.file.is_some() {
            return Entry::Document(Document {
                id,
                parent_id,
                size_bytes: self.get_size(),
                inherits_acl,
                record: self,
            });
        }
        // `sharedChanged` is reported to be missing when a grant is removed, so its absence proves nothing.
        let sharing = match self.shared_changed {
            Some(_) => Sharing::Changed,
            None if inherits_acl => Sharing::Inherited,
            None => Sharing::Unknown,
        };
        let version = self.e_tag.filter(|_| parent_id.is_some());
        Entry::Container(Container { id, parent_id, sharing, version })
    }
}

pub(super) fn fetch_delta_page(
    client: &HttpClient,
    drive_id: &str,
    mut position: FeedPosition,
) -> Result<DeltaPage, SourceError> {
    let url = match &position.link {
        Some(link) => client.resolve_link(link)?,
        None => client.build_url(&["drives", drive_id, "root", "delta"], &[]),
    };
    let response = client.send(HttpRequest::get(url).with_header("prefer", PREFERENCES))?;
    let is_expired =
        response.status == 410 || (response.status >= 400 && response.body_contains("syncstatenotfound"));
    if is_expired && position.link.is_some() {
        return Err(SourceError::Expired);
    }
    let page: ListResponse<DriveItem> = response.parse_json()?;
    let is_last = page.next_link.is_none();
    let Some(link) = page.next_link.or(page.delta_link) else {
        return Err(response.reject("the listing ends with no delta link").into());
    };
    // The link is checked now, since it is stored and would fail later runs too.
    client.resolve_link(&link)?;
    position.link = Some(link);
    let mut applied = response.headers.get_all("preference-applied").iter().peekable();
    position.marks_own_permissions = match applied.peek() {
        Some(_) => applied
            .any(|value| value.to_str().is_ok_and(|text| text.to_lowercase().contains(HIERARCHICAL_SHARING))),
        // A server that applies the preference marks the root too.
        None => {
            position.marks_own_permissions
                || page.value.iter().any(|item| item.id == position.root_id && item.shared.is_some())
        }
    };
    Ok(DeltaPage { items: page.value, position, is_last })
}
