//! A Qdrant collection.
//!
//! The configured name is an alias of a collection that truesync creates, unless it already exists. The marker is in
//! the collection's metadata.

use serde::Serialize;
use serde_json::{Value, json};
use truesync_connector::target::{
    Entry, EntryId, ListedEntry, ListingSupport, RejectedEntry, Target, TargetDescription, TargetError,
    TargetResult, VectorUse,
};
use truesync_http::{HttpRequest, Method};

use crate::{
    names::IndexName,
    server::{Server, build_missing_staged_error, build_response_error, check_dimensions},
};

/// Without `wait`, a response only acknowledges the request. Without `ordering`, a cluster may reorder writes.
const WRITE_QUERY: [(&str, &str); 2] = [("wait", "true"), ("ordering", "strong")];
/// The cloud refuses a filter on a field that has no index.
const INDEXED_FIELDS: [(&str, &str); 4] =
    [("acl", "keyword"), ("source_id", "keyword"), ("external_id", "keyword"), ("updated_at", "datetime")];

#[derive(Clone)]
pub(crate) struct QdrantTarget {
    server: Server,
    name: IndexName,
    description: TargetDescription,
}

#[derive(Serialize)]
struct Point<'a> {
    id: EntryId,
    vector: &'a Option<Vec<f32>>,
    payload: Value,
}

#[derive(Serialize)]
struct PointList<'a> {
    points: Vec<Point<'a>>,
}

fn check_completed(response: &Value) -> TargetResult<()> {
    if response["result"]["status"] == "completed" {
        return Ok(());
    }
    Err(TargetError::Unavailable("Qdrant did not complete a write in time; run again later".to_owned()))
}

fn build_alias_action(alias: &str, collection: &str) -> Value {
    json!({"create_alias": {"alias_name": alias, "collection_name": collection}})
}

impl QdrantTarget {
    pub fn new(server: Server, name: IndexName, mut description: TargetDescription) -> Self {
        (description.vectors, description.listing, description.has_marker) =
            (VectorUse::Required, ListingSupport::Complete, true);
        Self { server, name, description }
    }

    /// Builds a request for `segments` below this collection.
    fn build_request(
        &self,
        method: Method,
        segments: &[&str],
        query: &[(&str, &str)],
        body: &impl Serialize,
    ) -> HttpRequest {
        let name = self.name.format_name();
        self.server.build_json_request(method, &[&["collections", &name], segments].concat(), query, body)
    }

    fn get_collection(&self, name: &str) -> TargetResult<Option<Value>> {
        let response =
            self.server.send_if_found(self.server.build_request(Method::GET, &["collections", name], &[]))?;
        Ok(response.map(|response| response["result"].clone()))
    }

    /// Returns each alias with its collection.
    fn list_aliases(&self) -> TargetResult<Vec<(String, String)>> {
        let response = self.server.send(self.server.build_request(Method::GET, &["aliases"], &[]))?;
        let parse_alias = |alias: &Value| {
            Some((alias["alias_name"].as_str()?.to_owned(), alias["collection_name"].as_str()?.to_owned()))
        };
        let aliases =
            response["result"]["aliases"].as_array().ok_or_else(|| build_response_error("aliases"))?;
        Ok(aliases.iter().filter_map(parse_alias).collect())
    }

    fn resolve_alias(&self, name: &IndexName) -> TargetResult<Option<String>> {
        let name = name.format_name();
        Ok(self
            .list_aliases()?
            .into_iter()
            .find(|(alias, _)| *alias == name)
            .map(|(_, collection)| collection))
    }

    fn update_aliases(&self, actions: &[Value]) -> TargetResult<()> {
        let body = json!({"actions": actions});
        self.server
            .send(self.server.build_json_request(Method::POST, &["collections", "aliases"], &[], &body))
            .map(drop)
    }

    /// Two fixed names alternate, so that an interrupted creation leaves no further collections.
    fn create_collection(&self, dimensions: Option<usize>) -> TargetResult<()> {
        let (aliases, mut collection) = (self.list_aliases()?, self.name.format_own_name("a"));
        if aliases.iter().any(|(_, aliased)| *aliased == collection) {
            collection = self.name.format_own_name("b");
        }
        if self.get_collection(&collection)?.is_none() {
            let body = json!({"vectors": {"size": dimensions, "distance": "Cosine"}});
            self.server.send(self.server.build_json_request(
                Method::PUT,
                &["collections", &collection],
                &[],
                &body,
            ))?;
        }
        self.update_aliases(&[build_alias_action(&self.name.format_name(), &collection)])
    }
}

impl Target for QdrantTarget {
    fn describe(&self) -> TargetDescription {
        self.description.clone()
    }

