//! Pins a model on the hub to a commit, and makes its files available.

use std::cell::LazyCell;

use truesync_http::CancellationToken;

use super::{
    cache::ModelCache,
    client::HubClient,
    manifest::{FileEntry, Manifest},
    settings::HubSettings,
};
use crate::{error::EmbedError, local::spec::ModelSpec};

const DEFAULT_REVISION: &str = "main";
/// Models whose built-in pin is that of another repository, which has their ONNX export.
const EXPORT_REPOSITORIES: [(&str, &str); 1] =
    [("sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2")];

pub(in crate::local) struct HubModel<'a> {
    settings: &'a HubSettings,
    /// The repository that has the files.
    name: &'a str,
    revision: String,
    built_in_manifest: Option<Manifest>,
    cache: ModelCache,
}

impl<'a> HubModel<'a> {
    pub fn new(settings: &'a HubSettings, name: &'a str, revision: Option<&str>) -> Result<Self, EmbedError> {
        if name.split('/').count() != 2 || !has_valid_segments(name) || name.contains("--") {
            return Err(EmbedError::Configuration(format!(
                "`embeddings.model` is {name:?}, which is neither a directory nor OWNER/NAME on the hub; set it to a \
                 model such as \"sentence-transformers/all-MiniLM-L6-v2\", or set `embeddings.url` for a server's model"
            )));
        }
        if let Some(revision) = revision.filter(|revision| !has_valid_segments(revision)) {
            return Err(EmbedError::Configuration(format!(
                "`embeddings.revision` is {revision:?}; set it to a commit, a tag or a branch"
            )));
        }
        let export = EXPORT_REPOSITORIES.iter().find(|(original, _)| *original == name);
        let pinned_name = export.map_or(name, |(_, repository)| repository);
        let built_in_manifest = Manifest::find_built_in(pinned_name)
            .filter(|manifest| revision.is_none_or(|revision| revision == manifest.commit));
        let (name, revision) = match &built_in_manifest {
            Some(manifest) => (pinned_name, manifest.commit.clone()),
            None => (name, revision.unwrap_or(DEFAULT_REVISION).to_owned()),
        };
        let cache = ModelCache::new(&settings.cache_directory, name);
        Ok(Self { settings, name, revision, built_in_manifest, cache })
    }

    /// Returns the pin, if it is known without the network.
    pub fn find_manifest(&self) -> Option<Manifest> {
        self.built_in_manifest.clone().or_else(|| self.cache.read_manifest(&self.revision))
    }

    /// Returns the commit and the specification. Sends no request if an earlier call succeeded with this cache.
    pub fn fetch_model(&self, cancellation: &CancellationToken) -> Result<(String, ModelSpec), EmbedError> {
        let client = LazyCell::new(|| HubClient::new(self.settings, self.name, cancellation));
        let get_client = || client.as_ref().map_err(EmbedError::clone);
        let verified_files =
            self.cache.read_manifest(&self.revision).map_or_default(|manifest| manifest.files);
        let manifest = match self.find_manifest() {
            Some(manifest) => manifest,
            None if self.settings.is_offline
                && let Some(model) = self.read_existing_snapshot() =>
            {
                return Ok(model);
            }
            None => get_client()?.fetch_manifest(&self.revision)?,
        };
        let (commit, mut used_files) = (&manifest.commit, Vec::new());
        let spec = ModelSpec::read(self.name, &mut |name| {
            let Some(file) = manifest.find_file(name) else { return Ok(None) };
            let path = self.cache.get_snapshot_path(commit, name);
            // A file is hashed once. After that, its size is enough to detect a deletion or a truncation.
            let is_cached = if verified_files.iter().any(|verified| verified.path == name) {
                path.metadata().is_ok_and(|metadata| metadata.len() == file.size)
            } else {
                file.verify_file(&path).unwrap_or(false)
            };
            if !is_cached {
                self.download_file(get_client()?, commit, file, cancellation)?;
            }
            used_files.push(file.clone());
            Ok(Some(path))
        })?;
        if !used_files.iter().map(|file| &file.path).eq(verified_files.iter().map(|file| &file.path)) {
            self.write_pin(&Manifest { commit: commit.clone(), files: used_files });
        }
        Ok((manifest.commit, spec))
    }

    fn download_file(
        &self,
        client: &HubClient,
        commit: &str,
        file: &FileEntry,
        cancellation: &CancellationToken,
    ) -> Result<(), EmbedError> {
        let report_progress = |downloaded_bytes: u64| {
            let (model, total_bytes) = (self.name, file.size);
            tracing::info!(
                model,
                file = file.path,
                downloaded_bytes,
                total_bytes,
                "downloading a model file"
            );
        };
        let fetch_range = |offset| {
            report_progress(offset);
            client.fetch_range(commit, file, offset)
        };
        self.cache.install_file(commit, file, &fetch_range, cancellation)?;
        report_progress(file.size);
        Ok(())
    }

    /// Stored settings name the commit, so the manifest is written under that as well.
    fn write_pin(&self, manifest: &Manifest) {
        for revision in [&manifest.commit, &self.revision] {
            // A read-only cache that has all the files is still usable.
            if let Err(error) = self.cache.write_manifest(revision, manifest) {
                tracing::warn!(model = self.name, %error, "cannot pin the model, so each run verifies it again");
                return;
            }
        }
    }

    /// Reads a snapshot that only `huggingface_hub` has downloaded, whose checksums are unknown.
    fn read_existing_snapshot(&self) -> Option<(String, ModelSpec)> {
        let commit = self.cache.read_reference(&self.revision)?;
        let find_file =
            |name: &str| Some(self.cache.get_snapshot_path(&commit, name)).filter(|path| path.is_file());
        let spec = ModelSpec::read(self.name, &mut |name| Ok(find_file(name))).ok()?;
        // A transformer's snapshot without this file may have been downloaded without its pooling settings.
        let is_complete = spec.max_tokens.is_none() || find_file("modules.json").is_some();
        is_complete.then_some((commit, spec))
    }
}

fn has_valid_segments(path: &str) -> bool {
    path.len() <= 200 && path.split('/').all(truesync_http::is_path_segment)
}
