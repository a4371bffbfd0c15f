use object_store::{Attribute, GetOptions, ObjectMeta, list::PaginatedListOptions, path::Path};
use pollster::block_on;
use truesync_core::{DocumentAcl, Timestamp};

use super::{
    connect::{PaginatedObjectStore, find_transport_error, format_root_cause},
    content_encoding::decode_content,
    transport::{AcceptGzip, Transport},
};
use crate::{
    BucketUrl, Description, Item, Shape, SourceError,
    driver::{Connector, Document, Entry, NextPage, Page, PageRequest, ReadContext},
    file_rules::FileRules,
    files::{self, File},
    http::{HttpError, ResponseClass},
    url_template::encode_path,
};

const MAX_KEYS_PER_PAGE: usize = 1000;
const INVALID_KEY_ERROR: &str =
    "its key has an empty part, a control character or a leading slash; rename it";

pub(super) struct Bucket {
    url: BucketUrl,
    store: Box<dyn PaginatedObjectStore>,
    transport: Transport,
    rules: FileRules,
}

pub(super) enum Record {
    /// The id of an object that must be downloaded.
    Listed(String),
    /// A lookup by id is the download itself.
    Downloaded(Box<File>, Vec<u8>),
    /// The name says that it is not a document.
    Skipped(Item),
}

impl Bucket {
    pub fn new(
        url: BucketUrl,
        store: Box<dyn PaginatedObjectStore>,
        transport: Transport,
        rules: FileRules,
    ) -> Self {
        let url_prefix = format!("{}://{}/{}", url.scheme, url.bucket, encode_path(&url.prefix));
        Self { url, store, transport, rules: rules.with_default_url_prefix(url_prefix) }
    }

    fn list_objects(
        &self,
        page_token: Option<&str>,
        max_keys: usize,
    ) -> Result<(Vec<ObjectMeta>, Option<String>), SourceError> {
        let options = PaginatedListOptions {
            page_token: page_token.map(str::to_owned),
            max_keys: Some(max_keys),
            ..Default::default()
        };
        let prefix = Some(self.url.prefix.as_str()).filter(|prefix| !prefix.is_empty());
        match block_on(self.store.list_paginated(prefix, options)) {
            Ok(page) => Ok((page.result.objects, page.page_token)),
            Err(error) => Err(match find_transport_error(&error) {
                Some(error @ (HttpError::RateLimited { .. } | HttpError::Cancelled)) => error.clone().into(),
                _ => SourceError::BrokeOff(format!(
                    "cannot list {}: {}; check the bucket's name, region and credentials",
                    self.url,
                    format_root_cause(&error)
                )),
            }),
        }
    }

    fn get_included_id<'k>(&self, key: &'k str) -> Option<&'k str> {
        key.strip_prefix(&self.url.prefix).filter(|id| self.rules.is_included(id))
    }

    /// Returns `None` if `id` is not a valid key.
    fn download_object(&self, id: &str) -> Result<Option<(File, Vec<u8>)>, HttpError> {
        let key = format!("{}{id}", self.url.prefix);
        let Some(path) = Path::parse(&key).ok().filter(|path| path.as_ref() == key && !id.is_empty()) else {
            return Ok(None);
        };
        let mut options = GetOptions::default();
        // Google would decompress the object, whose size would then differ from the listed one.
        if self.url.scheme == "gs" {
            options.extensions.insert(AcceptGzip);
        }
        let download = async {
            let response = self.store.get_opts(&path, options).await?;
            let encodings = response
                .attributes
                .get(&Attribute::ContentEncoding)
                .map_or_default(|value| value.to_string());
            Ok((build_file(id, &response.meta), encodings, response.bytes().await?))
        };
        let (file, encodings, bytes) = block_on(download).map_err(convert_download_error)?;
        match decode_content(&encodings, bytes.into()) {
            Ok(content) => Ok(Some((file, content))),
            Err(error) => {
                Err(HttpError::Status { class: ResponseClass::Rejected, summary: error.to_string() })
            }
        }
    }
}

