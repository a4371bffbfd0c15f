use std::{fs, io, os::unix::fs::MetadataExt};

use super::{
    entries::{is_hidden, is_not_found},
    permissions::{self, DirectoryAccess},
    read,
    scope::DirectorySource,
    walk,
};
use crate::{
    Description, Fetch, Fetched, Item, Listing, Request, Shape, Source, SourceError,
    parallel::get_worker_count,
};

impl DirectorySource {
    fn fetch_file(&self, source_id: &str, id: &str) -> io::Result<Fetched> {
        let path = self.root.join(id);
        let metadata = fs::symlink_metadata(&path)?;
        // The canonical path differs if `path` contains a symlink or has a different letter case on disk.
        if !metadata.is_file() || fs::canonicalize(&path)? != path || !self.is_reachable_by_walk(id, false)? {
            return Ok(Fetched::Gone);
        }
        if self.is_credential(id) {
            return Ok(Fetched::from_item(Some(Item::Credential(id.to_owned()))));
        }
        let mut access = DirectoryAccess::from_root(&self.root)?;
        for (end, _) in id.match_indices('/') {
            access = access.enter_directory(&self.root.join(&id[..end]))?;
        }
        Ok(Fetched::from_item(
            match read::FileReader::new(self, source_id).read_file(id, read::Stat::from_metadata(&metadata)) {
                // A fetch returns one item, so return the failure without a token. The next listing stores the text.
                Some(item) if access.is_owner_only(metadata.mode()) => {
                    match permissions::restrict_item(item).pop() {
                        Some(Item::Failed(problem)) => Some(Item::Failed(problem.with_cache_token(None))),
                        other => other,
                    }
                }
                item => item,
            },
        ))
    }
}

impl Source for DirectorySource {
    fn describe(&self) -> Description {
        let description =
            Description::new("folder", Shape::Listing).scoped_by("root", self.root.to_string_lossy());
        Description { shifts: true, ..self.rules.describe(description) }
    }

    fn list(&mut self, _: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        walk::walk_tree(self, listing)
    }

    fn fetcher(&self) -> Option<&dyn Fetch> {
        Some(self)
    }
}

impl Fetch for DirectorySource {
    fn fetch(&self, source_id: &str, id: &str) -> Result<Fetched, SourceError> {
        // This also rejects `..` and absolute paths, which could escape the root.
        if id.split('/').any(|name| name.is_empty() || name.starts_with('.') || name.contains('\0')) {
            return Ok(Fetched::Gone);
        }
        let result = match self.fetch_file(source_id, id) {
            Ok(result) => result,
            Err(error) if is_not_found(&error) => Fetched::Gone,
            Err(error) => Fetched::CannotTell(permissions::describe_error(id, "read", &error)),
        };
        if !matches!(result, Fetched::Found(..) | Fetched::Partial(..)) {
            fs::metadata(self.root.join(".")).map_err(|error| self.build_root_error(&error))?;
        }
        Ok(result)
    }

    /// An empty directory may be an unmounted share.
    fn needs_listing_to_delete(&self, id: &str) -> bool {
        let path = self.root.join(id);
        let nearest_directory = path.ancestors().skip(1).find_map(|directory| fs::read_dir(directory).ok());
        nearest_directory
            .is_none_or(|mut entries| entries.all(|entry| entry.is_ok_and(|entry| is_hidden(&entry))))
    }

    fn concurrency(&self) -> usize {
        get_worker_count()
    }
}
