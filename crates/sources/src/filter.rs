use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{Description, SourceError};

/// `include` and `exclude`: gitignore-style patterns over paths with `/`.
#[derive(Clone, Debug, Default)]
pub struct PathFilter {
    include: Option<Patterns>,
    exclude: Option<Patterns>,
}

#[derive(Clone, Debug)]
struct Patterns {
    texts: Vec<String>,
    matcher: Gitignore,
}

impl PathFilter {
    /// Accepts the paths that match `include` (all paths, if it is empty) and do not match `exclude`.
    pub fn new(include: &[String], exclude: &[String]) -> Result<Self, SourceError> {
        Ok(Self { include: Patterns::new("include", include)?, exclude: Patterns::new("exclude", exclude)? })
    }

    /// Whether the file at `path` is in scope.
    pub(crate) fn is_file_included(&self, path: &str) -> bool {
        self.include.as_ref().is_none_or(|include| include.matches(path, false))
            && !self.exclude.as_ref().is_some_and(|exclude| exclude.matches(path, false))
    }

    /// Whether an `include` pattern is the path or the name of the file, with no wildcard.
    pub(crate) fn includes_exactly(&self, path: &str) -> bool {
        let mut patterns = self.include.iter().flat_map(|include| &include.texts);
        patterns.any(|pattern| {
            pattern.trim_prefix("./").trim_prefix('/') == path || path.rsplit('/').next() == Some(pattern)
        })
    }

    /// Whether an `include` pattern ends in `extension`, alone or among alternatives as in `*.{png,jpg}`.
    pub(crate) fn includes_extension(&self, extension: &str) -> bool {
        let patterns = self
            .include
            .iter()
            .flat_map(|include| &include.texts)
            .filter(|pattern| !pattern.starts_with('!'));
        let mut extensions = patterns
            .filter_map(|pattern| pattern.rsplit_once('.'))
            .flat_map(|(_, text)| text.split(['{', ',', '}']));
        extensions.any(|other| other.eq_ignore_ascii_case(extension))
    }

    pub(crate) fn is_directory_included(&self, path: &str) -> bool {
        !self.exclude.as_ref().is_some_and(|exclude| exclude.matches(path, true))
    }

    pub(crate) fn describe(&self, mut description: Description) -> Description {
        for (setting, patterns) in [("include", &self.include), ("exclude", &self.exclude)] {
            if let Some(patterns) = patterns {
                description = description.scoped_by(setting, patterns.texts.clone());
            }
        }
        description
    }
}

impl Patterns {
    fn new(setting: &str, patterns: &[String]) -> Result<Option<Self>, SourceError> {
        if patterns.is_empty() {
            return Ok(None);
        }
        let to_configuration_error =
            |error| SourceError::Configuration(format!("{setting}: {error}; correct the pattern"));
        let mut texts = patterns.to_vec();
        // Order matters only if there is a negated pattern.
        if !texts.iter().any(|pattern| pattern.starts_with('!')) {
            texts.sort();
            texts.dedup();
        }
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for pattern in &texts {
            // No id starts with `./`, so such a pattern is anchored at the root.
            let anchored = pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern);
            builder.add_line(None, anchored).map_err(to_configuration_error)?;
        }
        Ok(Some(Self { matcher: builder.build().map_err(to_configuration_error)?, texts }))
    }

    fn matches(&self, path: &str, is_directory: bool) -> bool {
        self.matcher.matched_path_or_any_parents(path.trim_start_matches('/'), is_directory).is_ignore()
    }
}