fn build_file(id: &str, object: &ObjectMeta) -> File {
    let version = object.e_tag.as_ref().map(|tag| format!("{} {}", tag.trim_matches('"'), object.size));
    let token = version.map(|version| files::compute_token(id, id, version));
    // The library reports the epoch for a response with no `Last-Modified`.
    let updated_at =
        Timestamp::from_second(object.last_modified.timestamp()).ok().filter(|time| !time.is_zero());
    File { id: id.to_owned(), token, size: object.size, updated_at, ..File::default() }
}

/// The classifier of the three providers, whose responses `object_store` has already parsed.
fn convert_download_error(error: object_store::Error) -> HttpError {
    if let Some(transport_error) = find_transport_error(&error) {
        return transport_error.clone();
    }
    let cause = format_root_cause(&error);
    let (class, summary) = match error {
        _ if cause.contains("InvalidObjectState") || cause.contains("BlobArchived") => {
            (ResponseClass::Rejected, "the object is archived, so restore it".to_owned())
        }
        object_store::Error::NotFound { .. } => {
            (ResponseClass::NotFound, "the bucket has no such object".to_owned())
        }
        object_store::Error::PermissionDenied { .. } => {
            (ResponseClass::Forbidden, "the bucket denies access to it".to_owned())
        }
        object_store::Error::Unauthenticated { .. } => (ResponseClass::Unauthorized, cause),
        _ => (ResponseClass::Rejected, format!("cannot download it: {cause}")),
    };
    HttpError::Status { class, summary }
}

impl Connector for Bucket {
    type Record = Record;

    const DEFAULT_CONCURRENCY: usize = 16;

    fn describe(&self) -> Description {
        self.rules.describe(Description::new("bucket", Shape::Listing).scoped_by("url", self.url.to_string()))
    }

    fn probe_root(&self) -> Result<(), SourceError> {
        self.list_objects(None, 1).map(drop)
    }

    fn list_page(&self, request: PageRequest, context: ReadContext) -> Result<Page<Record>, SourceError> {
        let (objects, next_token) = self.list_objects(request.page_token, MAX_KEYS_PER_PAGE)?;
        let mut entries = Vec::new();
        for object in &objects {
            let Some(id) = self.get_included_id(object.location.as_ref()) else { continue };
            entries.push(match build_file(id, object).resolve_without_download(context.cache, &self.rules) {
                Some(item) => Entry::Item(item),
                None => Entry::Document(Document {
                    size_bytes: object.size,
                    ..Document::new(id, Record::Listed(id.to_owned()))
                }),
            });
        }
        for key in self.transport.take_invalid_keys() {
            if let Some(id) = self.get_included_id(&key) {
                entries.push(Entry::Item(files::build_failed_item(id, INVALID_KEY_ERROR)));
            }
        }
        Ok(Page { entries, next: NextPage::from_token(next_token) })
    }

    fn get_document(&self, id: &str) -> Result<Option<Document<Record>>, SourceError> {
        if !self.rules.is_included(id) {
            return Ok(None);
        }
        let named_file = File { id: id.to_owned(), ..File::default() };
        let record = match named_file.resolve_without_download(None, &self.rules) {
            Some(item) => Some(Record::Skipped(item)),
            None => self.download_object(id)?.map(|(file, bytes)| Record::Downloaded(Box::new(file), bytes)),
        };
        Ok(record.map(|record| Document::new(id, record)))
    }

    fn read_document(
        &self,
        record: Record,
        _: DocumentAcl,
        context: ReadContext,
    ) -> Result<Option<Item>, SourceError> {
        let downloaded = match record {
            Record::Skipped(item) => return Ok(Some(item)),
            Record::Listed(id) => self.download_object(&id)?,
            Record::Downloaded(file, bytes) => Some((*file, bytes)),
        };
        Ok(downloaded.map(|(file, bytes)| file.extract_item(context.source_id, bytes, &self.rules)))
    }
}
