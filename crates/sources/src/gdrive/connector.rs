use serde::{Deserialize, Serialize};
use serde_json::json;
use truesync_core::DocumentAcl;
use truesync_extract::apply_media_type;

use super::{
    acl::{Restrictions, build_grants},
    api::{DriveApi, Root},
    markdown::clean_markdown,
    responses::{Change, DriveFile, ListResponse, StartPageToken},
};
use crate::{
    Description, Grants, Item, Problem, Shape, SourceError,
    driver::{
        Connector, Container, Document, Entry, Layout, NextPage, Page, PageRequest, ReadContext, Sharing,
        format_cursor, parse_cursor,
    },
    file_rules::FileRules,
    files::{File, FileVersion},
    http::{HttpError, ResponseClass, is_path_segment},
};

/// Drive nests folders no deeper than this.
const MAX_DEPTH: usize = 101;
/// A file's own list of permissions is cut off at this length.
const MAX_INLINE_PERMISSIONS: usize = 100;

pub(super) struct GoogleDrive {
    api: DriveApi,
    rules: FileRules,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    changes_page_token: String,
    /// A change to these has no entries in the feed.
    restrictions: Restrictions,
}

struct ExportFormat {
    media_type: &'static str,
    extension: &'static str,
}

/// Returns `None` for a native type that has no text.
fn get_export_format(native_type: &str) -> Option<ExportFormat> {
    let (media_type, extension) = match native_type {
        "document" => ("text/markdown", "md"),
        "spreadsheet" => ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"),
        "presentation" => ("text/plain", "txt"),
        _ => return None,
    };
    Some(ExportFormat { media_type, extension })
}

fn format_end(changes_page_token: String, root: &Root) -> NextPage {
    NextPage::End(Some(format_cursor(&Cursor {
        changes_page_token,
        restrictions: root.restrictions.clone(),
    })))
}

fn get_inline_grants(file: &DriveFile, root: &Root) -> Option<Grants> {
    let permissions = file.permissions.as_deref().filter(|list| list.len() < MAX_INLINE_PERMISSIONS)?;
    Some(build_grants(permissions, &root.restrictions))
}

fn to_container(folder: &DriveFile, parent_id: Option<String>, root: &Root) -> Entry<DriveFile> {
    let sharing = match get_inline_grants(folder, root) {
        _ if folder.hides_children() => Sharing::Changed,
        Some(grants) => Sharing::Acl(grants),
        None => Sharing::Unknown,
    };
    Entry::Container(Container { id: folder.id.clone(), parent_id, sharing, version: folder.version.clone() })
}

fn to_document(file: DriveFile) -> Document<DriveFile> {
    let (parent_id, inherits_acl) = (file.parents.first().cloned(), file.inherits_permissions());
    Document { id: file.id.clone(), parent_id, size_bytes: file.get_size(), inherits_acl, record: file }
}

fn to_entry(file: DriveFile, root: &Root) -> Entry<DriveFile> {
    if file.is_folder() {
        // Only the root has no parent, so a folder whose parent is hidden gets one that is never known.
        return to_container(&file, Some(file.parents.first().cloned().unwrap_or_default()), root);
    }
    Entry::Document(to_document(file))
}

/// Returns the name that the include patterns match. `None` for a native type that has no text.
fn get_file_name(file: &DriveFile) -> Option<String> {
    let name = file.name.replace('/', "_");
    match file.get_native_type() {
        None => Some(name),
        Some(native_type) => Some(format!("{name}.{}", get_export_format(native_type)?.extension)),
    }
}

/// `version` also rises with a change of sharing. Only an uploaded file has a checksum.
fn get_version(file: &DriveFile) -> FileVersion {
    match (&file.md5_checksum, file.modified_time) {
        (Some(checksum), _) => FileVersion { content: Some(json!(checksum)), revision: None },
        (None, Some(time)) if file.version.is_some() => {
            FileVersion { content: Some(json!([time, file.get_size()])), revision: file.version.clone() }
        }
        _ => FileVersion { content: file.version.as_ref().map(|version| json!(version)), revision: None },
    }
}

