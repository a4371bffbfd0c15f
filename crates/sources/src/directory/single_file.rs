//! One document as a source.

use std::{fs, io, path::Path};

use serde::Deserialize;

use super::{
    read::{FileReader, Stat},
    scope::DirectorySource,
};
use crate::{
    Description, FileSettings, Item, Listing, OpenContext, Request, Selector, Shape, Source, SourceError,
    SourceSettings, files,
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SingleFileSettings {
    #[serde(flatten)]
    files: FileSettings,
}

/// The document's id is the name of the file.
struct SingleFile {
    parent: DirectorySource,
    name: String,
}

impl SourceSettings for SingleFileSettings {
    const NAME: &str = "file";
    const SELECTOR: Selector = Selector::Path(Path::is_file);

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        let path = context.directory.join(context.from);
        let path = fs::canonicalize(&path)
            .map_err(|error| SourceError::Configuration(format_read_error(&path, &error)))?;
        let (Some(directory), Some(name)) = (path.parent(), path.file_name().and_then(|name| name.to_str()))
        else {
            return Err(SourceError::Configuration(format!(
                "the name of {} is not valid UTF-8; rename it",
                path.display()
            )));
        };
        // Opening and closing the database's files would release SQLite's locks.
        if context.database_paths.contains(&path) {
            return Err(SourceError::Configuration(format!(
                "{} is the database; name a document",
                path.display()
            )));
        }
        let mut rules = self.files.build_rules()?;
        rules.reads_all_images = true;
        let parent =
            DirectorySource::open(directory)?.rules(rules).with_config_files(context.config_path.as_slice());
        Ok(Box::new(SingleFile { parent, name: name.to_owned() }))
    }
}

fn format_read_error(path: &Path, error: &io::Error) -> String {
    format!("cannot read {}: {error}; check the path", path.display())
}

impl Source for SingleFile {
    fn describe(&self) -> Description {
        let path = self.parent.root.join(&self.name);
        self.parent
            .rules
            .describe(Description::new("file", Shape::Listing).scoped_by("path", path.to_string_lossy()))
    }

    fn list(&mut self, _: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        let Self { parent, name } = &*self;
        if parent.is_credential(name) {
            return listing.send(vec![Item::Credential(name.clone())]);
        }
        let path = parent.root.join(name);
        let metadata =
            fs::metadata(&path).map_err(|error| SourceError::BrokeOff(format_read_error(&path, &error)))?;
        let stat = Stat::from_metadata(&metadata);
        let cached_item =
            files::lookup_cached_item(listing, name, stat.compute_token(name), &Default::default());
        let item = match cached_item
            .or_else(|| FileReader::new(parent, listing.source_id()).read_file(name, stat))
        {
            Some(Item::Skipped(_)) => {
                files::build_failed_item(name, "it is binary, and has no supported format; name a document")
            }
            Some(item) => item,
            None => {
                return Err(SourceError::BrokeOff(format_read_error(&path, &io::ErrorKind::NotFound.into())));
            }
        };
        listing.send(vec![item])
    }
}
