use serde::Deserialize;
use truesync_extract::Encoding;

use super::{defaults::RecordDefaults, record::FieldNames, time::DateOrder};
use crate::{
    Description, Shape, SourceError, UrlTemplate, file_rules::find_encoding, provenance,
    url_template::Placeholder,
};

/// The `kind` of every record source, so that a source can switch between a file and a pipe with no scope change.
pub const KIND: &str = "records";

/// The parse settings for records. They are not part of [`Description::scope`].
#[derive(Clone, Debug, Default)]
pub struct RecordFormat {
    /// The names of the fields, and their defaults.
    pub fields: FieldNames,
    /// The encoding of text that has no byte-order mark and is not UTF-8.
    pub encoding: Option<&'static Encoding>,
}

impl RecordFormat {
    /// Builds the description of a source that uses this format.
    pub fn describe(&self, shape: Shape) -> Description {
        let FieldNames { id, body, title, url, date_order, defaults, .. } = &self.fields;
        let parse_settings =
            serde_json::json!([id, body, title, self.encoding.map(Encoding::name)]).to_string();
        let mut provenance_settings =
            provenance::format_settings(defaults.url_template.as_ref(), url.as_deref());
        provenance_settings += match date_order {
            Some(DateOrder::DayFirst) => " dmy",
            Some(DateOrder::MonthFirst) => " mdy",
            None => "",
        };
        Description { parse_settings, provenance_settings, ..Description::new(KIND, shape) }
    }
}

/// The config keys of every source of records. Include them with `#[serde(flatten)]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecordSettings {
    id_field: Option<String>,
    body_field: Option<String>,
    title_field: Option<String>,
    url_field: Option<String>,
    source_url: Option<String>,
    date_order: Option<DateOrder>,
    encoding: Option<String>,
}

impl RecordSettings {
    /// Validates the encoding and the URL template.
    pub fn build_format(self) -> Result<RecordFormat, SourceError> {
        let url_template =
            self.source_url.map(|text| UrlTemplate::parse(&text, &[Placeholder::Id])).transpose()?;
        Ok(RecordFormat {
            fields: FieldNames {
                id: self.id_field,
                acl: None,
                body: self.body_field,
                title: self.title_field,
                url: self.url_field,
                date_order: self.date_order,
                defaults: RecordDefaults::new(url_template),
            },
            encoding: self.encoding.as_deref().map(find_encoding).transpose()?,
        })
    }
}
