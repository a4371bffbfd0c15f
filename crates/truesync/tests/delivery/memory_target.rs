//! A target in memory, with injected faults.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use truesync::deliver::{
    Entry, EntryId, ListedEntry, ListingSupport, RejectedEntry, Target, TargetDescription, TargetError,
    TargetResult, VectorUse,
};

pub const LIVE: usize = 0;
pub const STAGED: usize = 1;

#[derive(Clone, Default)]
pub struct Index {
    pub id: usize,
    pub dimensions: Option<usize>,
    /// Each entry as JSON, by its id.
    pub entries: BTreeMap<String, Value>,
    pub marker: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The request is not applied.
    Unavailable,
    /// The request is applied, and its response is lost.
    LostResponse,
    /// The request is applied, and the run ends without another commit.
    Crash,
    /// The live index is dropped before the request.
    Wipe,
    /// The whole request is rejected for its content.
    RejectedBatch,
    /// The entry at this index, modulo their number, is rejected.
    RejectedEntry(usize),
    /// The first entry is rejected, and may be retried at once.
    BusyEntry,
}

/// Called before each request with its name and, for a write, the external id of each entry.
type FaultHandler = Box<dyn FnMut(&str, &[String]) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct Server {
    pub indexes: [Option<Index>; 2],
    /// The name of each request, followed by the external ids of a write.
    pub requests: Vec<String>,
    pub fault_handler: Option<FaultHandler>,
    created_count: usize,
}

#[derive(Clone)]
pub struct MemoryTarget {
    server: Arc<Mutex<Server>>,
    slot: usize,
    pub description: TargetDescription,
    pub can_stage: bool,
}

impl MemoryTarget {
    pub fn new() -> Self {
        let description = TargetDescription {
            vectors: VectorUse::Optional,
            listing: ListingSupport::Complete,
            has_marker: true,
            ..TargetDescription::new("memory")
        };
        Self { server: Arc::default(), slot: LIVE, description, can_stage: true }
    }

    pub fn lock_server(&self) -> MutexGuard<'_, Server> {
        self.server.lock()
    }

    pub fn set_fault_handler(&self, handler: impl FnMut(&str, &[String]) -> Option<Fault> + Send + 'static) {
        self.server.lock().fault_handler = Some(Box::new(handler));
    }

    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.server.lock().requests)
    }

    /// Returns the entries that truesync wrote to the index `slot`.
    pub fn list_own_entries(&self, slot: usize) -> Vec<Value> {
        let index = self.server.lock().indexes[slot].clone().unwrap_or_default();
        index.entries.into_values().filter(|entry| entry.get("truesync_digest").is_some()).collect()
    }

    /// `apply` gets the entry that it must reject, if any.
    fn handle_request<T>(
        &self,
        name: &str,
        external_ids: &[String],
        apply: impl FnOnce(&mut Server, Option<RejectedEntry>) -> TargetResult<T>,
    ) -> TargetResult<T> {
        let server = &mut *self.server.lock();
        server.requests.push([&[name.to_owned()], external_ids].concat().join(" "));
        let fault = server.fault_handler.as_mut().and_then(|handler| handler(name, external_ids));
        let reject =
            |index, is_transient| RejectedEntry { index, reason: "injected".to_owned(), is_transient };
        let mut rejected = None;
        match fault {
            Some(Fault::Unavailable) => return Err(TargetError::Unavailable("unavailable".to_owned())),
            Some(Fault::RejectedBatch) => return Err(TargetError::Rejected("invalid".to_owned())),
            Some(Fault::Wipe) => server.indexes[LIVE] = None,
            Some(Fault::RejectedEntry(index)) => {
                rejected = Some(reject(index % external_ids.len().max(1), false))
            }
            Some(Fault::BusyEntry) => rejected = Some(reject(0, true)),
            _ => {}
        }
        let result = apply(server, rejected);
        match fault {
            Some(Fault::LostResponse) => Err(TargetError::Unavailable("timeout".to_owned())),
            Some(Fault::Crash) => Err(TargetError::Cancelled),
            _ => result,
        }
    }
}

fn build_missing_error() -> TargetError {
    TargetError::Unavailable("no such index".to_owned())
}

impl Target for MemoryTarget {
    fn describe(&self) -> TargetDescription {
        self.description.clone()
    }

