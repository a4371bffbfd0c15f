use std::{
    fs::{self, DirEntry},
    io,
    os::unix::fs::MetadataExt,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rayon::{Scope, iter::ParallelBridge, prelude::ParallelIterator};
use truesync_core::DocumentAcl;

use super::{
    entries::{is_hidden, is_not_found},
    ignore_rules::IgnoreRules,
    permissions::{DirectoryAccess, describe_error, mark_owner_only, restrict_item},
    read::{FileReader, Stat},
    scope::DirectorySource,
};
use crate::{
    Item, Listing, SourceError, files,
    parallel::{ByteBudget, get_worker_count},
};

/// The number of entries per task, so that one flat directory uses all cores.
const CHUNK_ENTRIES: usize = 256;
const PAGE_BYTES: usize = 1 << 20;
/// The maximum number of queued tasks that each read one large or parsed file. Further files are read inline.
const MAX_QUEUED_FILES: usize = 4096;

struct Walker<'a> {
    source: &'a DirectorySource,
    listing: &'a dyn Listing,
    reader: FileReader<'a>,
    queued_file_count: AtomicUsize,
    budget: ByteBudget,
    error: OnceLock<SourceError>,
}

/// A directory whose entries are being visited. Its `prefix` is empty or ends in `/`.
struct Directory {
    prefix: String,
    ignore_rules: IgnoreRules,
    access: DirectoryAccess,
}

pub(super) fn walk_tree(source: &DirectorySource, listing: &dyn Listing) -> Result<(), SourceError> {
    let walker = Walker {
        source,
        listing,
        reader: FileReader::new(source, listing.source_id()),
        queued_file_count: AtomicUsize::new(0),
        budget: ByteBudget::default(),
        error: OnceLock::new(),
    };
    // A dedicated pool: these threads block on the store, which must not stall other users of rayon.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(get_worker_count()).build();
    let pool = pool.map_err(|error| SourceError::Other(error.into()))?;
    let access = DirectoryAccess::from_root(&source.root).map_err(|error| source.build_root_error(&error))?;
    pool.scope(|scope| walker.visit_directory(scope, String::new(), &IgnoreRules::default(), access));
    walker.error.into_inner().map_or(Ok(()), Err)
}

