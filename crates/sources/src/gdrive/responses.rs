//! The response bodies of the Drive API.

use jiff::Timestamp;
use serde::Deserialize;

use super::acl::{PERMISSION_FIELDS, Permission};

const FILE_FIELDS: &str = "id,name,mimeType,parents,trashed,version,size,md5Checksum,modifiedTime,\
    webViewLink,driveId,hasAugmentedPermissions,inheritedPermissionsDisabled,capabilities(canListChildren)";

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DriveFile {
    pub id: String,
    pub name: String,
    pub mime_type: String,
    #[serde(default)]
    pub parents: Vec<String>,
    #[serde(default)]
    pub trashed: bool,
    pub version: Option<String>,
    pub size: Option<String>,
    pub md5_checksum: Option<String>,
    pub modified_time: Option<Timestamp>,
    pub web_view_link: Option<String>,
    pub drive_id: Option<String>,
    /// Whether it has permissions of its own. Set only in shared drives.
    has_augmented_permissions: Option<bool>,
    #[serde(default)]
    inherited_permissions_disabled: bool,
    #[serde(default)]
    capabilities: Capabilities,
    /// Missing in shared drives, and for a caller who may not share the file.
    pub permissions: Option<Vec<Permission>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Capabilities {
    can_list_children: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SharedDrive {
    pub restrictions: DriveRestrictions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct DriveRestrictions {
    pub drive_members_only: bool,
    pub domain_users_only: bool,
}

/// A page of any list. A response without the list is an error, and not an empty page.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListResponse<T> {
    #[serde(alias = "files", alias = "changes", alias = "permissions")]
    pub entries: Vec<T>,
    pub next_page_token: Option<String>,
    pub new_start_page_token: Option<String>,
    #[serde(default)]
    pub incomplete_search: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Change {
    pub file_id: Option<String>,
    #[serde(default)]
    pub removed: bool,
    pub file: Option<DriveFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StartPageToken {
    pub start_page_token: String,
}

impl DriveFile {
    /// Returns the value of `fields` that requests this type.
    pub fn format_fields() -> String {
        format!("{FILE_FIELDS},{PERMISSION_FIELDS}")
    }

    /// Returns Google's own type, such as `document` or `folder`. `None` for an uploaded file.
    pub fn get_native_type(&self) -> Option<&str> {
        self.mime_type.strip_prefix("application/vnd.google-apps.")
    }

    /// Returns the size of the download; 0 for an export, whose size is unknown.
    pub fn get_size(&self) -> u64 {
        let size = self.size.as_ref().filter(|_| self.get_native_type().is_none());
        size.and_then(|size| size.parse().ok()).unwrap_or(0)
    }

    pub fn inherits_permissions(&self) -> bool {
        self.has_augmented_permissions == Some(false) && !self.inherited_permissions_disabled
    }

    /// Whether the account sees only the name of this folder. Drive lists such a folder as empty.
    pub fn hides_children(&self) -> bool {
        self.capabilities.can_list_children == Some(false)
    }

    pub fn is_folder(&self) -> bool {
        self.get_native_type() == Some("folder")
    }
}