impl GoogleDrive {
    pub fn new(api: DriveApi, rules: FileRules) -> Self {
        Self { api, rules }
    }

    fn fetch_grants(&self, id: &str) -> Result<Grants, SourceError> {
        Ok(build_grants(&self.api.list_permissions(id)?, &self.api.get_root()?.restrictions))
    }

    fn list_changes(&self, root: &Root, page_token: &str) -> Result<Page<DriveFile>, SourceError> {
        let fields = format!(
            "nextPageToken,newStartPageToken,changes(fileId,removed,file({}))",
            DriveFile::format_fields()
        );
        let query = [
            ("pageToken", Some(page_token)),
            ("fields", Some(&fields)),
            ("pageSize", Some("1000")),
            ("includeItemsFromAllDrives", Some("true")),
            ("includeCorpusRemovals", Some("true")),
        ];
        let response = self.api.send_drive_request(&["changes"], &query)?;
        let Some(response) = response.filter(|response| !matches!(response.status, 400 | 404 | 410)) else {
            return Err(SourceError::Expired);
        };
        let page: ListResponse<Change> = response.parse_json()?;
        let mut entries = Vec::new();
        for Change { file_id, removed, file } in page.entries {
            match (file_id.filter(|id| *id != root.folder.id), file) {
                (Some(id), Some(file)) if file.trashed => entries.push(Entry::Removed(id)),
                (Some(_), Some(file)) => entries.push(to_entry(file, root)),
                (Some(id), None) if removed => entries.push(Entry::Untracked(id)),
                _ => {}
            }
        }
        let next = match (page.next_page_token, page.new_start_page_token) {
            (Some(token), _) => NextPage::Token(token),
            (None, Some(token)) => format_end(token, root),
            (None, None) => return Err(response.reject("the changes end with no new token").into()),
        };
        Ok(Page { entries, next })
    }

    fn download_file(&self, file: &DriveFile) -> Result<Vec<u8>, HttpError> {
        let export_as = |media_type| {
            self.api
                .send_get(&["files", &file.id, "export"], &[("mimeType", Some(media_type))])?
                .into_content()
        };
        let Some(format) = file.get_native_type().and_then(get_export_format) else {
            return self
                .api
                .send_file_request(&["files", &file.id], &[("alt", Some("media"))])?
                .into_content();
        };
        match export_as(format.media_type) {
            Ok(bytes) if format.extension == "md" => {
                Ok(clean_markdown(&String::from_utf8_lossy(&bytes)).into())
            }
            // The images count towards the size limit of Markdown.
            Err(error) if format.extension == "md" && error.get_class() == Some(ResponseClass::TooLarge) => {
                export_as("text/plain")
            }
            other => other,
        }
    }
}

impl Connector for GoogleDrive {
    type Record = DriveFile;

    const LAYOUT: Layout = Layout::Walked;

    fn describe(&self) -> Description {
        let description = Description::new("gdrive", Shape::Listing).scoped_by("folder", &*self.api.root_id);
        Description { has_cursor: true, ..self.rules.describe(description) }
    }

    fn probe_root(&self) -> Result<(), SourceError> {
        self.api.fetch_root_folder().map(drop)
    }

    fn begin_listing(&mut self, _: PageRequest) -> Result<(), SourceError> {
        self.api.refresh_root().map(drop)
    }

    fn list_page(&self, request: PageRequest, _: ReadContext) -> Result<Page<DriveFile>, SourceError> {
        let root = self.api.get_root()?;
        let mut page = match request.cursor.map(parse_cursor::<Cursor>).transpose()? {
            Some(cursor) if cursor.restrictions != root.restrictions => return Err(SourceError::Expired),
            Some(cursor) => {
                self.list_changes(&root, request.page_token.unwrap_or(&cursor.changes_page_token))?
            }
            None => {
                let next = match self.api.send_drive_request(&["changes", "startPageToken"], &[])? {
                    Some(response) => {
                        format_end(response.parse_json::<StartPageToken>()?.start_page_token, &root)
                    }
                    // No feed is documented to cover the folder of a non-member, so every run is a snapshot.
                    None => NextPage::End(None),
                };
                Page { entries: Vec::new(), next }
            }
        };
        // What the root inherits can change with no entry of its own.
        if request.page_token.is_none() {
            page.entries.insert(0, to_container(&root.folder, None, &root));
        }
        Ok(page)
    }

