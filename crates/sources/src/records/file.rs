use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{RecordFormat, lines, table};
use crate::{Description, Item, Listing, Problem, Request, Shape, Source, SourceError};

const JSON_EXTENSIONS: &[&str] = &[".jsonl", ".ndjson", ".json"];
const TABLE_EXTENSIONS: &[&str] = &[".csv", ".tsv"];

/// A file of JSON lines, a JSON array, CSV or TSV, gzipped or not.
#[derive(Clone, Debug)]
pub struct RecordFile {
    path: PathBuf,
    format: RecordFormat,
}

impl RecordFile {
    /// Opens the file at `path`, which must exist.
    pub fn open(path: &Path, format: RecordFormat) -> Result<Self, SourceError> {
        let to_configuration_error =
            |cause: String| SourceError::Configuration(format!("cannot read {}: {cause}", path.display()));
        let to_read_error = |error: io::Error| to_configuration_error(format!("{error}; check the path"));
        if !fs::metadata(path).map_err(to_read_error)?.is_file() {
            return Err(to_configuration_error(
                "it is not a regular file; send it to stdin, which is the source `-`".to_owned(),
            ));
        }
        File::open(path).map_err(to_read_error)?;
        // Canonicalize only the parent: the file may be a symlink that is retargeted for each export.
        let absolute = std::path::absolute(path).map_err(to_read_error)?;
        let path = match (absolute.parent(), absolute.file_name()) {
            (Some(directory), Some(name)) => fs::canonicalize(directory).map_err(to_read_error)?.join(name),
            _ => absolute,
        };
        Ok(Self { path, format })
    }

    /// Returns `name` without its extension, or `None` if that is not a record file extension.
    pub fn get_stem(name: &str) -> Option<&str> {
        strip_any_extension(name, JSON_EXTENSIONS).or_else(|| strip_any_extension(name, TABLE_EXTENSIONS))
    }
}

fn strip_any_extension<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
    let name = strip_extension(name, ".gz").unwrap_or(name);
    extensions.iter().find_map(|extension| strip_extension(name, extension))
}

fn strip_extension<'a>(name: &'a str, extension: &str) -> Option<&'a str> {
    let (stem, suffix) = name.split_at_checked(name.len().checked_sub(extension.len())?)?;
    suffix.eq_ignore_ascii_case(extension).then_some(stem)
}

/// Reads from the open `file`, so an atomic replacement of its path changes neither value.
fn get_size_and_mtime(file: &File) -> io::Result<(u64, SystemTime)> {
    let metadata = file.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}

impl Source for RecordFile {
    fn describe(&self) -> Description {
        Description { location: Some(self.path.display().to_string()), ..self.format.describe(Shape::Export) }
    }

    fn set_acl_field(&mut self, field: Option<&str>) -> Result<(), SourceError> {
        self.format.fields.acl = field.map(str::to_owned);
        let name = self.path.display().to_string();
        // `list` reports a file that cannot be read.
        if field.is_some()
            && strip_any_extension(&name, TABLE_EXTENSIONS).is_some()
            && let Ok(file) = File::open(&self.path)
        {
            table::check_acl_column(file, &name, &self.format)?;
        }
        Ok(())
    }

    fn list(&mut self, _: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        let name = self.path.display().to_string();
        let to_read_error =
            |error| SourceError::BrokeOff(format!("cannot read {name}: {error}; check the path"));
        let file = File::open(&self.path).map_err(to_read_error)?;
        let initial_size_and_mtime = get_size_and_mtime(&file).map_err(to_read_error)?;
        let (_, mtime) = initial_size_and_mtime;
        self.format.fields.defaults.set_export(&self.path, mtime.try_into().ok());
        match strip_any_extension(&name, TABLE_EXTENSIONS) {
            Some(_) => table::send_records(&file, &name, &self.format, listing)?,
            None => drop(lines::send_records(&file, &name, &self.format, listing)?),
        }
        if get_size_and_mtime(&file).map_err(to_read_error)? == initial_size_and_mtime {
            return Ok(());
        }
        let reason = "it changed while it was read; sync again once it is written";
        listing.send(vec![Item::Doubt(Problem::new(&name, reason))])
    }
}
