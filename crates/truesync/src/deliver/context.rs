//! What the indexes of one delivery share.

use std::collections::BTreeSet;

use truesync_store::{
    delivery::{ChunkedDocument, DeliveryStore, DocumentKey, SourceProgress},
    derived::{CHUNK_REVISION_SETTING, EMBEDDINGS_STEP, Model},
};
use truesync_targets::VectorUse;

use super::{NamedTarget, report::DeliveryReport};
use crate::{Error, Mirror, Result, SyncOptions, derive::Pipeline};

pub(super) struct DeliveryContext<'a> {
    pub mirror: &'a mut Mirror,
    pub options: &'a SyncOptions,
    pub sources: Option<BTreeSet<String>>,
    /// Whether each entry needs a vector.
    pub uses_vectors: bool,
    /// Whether the database has a model, or is about to get one.
    pub has_embeddings: bool,
    /// The active model, if `uses_vectors`.
    pub model: Option<Model>,
    /// Whether this run retries rejected documents and held deletes, which it always does if they are revocations.
    pub retries_failures: bool,
    pub report: DeliveryReport,
    /// The form of `report.error` that is stored.
    pub stored_error: Option<String>,
}

impl Mirror {
    pub(super) fn get_delivery_store(&mut self) -> Result<&mut dyn DeliveryStore> {
        let message = "this store does not support targets; implement DeliveryStore for it";
        self.store.as_delivery_store().ok_or_else(|| Error::Configuration(message.to_owned()))
    }

    /// Fails if `target` selects a source that is neither in the database nor in its config. A misspelled name would
    /// delete the entries of the source that was meant.
    pub fn check_target_sources(&mut self, target: &NamedTarget) -> Result<()> {
        let stored_sources = self.get_delivery_store()?.list_source_progress()?;
        for name in target.sources.iter().flatten() {
            if !target.configured_sources.contains(name)
                && !stored_sources.iter().any(|source| source.name == *name)
            {
                return Err(Error::Configuration(format!(
                    "there is no source named {name:?}; correct the target's `sources`"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn get_active_model(&mut self) -> Result<Option<Model>> {
        Ok(self.get_derived_store()?.list_models()?.into_iter().find(|model| model.active))
    }

    /// Returns a text that changes when `model` or the chunks of an unchanged document do.
    pub(super) fn get_content_version(&mut self, model: Option<&Model>) -> Result<String> {
        let chunk_revision = self.get_derived_store()?.get_setting(CHUNK_REVISION_SETTING)?;
        Ok(format!("{} {}", model.map_or(0, |model| model.id), chunk_revision.unwrap_or_default()))
    }
}

impl<'a> DeliveryContext<'a> {
    pub fn new(
        mirror: &'a mut Mirror,
        target: &NamedTarget,
        pipeline: &Pipeline,
        options: &'a SyncOptions,
    ) -> Result<Self> {
        mirror.check_target_sources(target)?;
        let model = mirror.get_active_model()?;
        let has_embeddings = model.is_some()
            || pipeline.embedder.is_some()
            || mirror.get_derived_store()?.list_steps()?.iter().any(|step| step == EMBEDDINGS_STEP);
        let uses_vectors = match target.target.describe().vectors {
            VectorUse::Required => true,
            VectorUse::Optional => has_embeddings,
            VectorUse::Unused => false,
        };
        Ok(Self {
            mirror,
            options,
            sources: target.sources.clone(),
            uses_vectors,
            has_embeddings,
            model: model.filter(|_| uses_vectors),
            retries_failures: true,
            report: DeliveryReport { target: target.name.clone(), ..DeliveryReport::default() },
            stored_error: None,
        })
    }

    pub fn get_store(&mut self) -> Result<&mut dyn DeliveryStore> {
        self.mirror.get_delivery_store()
    }

    /// Whether entries can be built, which is not so before the first vector is stored.
    pub fn can_build_entries(&self) -> bool {
        !self.uses_vectors || self.model.is_some()
    }

    pub fn has_model_changed(&mut self) -> Result<bool> {
        Ok(self.uses_vectors && self.mirror.get_active_model()? != self.model)
    }

    fn is_selected(&self, source: &str) -> bool {
        self.sources.as_ref().is_none_or(|sources| sources.contains(source))
    }

    /// Returns the sources that the target receives, removed ones included.
    pub fn list_selected_sources(&mut self) -> Result<Vec<SourceProgress>> {
        let mut sources = self.get_store()?.list_source_progress()?;
        sources.retain(|source| self.is_selected(&source.name));
        Ok(sources)
    }

    /// Returns the number of documents in the sources that the target receives.
    pub fn count_documents(&mut self) -> Result<u64> {
        let statuses = self.mirror.list_statuses()?.into_iter();
        Ok(statuses
            .filter(|status| self.is_selected(&status.source))
            .map(|status| status.document_count)
            .sum())
    }

    /// Returns the document of each of `keys`, or `None` if the target must not have it.
    pub fn read_documents(
        &mut self,
        keys: &[DocumentKey],
        includes_chunks: bool,
    ) -> Result<Vec<Option<ChunkedDocument>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let store = self.mirror.get_delivery_store()?;
        let mut documents = store.get_chunked_documents(keys, self.model.as_ref(), includes_chunks)?;
        for (key, document) in keys.iter().zip(&mut documents) {
            if !self.is_selected(&key.source_id) {
                *document = None;
            }
        }
        Ok(documents)
    }

    /// Keeps the first error of the run.
    pub fn record_error(&mut self, error: &Error) {
        if self.report.error.is_none() {
            self.report.error = Some(error.to_string());
            self.stored_error = Some(crate::sync::truncate_error_message(&error.redacted_message()));
        }
    }
}
