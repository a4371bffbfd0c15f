use std::{collections::HashMap, ops::ControlFlow};

use serde_json::{Value, json};
use truesync_connector::target::{
    Entry, EntryId, ListedEntry, ListingSupport, RejectedEntry, Target, TargetDescription, TargetResult,
    VectorUse,
};
use truesync_http::{HttpRequest, Method};

use super::payloads::{StoredEntry, WriteBatch, has_same_content, parse_entries};
use crate::{
    config::TargetConfig,
    names::IndexName,
    server::{Server, build_response_error, check_dimensions},
};

const CLOUD_HOST_SUFFIX: &str = ".trychroma.com";
/// The cloud's limit on the records in a write or a result.
const CLOUD_BATCH_SIZE: usize = 300;
/// The key in a collection's metadata which says that truesync created it.
const CREATOR_KEY: &str = "truesync";

#[derive(Clone)]
pub(crate) struct ChromaTarget {
    server: Server,
    tenant: String,
    database: String,
    name: IndexName,
    description: TargetDescription,
    /// The id that `name` had earlier in this run.
    collection_id: Option<String>,
}

impl ChromaTarget {
    pub fn new(
        server: Server,
        name: IndexName,
        mut description: TargetDescription,
        config: &TargetConfig,
    ) -> Self {
        (description.vectors, description.listing, description.has_marker) =
            (VectorUse::Required, ListingSupport::Complete, true);
        if server.get_host().ends_with(CLOUD_HOST_SUFFIX) {
            description.batch_size = description.batch_size.min(CLOUD_BATCH_SIZE);
        }
        let tenant = config.tenant.as_deref().unwrap_or("default_tenant").to_owned();
        let database = config.database.as_deref().unwrap_or("default_database").to_owned();
        Self { server, tenant, database, name, description, collection_id: None }
    }

    /// Builds a request for `segments` below the collections. A null `body` is omitted.
    fn build_request(&self, method: Method, segments: &[&str], body: &Value) -> HttpRequest {
        let base = ["api", "v2", "tenants", &self.tenant, "databases", &self.database, "collections"];
        let segments = [&base, segments].concat();
        if body.is_null() {
            return self.server.build_request(method, &segments, &[]);
        }
        self.server.build_json_request(method, &segments, &[], body)
    }

    /// Looks the collection up by its name, and keeps its id.
    fn get_collection(&mut self) -> TargetResult<Option<Value>> {
        let request = self.build_request(Method::GET, &[&self.name.format_name()], &Value::Null);
        let collection = self.server.send_if_found(request)?;
        self.collection_id = collection.as_ref().map(parse_id).transpose()?;
        Ok(collection)
    }

    fn get_collection_id(&mut self) -> TargetResult<Option<String>> {
        if self.collection_id.is_none() {
            self.get_collection()?;
        }
        Ok(self.collection_id.clone())
    }

    /// Returns the id of the entry that has the marker, and that marker.
    fn find_marker(&self, collection_id: &str) -> TargetResult<Option<(String, String)>> {
        // Chroma has an index on integers, and none on booleans.
        let body = json!({"where": {"truesync_has_marker": 1}, "limit": 1, "include": ["metadatas"]});
        let request = self.build_request(Method::POST, &[collection_id, "get"], &body);
        let result = self.server.send_if_found(request)?.unwrap_or_default();
        let (id, marker) = (result["ids"][0].as_str(), result["metadatas"][0]["truesync_marker"].as_str());
        Ok(id.map(|id| (id.to_owned(), marker.unwrap_or_default().to_owned())))
    }

    /// Calls `visit` with each entry, until it breaks.
    fn scan_entries(
        &self,
        collection_id: &str,
        page_size: usize,
        mut visit: impl FnMut(&StoredEntry) -> ControlFlow<()>,
    ) -> TargetResult<()> {
        let mut offset = 0;
        loop {
            let entries = self.read_entries(collection_id, json!({"limit": page_size, "offset": offset}))?;
            if entries.is_empty() || entries.iter().try_for_each(&mut visit).is_break() {
                return Ok(());
            }
            offset += entries.len();
        }
    }

    fn read_entries(&self, collection_id: &str, mut selection: Value) -> TargetResult<Vec<StoredEntry>> {
        selection["include"] = json!(["metadatas", "documents"]);
        parse_entries(self.server.send(self.build_request(
            Method::POST,
            &[collection_id, "get"],
            &selection,
        ))?)
    }

    fn find_own_entry(&self, collection_id: &str) -> TargetResult<Option<String>> {
        let mut own_id = None;
        self.scan_entries(collection_id, CLOUD_BATCH_SIZE, |entry| {
            if entry.to_listed_entry() == ListedEntry::Foreign {
                return ControlFlow::Continue(());
            }
            own_id = Some(entry.id.clone());
            ControlFlow::Break(())
        })?;
        Ok(own_id)
    }
}