    fn upsert_entries(&mut self, entries: &[Entry], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        let points = entries.iter().map(|entry| Point {
            id: entry.id,
            vector: &entry.vector,
            payload: entry.to_payload(),
        });
        let request = self.build_request(
            Method::PUT,
            &["points"],
            &WRITE_QUERY,
            &PointList { points: points.collect() },
        );
        check_completed(&self.server.send(request)?)?;
        Ok(Vec::new())
    }

    fn delete_entries(&mut self, ids: &[EntryId], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        let request =
            self.build_request(Method::POST, &["points", "delete"], &WRITE_QUERY, &json!({"points": ids}));
        if let Some(response) = self.server.send_if_found(request)? {
            check_completed(&response)?;
        }
        Ok(Vec::new())
    }

    fn list_entries(&mut self, visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        let mut body =
            json!({"limit": self.description.batch_size, "with_payload": true, "with_vector": false});
        loop {
            let request = self.build_request(Method::POST, &["points", "scroll"], &[], &body);
            let Some(response) = self.server.send_if_found(request)? else { return Ok(()) };
            for point in
                response["result"]["points"].as_array().ok_or_else(|| build_response_error("points"))?
            {
                visit(ListedEntry::from_payload(point["id"].as_str().unwrap_or_default(), &point["payload"]));
            }
            match &response["result"]["next_page_offset"] {
                Value::Null => return Ok(()),
                offset => body["offset"] = offset.clone(),
            }
        }
    }

    fn create_index(&mut self, dimensions: Option<usize>) -> TargetResult<bool> {
        let mut collection = self.get_collection(&self.name.format_name())?;
        let is_missing = collection.is_none();
        if is_missing {
            self.create_collection(dimensions)?;
            collection = self.get_collection(&self.name.format_name())?;
        }
        let collection = collection.unwrap_or_default();
        let size = &collection["config"]["params"]["vectors"]["size"];
        if size.is_null() {
            let cause = "the collection has no unnamed vector; deliver to a new collection";
            return Err(TargetError::Configuration(cause.to_owned()));
        }
        check_dimensions(size, dimensions)?;
        for (field, schema) in INDEXED_FIELDS {
            if collection["payload_schema"][field].is_null() {
                let body = json!({"field_name": field, "field_schema": schema});
                check_completed(&self.server.send(self.build_request(
                    Method::PUT,
                    &["index"],
                    &WRITE_QUERY,
                    &body,
                ))?)?;
            }
        }
        Ok(is_missing)
    }

    fn read_marker(&mut self, _: &str) -> TargetResult<Option<String>> {
        let collection = self.get_collection(&self.name.format_name())?.unwrap_or_default();
        if collection["points_count"] == 0 {
            return Ok(None);
        }
        Ok(collection["config"]["metadata"]["truesync_marker"].as_str().map(str::to_owned))
    }

    fn write_marker(&mut self, marker: &str, _: u64) -> TargetResult<String> {
        let body = json!({"metadata": {"truesync_marker": marker}});
        self.server.send_if_found(self.build_request(Method::PATCH, &[], &[], &body))?;
        Ok(String::new())
    }

    fn open_staged_index(&self) -> Option<Box<dyn Target>> {
        Some(Box::new(Self { name: self.name.to_staged(), ..self.clone() }))
    }

    fn is_replaceable(&mut self) -> TargetResult<bool> {
        match self.resolve_alias(&self.name)? {
            Some(collection) => Ok(self.name.is_own_name(&collection)),
            None => Ok(self.get_collection(&self.name.format_name())?.is_none()),
        }
    }

    /// The aliases swap their collections, so that the replaced one can still be found and dropped after a crash.
    fn activate_staged_index(&mut self) -> TargetResult<()> {
        let (live_alias, staged_alias) = (self.name.format_name(), self.name.to_staged().format_name());
        let staged = self.resolve_alias(&self.name.to_staged())?.ok_or_else(build_missing_staged_error)?;
        let delete_action = |alias: &str| json!({"delete_alias": {"alias_name": alias}});
        let mut actions = vec![delete_action(&staged_alias)];
        if let Some(replaced) = self.resolve_alias(&self.name)? {
            actions.extend([delete_action(&live_alias), build_alias_action(&staged_alias, &replaced)]);
        }
        actions.push(build_alias_action(&live_alias, &staged));
        self.update_aliases(&actions)
    }

    fn drop_index(&mut self) -> TargetResult<()> {
        if let Some(collection) = self.resolve_alias(&self.name)? {
            self.server.send_if_found(self.server.build_request(
                Method::DELETE,
                &["collections", &collection],
                &[],
            ))?;
        }
        Ok(())
    }
}
