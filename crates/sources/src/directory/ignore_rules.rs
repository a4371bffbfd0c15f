use std::{fs, io, path::Path, sync::Arc};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::entries::is_not_found;

/// Later files take precedence.
pub(super) const FILE_NAMES: [&str; 2] = [".gitignore", ".ignore"];
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The ignore rules of a directory and of its ancestors up to the root.
#[derive(Clone, Default)]
pub(super) struct IgnoreRules(Option<Arc<DirectoryRules>>);

struct DirectoryRules {
    patterns: Gitignore,
    /// The length of this directory's id prefix.
    prefix_length: usize,
    parent: IgnoreRules,
}

impl IgnoreRules {
    /// Adds the ignore files of `directory`. Fails if one is unreadable, because the scope is then unknown.
    pub fn enter_directory(&self, directory: &Path, prefix_length: usize) -> io::Result<Self> {
        let mut builder = None;
        for name in FILE_NAMES {
            let add_file_name = |error: io::Error| io::Error::other(format!("{name}: {error}"));
            let path = directory.join(name);
            match fs::metadata(&path) {
                Ok(metadata) if metadata.len() > MAX_FILE_BYTES => {
                    return Err(add_file_name(io::ErrorKind::FileTooLarge.into()));
                }
                Ok(metadata) if metadata.is_file() => {}
                Err(error) if !is_not_found(&error) => return Err(error),
                _ => continue,
            }
            let bytes = fs::read(&path).map_err(add_file_name)?;
            let builder = builder.get_or_insert_with(|| GitignoreBuilder::new("."));
            for line in truesync_extract::UTF_8.decode(&bytes).0.lines() {
                // Skip invalid patterns, as git does.
                let _ = builder.add_line(None, line);
            }
        }
        let Some(builder) = builder else { return Ok(self.clone()) };
        let patterns = builder.build().map_err(io::Error::other)?;
        Ok(Self(Some(Arc::new(DirectoryRules { patterns, prefix_length, parent: self.clone() }))))
    }

    pub fn is_ignored(&self, id: &str, is_directory: bool) -> bool {
        std::iter::successors(self.0.as_deref(), |rules| rules.parent.0.as_deref())
            .map(|rules| rules.patterns.matched(&id[rules.prefix_length..], is_directory))
            .find(|rule_match| !rule_match.is_none())
            .is_some_and(|rule_match| rule_match.is_ignore())
    }
}
