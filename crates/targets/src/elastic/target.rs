use serde::Serialize;
use serde_json::{Value, json};
use truesync_connector::target::{
    Entry, EntryDigest, EntryFields, EntryId, ListedEntry, ListingSupport, RejectedEntry, Target,
    TargetDescription, TargetError, TargetResult,
};
use truesync_http::{HttpRequest, Method};

use super::{
    bulk::{self, BulkBody},
    mapping::{self, Engine},
};
use crate::{
    names::IndexName,
    server::{Server, build_missing_staged_error, build_response_error, check_dimensions},
};

const MARKER_ID: &str = "truesync-marker";
/// The default of `index.max_result_window`.
const MAX_PAGE_SIZE: usize = 10_000;

#[derive(Clone)]
pub(crate) struct ElasticTarget {
    engine: Engine,
    server: Server,
    name: IndexName,
    description: TargetDescription,
    /// The index that `name` resolved to earlier in this run.
    concrete_name: Option<String>,
}

#[derive(Serialize)]
struct Source<'a> {
    #[serde(flatten)]
    fields: &'a EntryFields,
    /// A listing sorts by this copy of `_id`.
    truesync_id: EntryId,
    truesync_digest: EntryDigest,
    #[serde(skip_serializing_if = "Option::is_none")]
    vector: &'a Option<Vec<f32>>,
}

fn build_own_entry_query() -> Value {
    json!({"exists": {"field": "truesync_id"}})
}

fn build_marker_query() -> Value {
    json!({"ids": {"values": [MARKER_ID]}})
}

fn build_alias_filter() -> Value {
    json!({"bool": {"must_not": [build_marker_query()]}})
}

impl ElasticTarget {
    pub fn new(
        engine: Engine,
        server: Server,
        name: IndexName,
        mut description: TargetDescription,
    ) -> TargetResult<Self> {
        if name.format_name().contains(char::is_uppercase) {
            return Err(TargetError::Configuration("the index name in `to` must be lowercase".to_owned()));
        }
        (description.listing, description.has_marker) = (ListingSupport::Complete, true);
        Ok(Self { engine, server, name, description, concrete_name: None })
    }

    /// Returns the index that `name` is or is an alias of, and its mapped fields.
    fn resolve_index(&self, name: &IndexName) -> TargetResult<Option<(String, Value)>> {
        let request = self.server.build_request(Method::GET, &[&name.format_name(), "_mapping"], &[]);
        let Some(response) = self.server.send_if_found(request)? else { return Ok(None) };
        match response.as_object().map_or_default(|indexes| indexes.iter().collect::<Vec<_>>())[..] {
            [(concrete_name, index)] => {
                Ok(Some((concrete_name.clone(), index["mappings"]["properties"].clone())))
            }
            _ => Err(TargetError::Configuration(
                "the name in `to` must be one index, or an alias of one".to_owned(),
            )),
        }
    }

    fn get_concrete_name(&mut self) -> TargetResult<Option<String>> {
        if self.concrete_name.is_none() {
            self.concrete_name = self.resolve_index(&self.name)?.map(|(concrete_name, _)| concrete_name);
        }
        Ok(self.concrete_name.clone())
    }

    fn send_bulk(
        &self,
        index: &str,
        requires_alias: bool,
        body: BulkBody,
    ) -> TargetResult<Vec<RejectedEntry>> {
        let query = [
            ("require_alias", if requires_alias { "true" } else { "false" }),
            ("filter_path", bulk::RESPONSE_FILTER),
        ];
        let request = self.server.build_request(Method::POST, &[index, "_bulk"], &query);
        let request =
            HttpRequest { body: body.bytes, ..request.with_header("content-type", "application/x-ndjson") };
        bulk::list_rejected_items(&self.server.send(request)?, body.action_count)
    }

    /// Without `require_alias`, a write to an index that was dropped would create one with guessed types.
    fn index_documents(&self, body: BulkBody) -> TargetResult<Vec<RejectedEntry>> {
        let name = self.name.format_name();
        self.send_bulk(&name, self.concrete_name.as_ref() != Some(&name), body)
    }

