//! Adapts a Python iterable or connector to `Source`.

use std::{
    borrow::Cow,
    sync::Arc,
    time::{Duration, Instant},
};

use pyo3::{
    prelude::*,
    types::{PyDict, PyIterator, PyString},
};
use truesync::{
    Source,
    sources::{
        Description, Fetch, Fetched, Item, Listing, Problem, Request, SourceError,
        records::{Field, NotARecord, RecordFormat, Value},
    },
};

use crate::{
    caller::Caller,
    document::KnowledgeDocument,
    errors::to_source_error,
    json::{Strictness, to_json},
    page::{PollPage, Tombstone},
};

const MAX_CHUNK_BYTES: usize = 1 << 20;
/// A chunk is sent after this time even if it is not full, so a slow iterator's items are committed incrementally.
const MAX_CHUNK_DURATION: Duration = Duration::from_millis(100);

/// `feed` is a `truesync._feeds.Feed`.
pub struct PythonSource {
    pub feed: Arc<Py<PyAny>>,
    pub description: Description,
    pub format: RecordFormat,
    pub caller: Caller,
}

/// Data copied from a Python object. It is parsed and hashed later, without the GIL.
enum CopiedItem {
    Ready(Item),
    /// The fields, and an error message if one of them could not be copied.
    Record(Vec<Field<'static>>, Option<String>),
}

/// A batch of items and, if the iterator has ended, its result.
struct Chunk(Vec<CopiedItem>, Option<Result<(), SourceError>>);

impl PythonSource {
    fn call_feed<T: Send + 'static>(
        &self,
        callback: impl FnOnce(&Bound<PyAny>) -> PyResult<T> + Send + 'static,
    ) -> Result<T, SourceError> {
        let feed = self.feed.clone();
        self.caller
            .call_on_caller_thread(move |py| {
                callback(feed.bind(py)).map_err(|exception| to_source_error(py, exception))
            })
            .wait()?
    }

    fn parse_item(&self, source_id: &str, item_number: u64, copied_item: CopiedItem, items: &mut Vec<Item>) {
        let field_names = &self.format.fields;
        let outcome = match copied_item {
            CopiedItem::Ready(item) => return items.push(item),
            CopiedItem::Record(fields, None) => field_names.parse_record(source_id, &fields, None, items),
            CopiedItem::Record(fields, Some(reason)) => match field_names.build_failure(&fields, &reason) {
                Ok(failure) => return items.push(failure),
                Err(error) => Err(error),
            },
        };
        if let Err(NotARecord::NoId(reason)) = outcome {
            items.push(Item::Doubt(Problem::new(format!("item {item_number}"), reason)));
        }
    }
}

impl Source for PythonSource {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn cursor_now(&mut self) -> Result<Option<String>, SourceError> {
        self.call_feed(|feed| feed.call_method0("cursor_now")?.extract())
    }

    fn set_acl_field(&mut self, field: Option<&str>) -> Result<(), SourceError> {
        self.format.fields.acl = field.map(str::to_owned);
        Ok(())
    }

    fn list(&mut self, request: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        let Request { mode, cursor, checkpoint } = request.clone();
        let items = self.call_feed(move |feed| {
            feed.call_method1("items", (mode.as_str(), cursor, checkpoint))?.try_iter().map(Bound::unbind)
        })?;
        let (items, is_resumable) = (Arc::new(items), self.description.has_cursor);
        let request_chunk = || {
            let items = items.clone();
            self.caller.call_on_caller_thread(move |py| read_chunk(items.bind(py).clone(), is_resumable))
        };
        let (mut pending_chunk, mut item_numbers) = (request_chunk(), 1..);
        loop {
            let Chunk(copied_items, iterator_result) = pending_chunk.wait()?;
            // Python fills the next chunk while this one is hashed.
            let next_chunk = iterator_result.is_none().then(request_chunk);
            let mut page = Vec::with_capacity(copied_items.len());
            for (copied_item, item_number) in copied_items.into_iter().zip(&mut item_numbers) {
                self.parse_item(listing.source_id(), item_number, copied_item, &mut page);
            }
            listing.send(page)?;
            match next_chunk {
                Some(next_chunk) => pending_chunk = next_chunk,
                None => return iterator_result.unwrap_or(Ok(())),
            }
        }
    }

    fn fetcher(&self) -> Option<&dyn Fetch> {
        self.description.shifts.then_some(self)
    }
}

