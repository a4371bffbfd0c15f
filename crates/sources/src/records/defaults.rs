//! The title, URL and time of a record that lacks the standard fields.

use std::{borrow::Cow, path::Path};

use truesync_core::{DocumentBuilder, InferredFields, Timestamp};

use super::time::{DateOrder, parse_timestamp};
use crate::{
    UrlTemplate,
    provenance::{infer_updated_at, is_storable_time},
    url_template::{Placeholder, format_file_url},
};

/// The URL and time that a source gives to records that have none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordDefaults {
    /// The setting `source_url`.
    pub url_template: Option<UrlTemplate>,
    export_url_template: Option<UrlTemplate>,
    export_mtime: Option<Timestamp>,
}

/// The provenance that a record states.
#[derive(Default)]
pub(super) struct StatedProvenance<'a> {
    pub title: Option<Cow<'a, str>>,
    pub url: Option<Cow<'a, str>>,
    pub updated_at: Option<Timestamp>,
}

/// The values of fields with conventional names, such as `subject`. The first valid value of each kind is used.
#[derive(Default)]
pub(super) struct ConventionalFields<'a> {
    pub provenance: StatedProvenance<'a>,
    created_at: Option<Timestamp>,
}

impl<'a> ConventionalFields<'a> {
    /// Calls `get_text` only if `name` is a conventional one, in any case and with any separators.
    pub fn add_field(
        &mut self,
        name: &str,
        date_order: Option<DateOrder>,
        get_text: impl FnOnce() -> Option<Cow<'a, str>>,
    ) {
        let (mut buffer, mut length) = ([0; 16], 0);
        for byte in name.bytes().filter(|byte| !matches!(byte, b' ' | b'-' | b'_')) {
            let Some(slot) = buffer.get_mut(length) else { return };
            (*slot, length) = (byte.to_ascii_lowercase(), length + 1);
        }
        let parse_time =
            |text: Option<Cow<str>>| parse_timestamp(&text?, date_order).ok().filter(is_storable_time);
        let StatedProvenance { title, url, updated_at } = &mut self.provenance;
        match &buffer[..length] {
            b"subject" | b"name" if title.is_none() => *title = get_text(),
            b"url" | b"link" | b"permalink" | b"htmlurl" | b"weburl" if url.is_none() => {
                *url = get_text().filter(|text| is_web_url(text));
            }
            b"updatedat" | b"updated" | b"lastupdated" | b"modified" | b"modifiedat" | b"lastmodified"
                if updated_at.is_none() =>
            {
                *updated_at = parse_time(get_text());
            }
            b"createdat" | b"created" if self.created_at.is_none() => {
                self.created_at = parse_time(get_text())
            }
            _ => {}
        }
    }
}

impl RecordDefaults {
    /// Creates the defaults of a source whose setting `source_url` is `url_template`.
    pub fn new(url_template: Option<UrlTemplate>) -> Self {
        Self { url_template, ..Self::default() }
    }

    /// Sets the file that contains the records. `path` is absolute.
    pub(super) fn set_export(&mut self, path: &Path, mtime: Option<Timestamp>) {
        self.export_url_template =
            Some(UrlTemplate::from_prefix(format_file_url(path) + "#", Placeholder::Id));
        self.export_mtime = mtime;
    }

    /// Sets the title, URL and time of the record `id` in `builder`.
    pub(super) fn apply_provenance(
        &self,
        builder: DocumentBuilder,
        id: &str,
        standard: StatedProvenance,
        conventional: ConventionalFields,
    ) -> DocumentBuilder {
        let render_url = |template: &UrlTemplate| Cow::Owned(template.render_url(id, id));
        let title = standard.title.or(conventional.provenance.title);
        let url = standard
            .url
            .or_else(|| self.url_template.as_ref().map(render_url))
            .or(conventional.provenance.url);
        let url = url.or(is_web_url(id).then_some(id.into()));
        let updated_at =
            standard.updated_at.or(conventional.provenance.updated_at).or(conventional.created_at);
        builder
            .inferred_fields(InferredFields { updated_at: updated_at.is_none(), source_url: url.is_none() })
            .title(title.unwrap_or_default())
            .source_url(url.or_else(|| self.export_url_template.as_ref().map(render_url)).unwrap_or_default())
            .updated_at(updated_at.unwrap_or_else(|| infer_updated_at(self.export_mtime)))
    }
}

fn is_web_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}