    fn list_children(
        &self,
        folder_id: &str,
        page_token: Option<&str>,
    ) -> Result<Page<DriveFile>, SourceError> {
        let (root, filter) = (self.api.get_root()?, format!("'{folder_id}' in parents and trashed = false"));
        let fields = format!("nextPageToken,incompleteSearch,files({})", DriveFile::format_fields());
        let query = [
            ("q", Some(&*filter)),
            ("fields", Some(&fields)),
            ("pageSize", Some("1000")),
            ("includeItemsFromAllDrives", Some("true")),
            ("pageToken", page_token),
        ];
        let corpora = [("corpora", root.folder.drive_id.as_ref().map(|_| "drive"))];
        let response = match self.api.send_drive_request(&["files"], &[&query[..], &corpora].concat())? {
            Some(response) => response,
            None => self.api.send_file_request(&["files"], &query)?,
        };
        let page: ListResponse<DriveFile> = response.parse_json()?;
        if page.entries.is_empty() && self.api.get_file(folder_id)?.hides_children() {
            let summary = "the folder has limited access, and the account may not list it".to_owned();
            return Err(HttpError::Status { class: ResponseClass::Forbidden, summary }.into());
        }
        let mut entries: Vec<_> = page.entries.into_iter().map(|file| to_entry(file, &root)).collect();
        if page.incomplete_search {
            let reason = "Drive says that its listing is incomplete; check access to it, and sync again";
            entries.push(Entry::Item(Item::Doubt(Problem::new(format!("folder {folder_id}"), reason))));
        }
        Ok(Page { entries, next: NextPage::from_token(page.next_page_token) })
    }

    fn get_container_acl(&self, folder_id: &str) -> Result<Grants, SourceError> {
        self.fetch_grants(folder_id)
    }

    fn get_document(&self, id: &str) -> Result<Option<Document<DriveFile>>, SourceError> {
        if !is_path_segment(id) {
            return Ok(None);
        }
        let (root_id, file) = (self.api.get_root()?.folder.id, self.api.get_file(id)?);
        let mut ancestor = file.clone();
        for _ in 0..MAX_DEPTH {
            match ancestor.parents.first().filter(|_| !ancestor.trashed) {
                Some(parent_id) if *parent_id == root_id => return Ok(Some(to_document(file))),
                Some(parent_id) => ancestor = self.api.get_file(parent_id)?,
                None => break,
            }
        }
        // Every file is in the bin when the root is.
        self.probe_root()?;
        Ok(None)
    }

    fn get_acl(&self, file: &DriveFile) -> Result<Grants, SourceError> {
        // These files are not read, so their permissions are not requested.
        if get_file_name(file).is_none_or(|name| !self.rules.is_included(&name)) {
            return Ok(DocumentAcl::nobody().into());
        }
        get_inline_grants(file, &self.api.get_root()?).map_or_else(|| self.fetch_grants(&file.id), Ok)
    }

    fn read_document(
        &self,
        drive_file: DriveFile,
        acl: DocumentAcl,
        context: ReadContext,
    ) -> Result<Option<Item>, SourceError> {
        let Some(name) = get_file_name(&drive_file) else { return Ok(Some(Item::Skipped(None))) };
        if !self.rules.is_included(&name) {
            return Ok(None);
        }
        let file = File {
            id: drive_file.id.clone(),
            format_name: Some(apply_media_type(&name, &drive_file.mime_type)),
            name: Some(name),
            // The name of a native document is its title.
            title: drive_file.get_native_type().map(|_| drive_file.name.clone()),
            size: drive_file.get_size(),
            acl,
            url: drive_file.web_view_link.clone().unwrap_or_default(),
            updated_at: drive_file.modified_time,
            ..File::default()
        };
        let download = || self.download_file(&drive_file);
        file.read_item(get_version(&drive_file), context, &self.rules, download).map(Some)
    }
}