    /// Returns the hits, or `None` if one of `indexes` is missing.
    fn search_hits(&self, indexes: &str, body: &Value) -> TargetResult<Option<Vec<Value>>> {
        let query = [("allow_partial_search_results", "false"), ("track_total_hits", "false")];
        let request = self.server.build_json_request(Method::POST, &[indexes, "_search"], &query, body);
        let Some(mut response) = self.server.send_if_found(request)? else { return Ok(None) };
        match response.pointer_mut("/hits/hits").map(Value::take) {
            Some(Value::Array(hits)) => Ok(Some(hits)),
            _ => Err(build_response_error("hits")),
        }
    }

    /// Returns the marker and one entry. The concrete name bypasses the alias's filter.
    fn search_marker(&self, concrete_name: &str) -> TargetResult<Option<Vec<Value>>> {
        let clauses = [(build_marker_query(), 2), (build_own_entry_query(), 1)]
            .map(|(filter, boost)| json!({"constant_score": {"filter": filter, "boost": boost}}));
        let body = json!({"size": 2, "_source": ["truesync_marker"], "query": {"bool": {"should": clauses}}});
        self.search_hits(&format!("{},{concrete_name}", self.name.format_name()), &body)
    }

    /// Adds `properties` to the index `existing`, or else creates an index with them.
    fn put_mapping(&mut self, existing: Option<&str>, properties: &Value) -> TargetResult<()> {
        let mappings = json!({"properties": properties});
        if let Some(index) = existing {
            return self
                .server
                .send(self.server.build_json_request(Method::PUT, &[index, "_mapping"], &[], &mappings))
                .map(drop);
        }
        let mut body = json!({"mappings": mappings, "aliases": {self.name.format_name(): {"filter": build_alias_filter()}}});
        if properties["vector"]["type"] == "knn_vector" {
            body["settings"] = json!({"index.knn": true});
        }
        let concrete_name = self.name.format_own_name(&format!("{:08x}", fastrand::u32(..)));
        self.server.send(self.server.build_json_request(Method::PUT, &[&concrete_name], &[], &body))?;
        self.concrete_name = Some(concrete_name);
        Ok(())
    }
}

impl Target for ElasticTarget {
    fn describe(&self) -> TargetDescription {
        self.description.clone()
    }

    fn upsert_entries(&mut self, entries: &[Entry], sequence: u64) -> TargetResult<Vec<RejectedEntry>> {
        let mut body = BulkBody::default();
        for Entry { id, fields, digest, vector } in entries {
            body.add_index_action(
                id,
                sequence,
                &Source { fields, truesync_id: *id, truesync_digest: *digest, vector },
            );
        }
        self.index_documents(body)
    }

    /// A versioned delete creates a missing index even with `require_alias`, so it never uses the alias.
    fn delete_entries(&mut self, ids: &[EntryId], sequence: u64) -> TargetResult<Vec<RejectedEntry>> {
        let Some(concrete_name) = self.get_concrete_name()? else { return Ok(Vec::new()) };
        let mut body = BulkBody::default();
        for id in ids {
            body.add_action("delete", id, sequence);
        }
        self.send_bulk(&concrete_name, false, body)
    }

    fn list_entries(&mut self, visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        self.refresh_index()?;
        let name = self.name.format_name();
        let foreign_query = json!({"bool": {"must_not": [build_own_entry_query(), build_marker_query()]}});
        match self.search_hits(&name, &json!({"size": 1, "_source": false, "query": foreign_query}))? {
            None => return Ok(()),
            Some(hits) if hits.is_empty() => {}
            Some(_) => visit(ListedEntry::Foreign),
        }
        // The sort key is unique and never changes, so paging needs no point in time.
        let mut body = json!({
            "size": self.description.batch_size.min(MAX_PAGE_SIZE),
            "_source": {"excludes": ["vector"]},
            "query": build_own_entry_query(),
            "sort": [{"truesync_id": {"order": "asc", "unmapped_type": "keyword"}}],
        });
        loop {
            let hits = self.search_hits(&name, &body)?.unwrap_or_default();
            let Some(last_hit) = hits.last() else { return Ok(()) };
            body["search_after"] = last_hit["sort"].clone();
            for hit in &hits {
                visit(ListedEntry::from_payload(hit["_id"].as_str().unwrap_or_default(), &hit["_source"]));
            }
        }
    }