impl Walker<'_> {
    fn visit_directory<'s>(
        &'s self,
        scope: &Scope<'s>,
        prefix: String,
        parent_rules: &IgnoreRules,
        access: DirectoryAccess,
    ) {
        if self.error.get().is_some() {
            return;
        }
        match self.visit_entries(scope, &prefix, parent_rules, access) {
            Ok(()) => {}
            Err(error) if prefix.is_empty() => drop(self.error.set(self.source.build_root_error(&error))),
            Err(error) if is_not_found(&error) => {}
            Err(error) => self.send_page(vec![build_unlisted_item(&prefix, &error)]),
        }
    }

    fn visit_entries<'s>(
        &'s self,
        scope: &Scope<'s>,
        prefix: &str,
        parent_rules: &IgnoreRules,
        access: DirectoryAccess,
    ) -> io::Result<()> {
        let path = self.source.root.join(prefix);
        let mut entries = fs::read_dir(&path)?;
        let access = if prefix.is_empty() { access } else { access.enter_directory(&path)? };
        let directory = Directory {
            prefix: prefix.to_owned(),
            ignore_rules: parent_rules.enter_directory(&path, prefix.len())?,
            access,
        };
        let mut next_chunk = move || entries.by_ref().take(CHUNK_ENTRIES).collect::<io::Result<Vec<_>>>();
        let first_chunk = next_chunk()?;
        if first_chunk.len() < CHUNK_ENTRIES {
            if first_chunk.iter().all(is_hidden) {
                self.send_page(vec![Item::EmptyDirectory(directory.prefix.clone())]);
            }
            self.visit_chunk(scope, &directory, &first_chunk);
            return Ok(());
        }
        std::iter::once(Ok(first_chunk))
            .chain(std::iter::repeat_with(next_chunk))
            .take_while(|chunk| self.error.get().is_none() && !chunk.as_ref().is_ok_and(Vec::is_empty))
            .fuse()
            .par_bridge()
            .try_for_each(|chunk| chunk.map(|chunk| self.visit_chunk(scope, &directory, &chunk)))
    }

    fn visit_chunk<'s>(&'s self, scope: &Scope<'s>, directory: &Directory, entries: &[DirEntry]) {
        let (mut page, mut page_bytes) = (Vec::with_capacity(entries.len()), 0);
        let mut id = directory.prefix.clone();
        for entry in entries {
            let Some(item) = self.visit_entry(scope, directory, entry, &mut id) else { continue };
            page_bytes += item.estimate_size_bytes();
            page.push(item);
            if page_bytes > PAGE_BYTES {
                self.send_page(std::mem::take(&mut page));
                page_bytes = 0;
                if self.error.get().is_some() {
                    return;
                }
            }
        }
        self.send_page(page);
    }

    /// `id` is a buffer that starts with the directory's prefix.
    fn visit_entry<'s>(
        &'s self,
        scope: &Scope<'s>,
        directory: &Directory,
        entry: &DirEntry,
        id: &mut String,
    ) -> Option<Item> {
        let raw_name = entry.file_name();
        let name = raw_name.to_string_lossy();
        id.truncate(directory.prefix.len());
        id.push_str(&name);
        let file_type = match entry.file_type() {
            Ok(file_type) => file_type,
            Err(error) => return (!is_not_found(&error)).then(|| build_unlisted_item(id, &error)),
        };
        if !self.source.is_included(id, &name, file_type.is_dir(), &directory.ignore_rules) {
            return None;
        }
        if !file_type.is_dir() && !file_type.is_file() {
            return Some(Item::Skipped(None));
        }
        if matches!(name, std::borrow::Cow::Owned(_)) {
            return Some(files::build_failed_item(id, "its name is not valid UTF-8; rename it"));
        }
        if file_type.is_dir() {
            let (prefix, ignore_rules, access) =
                (format!("{id}/"), directory.ignore_rules.clone(), directory.access);
            scope.spawn(move |scope| self.visit_directory(scope, prefix, &ignore_rules, access));
            return None;
        }
        if self.source.is_credential(id) {
            return Some(Item::Credential(id.clone()));
        }
        let metadata = match entry.metadata() {
            Ok(metadata) => metadata,
            Err(error) => {
                return (!is_not_found(&error)).then(|| Item::Failed(describe_error(id, "read", &error)));
            }
        };
        let (stat, is_owner_only) =
            (Stat::from_metadata(&metadata), directory.access.is_owner_only(metadata.mode()));
        let cached_item = match is_owner_only {
            true => self.listing.lookup_cached_failure(
                mark_owner_only(stat.compute_token(id)),
                id,
                &DocumentAcl::nobody(),
            ),
            false => {
                files::lookup_cached_item(self.listing, id, stat.compute_token(id), &DocumentAcl::default())
            }
        };
        cached_item.or_else(|| self.read_or_spawn(scope, id, stat, is_owner_only))
    }

    /// Returns the item of a small text file. Any other file is sent separately, and the result is `None`.
    fn read_or_spawn<'s>(
        &'s self,
        scope: &Scope<'s>,
        id: &str,
        stat: Stat,
        is_owner_only: bool,
    ) -> Option<Item> {
        if !is_owner_only
            && stat.size <= PAGE_BYTES as u64
            && truesync_extract::get_extractor_version(id) == 0
        {
            return self.reader.read_file(id, stat);
        }
        let id = id.to_owned();
        let read_and_send = move || {
            let _reservation = self.budget.reserve(stat.size);
            if self.error.get().is_none()
                && let Some(item) = self.reader.read_file(&id, stat)
            {
                self.send_page(if is_owner_only { restrict_item(item) } else { vec![item] });
            }
        };
        if self.queued_file_count.load(Relaxed) >= MAX_QUEUED_FILES {
            read_and_send();
            return None;
        }
        self.queued_file_count.fetch_add(1, Relaxed);
        scope.spawn(move |_| {
            self.queued_file_count.fetch_sub(1, Relaxed);
            read_and_send();
        });
        None
    }

    fn send_page(&self, page: Vec<Item>) {
        if let Err(error) = self.listing.send(page) {
            let _ = self.error.set(error);
        }
    }
}

fn build_unlisted_item(prefix: &str, error: &io::Error) -> Item {
    Item::Unlisted(describe_error(prefix, "list", error))
}
