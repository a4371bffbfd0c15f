//! A Python object as a [`Target`]. Its code runs on the calling thread, as a step does.

use std::sync::Arc;

use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use truesync::deliver::{
    Entry, EntryId, ListedEntry, ListingSupport, RejectedEntry, Target, TargetDescription, TargetError,
    TargetResult, VectorUse,
};

use crate::caller::Caller;

/// A `TargetCallback` of the Python package.
#[derive(FromPyObject)]
pub struct TargetProperties {
    location: String,
    /// `None` if the target gets vectors only if the database has them.
    needs_vectors: Option<bool>,
    can_list: bool,
    can_get: bool,
    batch_size: usize,
}

pub struct PythonTarget {
    object: Arc<Py<PyAny>>,
    description: TargetDescription,
    caller: Caller,
}

impl PythonTarget {
    pub fn new(object: Py<PyAny>, properties: TargetProperties, caller: Caller) -> Self {
        let mut description = TargetDescription::new(properties.location);
        description.batch_size = properties.batch_size;
        description.vectors = match properties.needs_vectors {
            Some(true) => VectorUse::Required,
            Some(false) => VectorUse::Unused,
            None => VectorUse::Optional,
        };
        if properties.can_list {
            description.listing = ListingSupport::Complete;
        } else if properties.can_get {
            description.listing = ListingSupport::ById;
        }
        Self { object: Arc::new(object), description, caller }
    }

    /// The callback returns an outcome, with the JSON of the result or else the cause of the failure.
    fn call_target<T: DeserializeOwned>(
        &self,
        operation: &'static str,
        argument: Value,
        vectors: Vec<Vec<u8>>,
    ) -> TargetResult<T> {
        let (object, argument) = (self.object.clone(), argument.to_string());
        let result = self.caller.call_on_caller_thread(move |py| {
            object.call1(py, (operation, argument, vectors))?.extract::<(String, String)>(py)
        });
        // An exception that the callback does not catch is one such as `KeyboardInterrupt`.
        let Ok(Ok((outcome, text))) = result.wait() else { return Err(TargetError::Cancelled) };
        match &*outcome {
            "ok" => serde_json::from_str(&text).map_err(|_| {
                TargetError::Unavailable(format!(
                    "`{operation}` returned an invalid value; correct the target"
                ))
            }),
            "rejected" => Err(TargetError::Rejected(text)),
            _ => Err(TargetError::Unavailable(text)),
        }
    }

    fn call_write(
        &self,
        operation: &'static str,
        argument: Value,
        vectors: Vec<Vec<u8>>,
    ) -> TargetResult<Vec<RejectedEntry>> {
        let rejections: Vec<(usize, String)> = self.call_target(operation, argument, vectors)?;
        Ok(rejections
            .into_iter()
            .map(|(index, reason)| RejectedEntry { index, reason, is_transient: false })
            .collect())
    }

    /// Returns the number of entries.
    fn call_read(
        &self,
        operation: &'static str,
        argument: Value,
        visit: &mut dyn FnMut(ListedEntry),
    ) -> TargetResult<usize> {
        let page: Vec<(String, Value)> = self.call_target(operation, argument, Vec::new())?;
        for (id, payload) in &page {
            visit(ListedEntry::from_payload(id, payload));
        }
        Ok(page.len())
    }
}

impl Target for PythonTarget {
    fn describe(&self) -> TargetDescription {
        self.description.clone()
    }

    fn upsert_entries(&mut self, entries: &[Entry], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        let encode_vector = |entry: &Entry| {
            entry.vector.iter().flatten().flat_map(|component| component.to_ne_bytes()).collect()
        };
        let argument = entries.iter().map(|entry| json!([entry.id, entry.digest, entry.fields])).collect();
        self.call_write("upsert", argument, entries.iter().map(encode_vector).collect())
    }

    fn delete_entries(&mut self, ids: &[EntryId], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        self.call_write("delete", json!(ids), Vec::new())
    }

    fn list_entries(&mut self, visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        let mut is_first_page = true;
        while self.call_read("list_entries", is_first_page.into(), visit)? > 0 {
            is_first_page = false;
        }
        Ok(())
    }

    fn get_entries(&mut self, ids: &[EntryId], visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        self.call_read("get_entries", json!(ids), visit).map(drop)
    }
}
