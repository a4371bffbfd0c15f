//! The methods of [`Mirror`] that read on behalf of a caller.

use truesync_embed::compute_query_vector;
use truesync_store::{StoredDocument, derived::Model};

use super::{SearchCache, SearchMode, SearchQuery, SearchResults, filter::Filter, ranking::find_hits};
use crate::{
    Caller, Error, Mirror, Result, SyncOptions,
    derive::{Pipeline, open_model},
    validate_source_name,
};

impl Mirror {
    /// Returns the best passages for `query`, after chunking the documents that have changed. The embedder of
    /// `pipeline`, which may be empty, embeds the query if it is the model of the stored vectors.
    ///
    /// [`MirrorPool::search`](crate::MirrorPool::search) is faster for repeated searches, because it keeps caches.
    pub fn search(
        &mut self,
        query: &SearchQuery,
        pipeline: &Pipeline,
        options: &SyncOptions,
    ) -> Result<SearchResults> {
        let update_result = if self.is_keyword_index_current()? {
            Ok(())
        } else {
            self.update_keyword_index(pipeline, options)
        };
        self.search_index(query, pipeline, &SearchCache::default(), update_result)
    }

    /// Returns the document if `caller` may read it. A forbidden document, a missing one and an unknown source all
    /// give `None`.
    pub fn get_readable_document(
        &mut self,
        source: &str,
        external_id: &str,
        caller: &Caller,
    ) -> Result<Option<StoredDocument>> {
        let reader = self.resolve_caller(caller)?;
        if validate_source_name(source).is_err() || external_id.contains('\0') {
            return Ok(None);
        }
        Ok(self
            .store
            .get_document(source, external_id)?
            .filter(|document| reader.can_read(&document.parse_acl())))
    }

    /// Returns the name of the active embedding model and of the one that is to replace it, if they exist.
    pub fn list_model_names(&mut self) -> Result<Vec<String>> {
        Ok(self.get_derived_store()?.list_models()?.into_iter().map(|model| model.name).collect())
    }

    /// `update_result` is the outcome of bringing the keyword index up to date.
    pub(crate) fn search_index(
        &mut self,
        query: &SearchQuery,
        pipeline: &Pipeline,
        cache: &SearchCache,
        update_result: Result<()>,
    ) -> Result<SearchResults> {
        query.validate()?;
        for source in &query.sources {
            self.load_state(source)?;
        }
        let mut warnings = Vec::new();
        match update_result {
            Ok(()) => {}
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            // Deletes and ACL changes do not depend on the update, so an index that lags is still safe to search.
            Err(error) if self.has_keyword_index()? => {
                warnings.push(format!(
                    "new and edited documents may be missing, as they could not be indexed: {error}"
                ));
            }
            Err(error) => return Err(error),
        }
        loop {
            let model = self.get_derived_store()?.list_models()?.into_iter().find(|model| model.active);
            let (mode, query_vector) = match (query.mode, &model) {
                (Some(SearchMode::Keyword), _) | (None, None) => (SearchMode::Keyword, Vec::new()),
                (Some(mode), None) if self.select_sources(None)?.is_empty() => {
                    return Ok(SearchResults { hits: Vec::new(), mode, warnings });
                }
                (Some(mode), None) => {
                    return Err(Error::Configuration(format!(
                        "a {mode} search needs vectors, and the database has none; set `model` in [derive.embeddings] and \
                         sync again, or use the mode keyword"
                    )));
                }
                (mode, Some(_)) if query.vector.is_none() && query.text.trim().is_empty() => {
                    return Ok(SearchResults {
                        hits: Vec::new(),
                        mode: mode.unwrap_or(SearchMode::Hybrid),
                        warnings,
                    });
                }
                (mode, Some(model)) => match self.embed_query(query, model, pipeline, cache) {
                    Ok(vector) => (mode.unwrap_or(SearchMode::Hybrid), vector),
                    Err(error) if mode.is_some() || query.vector.is_some() => return Err(error),
                    Err(error) => {
                        warnings.push(format!(
                            "only keywords were searched, as the query could not be embedded: {error}"
                        ));
                        (SearchMode::Keyword, Vec::new())
                    }
                },
            };
            // Resolved after the embedder has responded, so that the memberships are as recent as the ACLs.
            let filter = &Filter { query, reader: self.resolve_caller(&query.caller)? };
            let mut hits = None;
            self.get_derived_store()?.read_snapshot(&mut |snapshot| {
                let state = snapshot.get_index_state()?;
                if mode == SearchMode::Keyword || state.model_id == model.as_ref().map(|model| model.id) {
                    hits = Some(find_hits(snapshot, &state, filter, cache, mode, &query_vector)?);
                }
                Ok(())
            })?;
            // Otherwise another model has become active, and the query is embedded again.
            if let Some(hits) = hits {
                return Ok(SearchResults { hits, mode, warnings });
            }
        }
    }

    fn embed_query(
        &mut self,
        query: &SearchQuery,
        model: &Model,
        pipeline: &Pipeline,
        cache: &SearchCache,
    ) -> Result<Vec<f32>> {
        if let Some(vector) = &query.vector {
            if vector.len() == model.dimensions && vector.iter().all(|component| component.is_finite()) {
                return Ok(vector.clone());
            }
            return Err(Error::Configuration(format!(
                "`vector` must have {} finite components, and has {}; embed the query with the model {:?}",
                model.dimensions,
                vector.iter().filter(|component| component.is_finite()).count(),
                model.name
            )));
        }
        let configured = pipeline.embedder.as_ref();
        let cached = cache.embedder.try_read().ok().and_then(|cached| cached.clone());
        let embedder = match (configured, cached) {
            (Some(embedder), _) if embedder.get_model_name() == model.name => embedder.clone(),
            (_, Some((model_id, embedder))) if model_id == model.id => embedder,
            _ => {
                let embedder = open_model(self.get_derived_store()?, model, configured)?;
                if let Ok(mut cached) = cache.embedder.try_write() {
                    *cached = Some((model.id, embedder.clone()));
                }
                embedder
            }
        };
        Ok(compute_query_vector(&*embedder, &query.text, model.dimensions)?)
    }
}
