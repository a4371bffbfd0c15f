//! Rejects two directory sources that would store the same file with different ACLs.

use std::collections::BTreeMap;

use truesync_sources::{Description, DirectorySource};
use truesync_store::Store;

use super::{
    directory_access::{DirectoryAccess, is_directory_scope},
    options::SyncOptions,
    state::SourceState,
};
use crate::{Error, Result};

/// Returns the stored and configured directory sources other than `name`, if that is a directory source itself.
pub(crate) fn list_other_directories(
    store: &mut dyn Store,
    name: &str,
    description: &Description,
    options: &SyncOptions,
) -> Result<Vec<DirectoryAccess>> {
    if !is_directory_scope(&description.scope) {
        return Ok(Vec::new());
    }
    let mut directories = BTreeMap::new();
    for summary in store.list_sources()?.into_iter().filter(|summary| summary.name != name) {
        let state = SourceState::parse(&summary.state)?;
        // Format 1 did not store the access settings. The source's next run does.
        if let Some(access) = state.access
            && let Some(directory) = DirectoryAccess::from_scope(&summary.name, &state.scope, access.rules)
        {
            directories.insert(summary.name, directory);
        }
    }
    for configured in options.configured_directories.iter() {
        if configured.name != name && configured.path.is_dir() {
            let stored_rules = directories.remove(&configured.name).map_or_default(|stored| stored.rules);
            let mut directory = configured.clone();
            directory.rules = stored_rules.merge(&configured.rules);
            directories.insert(configured.name.clone(), directory);
        }
    }
    Ok(directories.into_values().collect())
}

/// Fails if a file is in the scope of `directory` and of one of `others`, and they give it different ACLs.
pub(super) fn check_overlap(directory: &DirectoryAccess, others: &[DirectoryAccess]) -> Result<()> {
    if others.is_empty() {
        return Ok(());
    }
    let source = directory.open()?;
    for other in others {
        // A directory that cannot be opened shares no file.
        let Ok(other_source) = other.open() else { continue };
        if source.root().starts_with(other_source.root()) {
            check_nested((other, &other_source), (directory, &source))?;
        } else {
            check_nested((directory, &source), (other, &other_source))?;
        }
    }
    Ok(())
}

fn check_nested(
    (outer, outer_source): (&DirectoryAccess, &DirectorySource),
    (inner, inner_source): (&DirectoryAccess, &DirectorySource),
) -> Result<()> {
    let Ok(relative_path) = inner_source.root().strip_prefix(outer_source.root()) else { return Ok(()) };
    let prefix = match relative_path.to_string_lossy().as_ref() {
        "" => String::new(),
        path => format!("{path}/"),
    };
    let has_different_acls =
        |id: &str| outer.rules.get_acl(&format!("{prefix}{id}")) != inner.rules.get_acl(id);
    let normalized_prefix = truesync_core::normalize_path(&prefix);
    let outer_paths = outer.rules.iter_paths().filter_map(|path| path.strip_prefix(&*normalized_prefix));
    if !outer_paths.chain(inner.rules.iter_paths()).chain([""]).any(has_different_acls) {
        return Ok(());
    }
    let Some(id) = outer_source.find_shared_file(inner_source, &prefix, has_different_acls) else {
        return Ok(());
    };
    Err(Error::Configuration(format!(
        "the sources {outer} and {inner} overlap and have different access settings, so {path} would be stored with \
        two ACLs; use one source with `acl_by_path`, add the files to `exclude` of {outer}, or remove one of the sources",
        outer = outer.name,
        inner = inner.name,
        path = inner_source.root().join(id).display(),
    )))
}