    fn create_index(&mut self, dimensions: Option<usize>) -> TargetResult<bool> {
        let (existing, stored_properties) = self.resolve_index(&self.name)?.unzip();
        let stored_properties = stored_properties.unwrap_or_default();
        self.concrete_name.clone_from(&existing);
        check_dimensions(mapping::get_dimensions(&stored_properties["vector"]), dimensions)?;
        let mut properties = mapping::build_properties();
        if let Some(dimensions) = dimensions {
            properties["vector"] = mapping::build_vector_property(self.engine, dimensions);
        }
        // A filter on a field of another type could match more than the exact value.
        if stored_properties["acl"]["type"].as_str().is_some_and(|kind| kind != "keyword") {
            let cause = "the index maps `acl` to another type than keyword; deliver to a new index";
            return Err(TargetError::Configuration(cause.to_owned()));
        }
        let Some(missing_properties) = properties.as_object_mut() else { return Ok(false) };
        missing_properties.retain(|field, _| stored_properties[field].is_null());
        if missing_properties.is_empty() {
            return Ok(false);
        }
        match self.put_mapping(existing.as_deref(), &properties) {
            Err(error) if mapping::is_knn_plugin_missing(&error) => {
                tracing::warn!("OpenSearch has no k-NN plugin, so vectors are stored but cannot be searched");
                properties["vector"] = mapping::build_unindexed_vector_property();
                self.put_mapping(existing.as_deref(), &properties)?;
            }
            result => result?,
        }
        Ok(existing.is_none())
    }

    fn refresh_index(&mut self) -> TargetResult<()> {
        let request = self.server.build_request(Method::POST, &[&self.name.format_name(), "_refresh"], &[]);
        self.server.send_if_found(request).map(drop)
    }

    fn read_marker(&mut self, index_id: &str) -> TargetResult<Option<String>> {
        self.concrete_name = None;
        let mut hits = if index_id.is_empty() { None } else { self.search_marker(index_id)? };
        if hits.is_none()
            && let Some(concrete_name) = self.get_concrete_name()?
        {
            hits = self.search_marker(&concrete_name)?;
        }
        match hits.as_deref() {
            // If the alias was moved, the hits come from two indexes.
            Some([marker, entry]) if marker["_index"] == entry["_index"] => {
                Ok(marker["_source"]["truesync_marker"].as_str().map(str::to_owned))
            }
            _ => Ok(None),
        }
    }

    fn write_marker(&mut self, marker: &str, sequence: u64) -> TargetResult<String> {
        let Some(concrete_name) = self.get_concrete_name()? else { return Ok(String::new()) };
        let mut body = BulkBody::default();
        body.add_index_action(MARKER_ID, sequence, &json!({"truesync_marker": marker}));
        match self.index_documents(body)?.pop() {
            Some(RejectedEntry { reason, .. }) => Err(TargetError::Unavailable(format!(
                "the index rejects writes ({reason}); check it, and run again"
            ))),
            None => Ok(concrete_name),
        }
    }

    fn open_staged_index(&self) -> Option<Box<dyn Target>> {
        Some(Box::new(Self { name: self.name.to_staged(), concrete_name: None, ..self.clone() }))
    }

    fn is_replaceable(&mut self) -> TargetResult<bool> {
        Ok(self
            .resolve_index(&self.name)?
            .is_none_or(|(concrete_name, _)| self.name.is_own_name(&concrete_name)))
    }

    fn activate_staged_index(&mut self) -> TargetResult<()> {
        let staged_name = self.name.to_staged();
        let (staged, _) = self.resolve_index(&staged_name)?.ok_or_else(build_missing_staged_error)?;
        let mut actions = vec![
            json!({"remove": {"index": staged, "alias": staged_name.format_name()}}),
            json!({"add": {"index": staged, "alias": self.name.format_name(), "filter": build_alias_filter()}}),
        ];
        if let Some((replaced, _)) = self.resolve_index(&self.name)? {
            actions.push(json!({"remove_index": {"index": replaced}}));
        }
        self.concrete_name = None;
        let request =
            self.server.build_json_request(Method::POST, &["_aliases"], &[], &json!({"actions": actions}));
        self.server.send(request).map(drop)
    }

    fn drop_index(&mut self) -> TargetResult<()> {
        self.concrete_name = None;
        if let Some((concrete_name, _)) = self.resolve_index(&self.name)? {
            self.server.send_if_found(self.server.build_request(Method::DELETE, &[&concrete_name], &[]))?;
        }
        Ok(())
    }
}