    fn upsert_entries(&mut self, entries: &[Entry], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        let external_ids: Vec<_> = entries.iter().map(|entry| entry.fields.external_id.clone()).collect();
        self.handle_request("upsert", &external_ids, |server, rejected| {
            let index = server.indexes[self.slot].as_mut().ok_or_else(build_missing_error)?;
            for (entry_index, entry) in entries.iter().enumerate() {
                if rejected.as_ref().is_none_or(|rejected| rejected.index != entry_index) {
                    index.entries.insert(entry.id.to_string(), json!(entry));
                }
            }
            Ok(rejected.into_iter().collect())
        })
    }

    fn delete_entries(&mut self, ids: &[EntryId], _: u64) -> TargetResult<Vec<RejectedEntry>> {
        let stored = self.server.lock().indexes[self.slot].clone().unwrap_or_default().entries;
        let get_external_id = |id: &EntryId| {
            stored
                .get(&id.to_string())
                .and_then(|entry| entry["external_id"].as_str())
                .unwrap_or("-")
                .to_owned()
        };
        self.handle_request(
            "delete",
            &ids.iter().map(get_external_id).collect::<Vec<_>>(),
            |server, rejected| {
                for (id_index, id) in ids.iter().enumerate() {
                    if let Some(index) = &mut server.indexes[self.slot]
                        && rejected.as_ref().is_none_or(|rejected| rejected.index != id_index)
                    {
                        index.entries.remove(&id.to_string());
                    }
                }
                Ok(rejected.into_iter().collect())
            },
        )
    }

    fn list_entries(&mut self, visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        self.handle_request("list", &[], |server, _| {
            for (id, entry) in server.indexes[self.slot].iter().flat_map(|index| &index.entries) {
                visit(ListedEntry::from_payload(id, entry));
            }
            Ok(())
        })
    }

    fn get_entries(&mut self, ids: &[EntryId], visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        self.handle_request("get", &[], |server, _| {
            for id in ids.iter().map(EntryId::to_string) {
                if let Some(entry) =
                    server.indexes[self.slot].as_ref().and_then(|index| index.entries.get(&id))
                {
                    visit(ListedEntry::from_payload(&id, entry));
                }
            }
            Ok(())
        })
    }

    fn create_index(&mut self, dimensions: Option<usize>) -> TargetResult<bool> {
        self.handle_request("create", &[], |server, _| match &server.indexes[self.slot] {
            Some(index) => match index.dimensions.zip(dimensions) {
                Some((found, expected)) if found != expected => {
                    Err(TargetError::Incompatible { found, expected })
                }
                _ => Ok(false),
            },
            None => {
                server.created_count += 1;
                server.indexes[self.slot] =
                    Some(Index { id: server.created_count, dimensions, ..Index::default() });
                Ok(true)
            }
        })
    }

    fn read_marker(&mut self, _: &str) -> TargetResult<Option<String>> {
        self.handle_request("read_marker", &[], |server, _| {
            let index = server.indexes[self.slot].as_ref().filter(|index| !index.entries.is_empty());
            Ok(index.and_then(|index| index.marker.clone()))
        })
    }

    fn write_marker(&mut self, marker: &str, _: u64) -> TargetResult<String> {
        self.handle_request("write_marker", &[], |server, _| {
            let Some(index) = &mut server.indexes[self.slot] else { return Ok(String::new()) };
            index.marker = Some(marker.to_owned());
            Ok(index.id.to_string())
        })
    }

    fn open_staged_index(&self) -> Option<Box<dyn Target>> {
        self.can_stage.then(|| Box::new(Self { slot: STAGED, ..self.clone() }) as Box<dyn Target>)
    }

    fn is_replaceable(&mut self) -> TargetResult<bool> {
        Ok(true)
    }

    fn activate_staged_index(&mut self) -> TargetResult<()> {
        self.handle_request("activate", &[], |server, _| {
            server.indexes[STAGED].as_ref().ok_or_else(build_missing_error)?;
            server.indexes.swap(LIVE, STAGED);
            Ok(())
        })
    }

    fn drop_index(&mut self) -> TargetResult<()> {
        self.handle_request("drop", &[], |server, _| {
            server.indexes[self.slot] = None;
            Ok(())
        })
    }
}