fn parse_id(collection: &Value) -> TargetResult<String> {
    collection["id"].as_str().map(str::to_owned).ok_or_else(|| build_response_error("id"))
}

impl Target for ChromaTarget {
    fn describe(&self) -> TargetDescription {
        self.description.clone()
    }

    fn upsert_entries(&mut self, entries: &[Entry], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        let collection_id = self.get_collection_id()?.ok_or_else(|| build_response_error("id"))?;
        let ids: Vec<_> = entries.iter().map(|entry| entry.id.to_string()).collect();
        let stored_entries = self.read_entries(&collection_id, json!({"ids": ids}))?;
        let stored_by_id: HashMap<_, _> = stored_entries.iter().map(|stored| (&stored.id, stored)).collect();
        // Replacing a vector takes Chroma ten times as long as replacing metadata, such as an ACL.
        let (mut updates, mut upserts) = (WriteBatch::default(), WriteBatch::default());
        for (entry, id) in entries.iter().zip(&ids) {
            let stored = stored_by_id.get(id).copied();
            let batch = if stored.is_some_and(|stored| has_same_content(entry, stored)) {
                &mut updates
            } else {
                &mut upserts
            };
            batch.add_entry(entry, stored);
        }
        for (operation, body) in [("update", updates.into_body(false)), ("upsert", upserts.into_body(true))] {
            if let Some(body) = body {
                self.server.send(self.build_request(Method::POST, &[&collection_id, operation], &body))?;
            }
        }
        Ok(Vec::new())
    }

    fn delete_entries(&mut self, ids: &[EntryId], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        if let Some(collection_id) = self.get_collection_id()? {
            self.server.send(self.build_request(
                Method::POST,
                &[&collection_id, "delete"],
                &json!({"ids": ids}),
            ))?;
        }
        Ok(Vec::new())
    }

    fn list_entries(&mut self, visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        let Some(collection) = self.get_collection()? else { return Ok(()) };
        self.scan_entries(&parse_id(&collection)?, self.description.batch_size, |entry| {
            visit(entry.to_listed_entry());
            ControlFlow::Continue(())
        })
    }

    fn create_index(&mut self, dimensions: Option<usize>) -> TargetResult<bool> {
        if let Some(collection) = self.get_collection()? {
            check_dimensions(&collection["dimension"], dimensions)?;
            return Ok(false);
        }
        let body = json!({
            "name": self.name.format_name(),
            "get_or_create": true,
            "metadata": {CREATOR_KEY: true},
            "configuration": {"hnsw": {"space": "cosine"}},
        });
        self.collection_id =
            Some(parse_id(&self.server.send(self.build_request(Method::POST, &[], &body))?)?);
        Ok(true)
    }

    fn read_marker(&mut self, index_id: &str) -> TargetResult<Option<String>> {
        self.collection_id = None;
        if !index_id.is_empty()
            && let Some((_, marker)) = self.find_marker(index_id)?
        {
            return Ok(Some(marker));
        }
        let Some(collection_id) = self.get_collection_id()? else { return Ok(None) };
        Ok(self.find_marker(&collection_id)?.map(|(_, marker)| marker))
    }

    fn write_marker(&mut self, marker: &str, _: u64) -> TargetResult<String> {
        let Some(collection_id) = self.get_collection_id()? else { return Ok(String::new()) };
        let entry_id = match self.find_marker(&collection_id)? {
            Some((entry_id, _)) => Some(entry_id),
            None => self.find_own_entry(&collection_id)?,
        };
        if let Some(entry_id) = entry_id {
            let body = json!({"ids": [entry_id], "metadatas": [{"truesync_has_marker": 1, "truesync_marker": marker}]});
            self.server.send(self.build_request(Method::POST, &[&collection_id, "update"], &body))?;
        }
        Ok(collection_id)
    }

    fn open_staged_index(&self) -> Option<Box<dyn Target>> {
        Some(Box::new(Self { name: self.name.to_staged(), collection_id: None, ..self.clone() }))
    }

    fn is_replaceable(&mut self) -> TargetResult<bool> {
        Ok(self.get_collection()?.is_none_or(|collection| collection["metadata"][CREATOR_KEY] == true))
    }

    /// Chroma has no aliases, so the name is missing between the two requests.
    fn activate_staged_index(&mut self) -> TargetResult<()> {
        let request = self.build_request(Method::GET, &[&self.name.to_staged().format_name()], &Value::Null);
        let staged_id = parse_id(&self.server.send(request)?)?;
        self.drop_index()?;
        let body = json!({"new_name": self.name.format_name()});
        self.server.send(self.build_request(Method::PUT, &[&staged_id], &body)).map(drop)
    }

    fn drop_index(&mut self) -> TargetResult<()> {
        self.collection_id = None;
        let request = self.build_request(Method::DELETE, &[&self.name.format_name()], &Value::Null);
        self.server.send_if_found(request).map(drop)
    }
}