impl Fetch for PythonSource {
    fn fetch(&self, source_id: &str, external_id: &str) -> Result<Fetched, SourceError> {
        let id = external_id.to_owned();
        let copied_items = self.call_feed(move |feed| {
            let result = feed.call_method1("fetch", (id,))?;
            if result.is_none() {
                return Ok(None);
            }
            let mut copied_items = Vec::new();
            copy_item(&result, false, &mut copied_items)?;
            Ok(Some(copied_items))
        })?;
        let Some(copied_items) = copied_items else { return Ok(Fetched::Gone) };
        let mut items = Vec::new();
        for copied_item in copied_items {
            self.parse_item(source_id, 1, copied_item, &mut items);
        }
        Ok(match items.pop() {
            Some(Item::Document(document, _)) => Fetched::Found(document, None),
            Some(Item::Tombstone(tombstone)) if tombstone.external_id == external_id => Fetched::Gone,
            Some(Item::Failed(problem) | Item::Doubt(problem)) => Fetched::CannotTell(problem),
            _ => Fetched::CannotTell(Problem::new(
                external_id,
                "fetch must return the requested document or None",
            )),
        })
    }
}

fn read_chunk(items: Bound<PyIterator>, is_resumable: bool) -> Chunk {
    let (py, started_at) = (items.py(), Instant::now());
    let (mut copied_items, mut size_bytes) = (Vec::new(), 0);
    for item in items {
        match item.and_then(|item| copy_item(&item, is_resumable, &mut copied_items)) {
            Ok(size) => size_bytes += size,
            Err(exception) => return Chunk(copied_items, Some(Err(to_source_error(py, exception)))),
        }
        if size_bytes >= MAX_CHUNK_BYTES || started_at.elapsed() >= MAX_CHUNK_DURATION {
            return Chunk(copied_items, None);
        }
    }
    Chunk(copied_items, Some(Ok(())))
}

/// Appends a copy of `item` to `copied_items`, and returns its estimated size in bytes.
fn copy_item(item: &Bound<PyAny>, is_resumable: bool, copied_items: &mut Vec<CopiedItem>) -> PyResult<usize> {
    if let Ok(record) = item.cast::<PyDict>() {
        return copy_record(record, copied_items);
    }
    let items = if let Ok(document) = item.cast::<KnowledgeDocument>() {
        vec![document.get().0.clone().into()]
    } else if let Ok(tombstone) = item.cast::<Tombstone>() {
        vec![tombstone.get().0.clone().into()]
    } else if let Ok(page) = item.cast::<PollPage>() {
        let mut items = Item::from_page(page.get().0.clone());
        items.retain(|item| is_resumable || !matches!(item, Item::Checkpoint(_) | Item::Cursor(_)));
        items
    } else {
        // `Failed` is the only other type that the feed yields.
        let mut problem = Problem::new(
            item.getattr("external_id")?.extract::<String>()?,
            item.getattr("reason")?.to_string(),
        );
        let acl = item.getattr("acl")?.extract::<Option<Bound<crate::acl::DocumentAcl>>>()?;
        problem.acl = acl.map(|acl| acl.get().0.clone());
        vec![Item::Failed(problem)]
    };
    let size_bytes = items.iter().map(Item::estimate_size_bytes).sum();
    copied_items.extend(items.into_iter().map(CopiedItem::Ready));
    Ok(size_bytes)
}

fn copy_record(record: &Bound<PyDict>, copied_items: &mut Vec<CopiedItem>) -> PyResult<usize> {
    let (mut fields, mut error_message, mut size_bytes) = (Vec::with_capacity(record.len()), None, 256);
    for (name, value) in record.iter().collect::<Vec<_>>() {
        let name = name.str()?.to_string_lossy().into_owned();
        let copied = match value.cast::<PyString>() {
            Ok(text) => text.to_str().map(|text| Value::Text(Cow::Owned(text.to_owned()))),
            Err(_) => to_json(&value, Strictness::Convert).map(|json| Value::Json(Cow::Owned(json))),
        };
        let value = match copied {
            Ok(value) => value,
            Err(exception) if exception.is_instance_of::<pyo3::exceptions::PyException>(record.py()) => {
                error_message =
                    Some(format!("its field {name} cannot be stored: {}", exception.value(record.py())));
                // A placeholder that is invalid both as an id and as an ACL.
                Value::Json("[]".into())
            }
            Err(interruption) => return Err(interruption),
        };
        let (Value::Text(text) | Value::Json(text)) = &value;
        size_bytes += text.len();
        fields.push((name.into(), value));
    }
    copied_items.push(CopiedItem::Record(fields, error_message));
    Ok(size_bytes)
}
