//! Implements [`Listing`]: validates items on the source's threads and passes them to the writer.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use foldhash::HashSet;
use parking_lot::Mutex;
use truesync_core::DocumentAcl;
use truesync_sources::{
    Item, Listing, Problem, RowId, SourceError, StateChanges, StoredVersion, Token, http::CancellationToken,
};

use super::{
    extraction_cache::ExtractionCache,
    item_queue::{CloseOnDrop, ItemQueue},
    options::{Batching, SyncOptions},
    token_index::TokenIndex,
    validation::ItemValidator,
    writer::Writer,
};
use crate::{Error, Result};

const MAX_POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_PART_BYTES: usize = 2 << 20;
const MAX_PART_ITEMS: usize = 4096;

type Sink<'a> = dyn Fn(Vec<Item>, usize) -> bool + Sync + 'a;

pub(super) struct ItemReceiver<'a> {
    source_id: &'a str,
    validator: ItemValidator<'a>,
    /// Unset in a poll, until the source asks for it.
    index: OnceLock<TokenIndex>,
    extraction_cache: &'a ExtractionCache,
    cancel: &'a CancellationToken,
    /// Whether tokens are ignored, so that every document is read.
    checksum: bool,
    checkpoints: Mutex<HashSet<Token>>,
    /// Whether the source repeated a page token, so that its listing might not terminate.
    has_repeated_checkpoint: AtomicBool,
    is_stopped: AtomicBool,
}

/// The writer, shared by its own thread and the source's queries. Its first error ends all use of it.
struct SharedWriter<'w, 'a>(Mutex<(&'w mut Writer<'a>, Result<()>)>);

impl<'a> SharedWriter<'_, 'a> {
    fn call<T>(&self, operation: impl FnOnce(&mut Writer<'a>) -> Result<T>) -> Option<T> {
        let (writer, result) = &mut *self.0.lock();
        result.as_ref().ok()?;
        match operation(writer) {
            Ok(value) => Some(value),
            Err(error) => {
                *result = Err(error);
                None
            }
        }
    }
}

struct EngineSink<'s, 'w, 'a> {
    receiver: &'s ItemReceiver<'s>,
    sink: &'s Sink<'s>,
    writer: &'s SharedWriter<'w, 'a>,
}

impl Listing for EngineSink<'_, '_, '_> {
    fn source_id(&self) -> &str {
        self.receiver.source_id
    }

    fn recall(&self, token: Token) -> Option<Item> {
        if self.receiver.checksum {
            return None;
        }
        let row = self.receiver.index.get()?.find_row(&self.receiver.validator.apply_salt(token).0)?;
        Some(Item::Unchanged(RowId(row)))
    }

    fn load_tokens(&self) -> std::result::Result<(), SourceError> {
        if self.receiver.index.get().is_none() {
            let index = self.writer.call(Writer::load_manifest).ok_or(SourceError::Stopped)?;
            self.receiver.index.get_or_init(|| index);
        }
        Ok(())
    }

    fn load_stored_version(&self, id: &str) -> Option<StoredVersion> {
        let (_, stored) = self.writer.call(|writer| writer.load_stored_version(id))??;
        // Applying the salt again removes it.
        let token = stored.token.map(|token| self.receiver.validator.apply_salt(token));
        Some(StoredVersion { token: token.filter(|_| !self.receiver.checksum), ..stored })
    }

    fn scan_state(
        &self,
        key_prefix: &str,
        visit: &mut dyn FnMut(&str, &str),
    ) -> std::result::Result<(), SourceError> {
        let scan = |writer: &mut Writer| {
            writer.commit_if_needed()?;
            Ok(writer.ledger_mut().scan_connector_state(key_prefix, visit)?)
        };
        self.writer.call(scan).ok_or(SourceError::Stopped)
    }

    fn commit_state(&self, changes: StateChanges) -> std::result::Result<bool, SourceError> {
        let commit = |writer: &mut Writer| {
            writer.changes_mut().stage_state_changes(changes);
            writer.commit_always()?;
            Ok(!writer.options().dry_run)
        };
        self.writer.call(commit).ok_or(SourceError::Stopped)
    }

    fn lookup_cached_failure(&self, token: Token, id: &str, acl: &DocumentAcl) -> Option<Item> {
        if self.receiver.checksum {
            return None;
        }
        let cache = self.receiver.extraction_cache;
        if !cache.is_loaded() {
            cache.load(self.writer.call(|writer| Ok(writer.ledger_mut().list_extraction_results()?))?);
        }
        let problem =
            |reason: &str| Problem::new(id, reason).with_acl(acl.clone()).with_cache_token(Some(token));
        cache.find_result(&self.receiver.validator.apply_salt(token).0, problem)
    }

    fn send(&self, items: Vec<Item>) -> std::result::Result<(), SourceError> {
        let Self { receiver, sink, .. } = self;
        // A large default ACL increases the size of each item, so the page is validated and sent in parts.
        let (mut items, mut is_delivered) = (items.into_iter(), true);
        while is_delivered && items.len() > 0 {
            let (mut part, mut bytes) = (Vec::with_capacity(items.len().min(MAX_PART_ITEMS)), 0);
            while bytes < MAX_PART_BYTES
                && let Some(item) = items.next()
            {
                let mut push_item = |item| {
                    let item = receiver.validate_item(item);
                    bytes += item.estimate_size_bytes();
                    part.push(item);
                };
                match item {
                    Item::Partial(item, problem) => {
                        push_item(*item);
                        push_item(Item::Omission(problem));
                    }
                    item => push_item(item),
                }
            }
            is_delivered = sink(part, bytes);
        }
        if is_delivered
            && !receiver.cancel.is_cancelled()
            && !receiver.has_repeated_checkpoint.load(Ordering::Relaxed)
        {
            return Ok(());
        }
        receiver.is_stopped.store(true, Ordering::Relaxed);
        Err(SourceError::Stopped)
    }
}

impl<'a> ItemReceiver<'a> {
    pub fn new(
        source_id: &'a str,
        options: &'a SyncOptions,
        validator: ItemValidator<'a>,
        index: Option<TokenIndex>,
        extraction_cache: &'a ExtractionCache,
    ) -> Self {
        Self {
            source_id,
            validator,
            index: index.map_or_default(OnceLock::from),
            extraction_cache,
            cancel: &options.cancel,
            checksum: options.checksum,
            checkpoints: Mutex::default(),
            has_repeated_checkpoint: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
        }
    }

    /// Calls `produce`, and passes the items that it sends to `writer`.
    pub fn receive_items(
        self,
        writer: &mut Writer,
        produce: impl FnOnce(&dyn Listing) -> std::result::Result<(), SourceError>,
    ) -> Result<()> {
        let batching = writer.options().batching;
        let writer = SharedWriter(Mutex::new((writer, Ok(()))));
        let produce = |sink: &Sink| produce(&EngineSink { receiver: &self, sink, writer: &writer });
        let list_result = if batching.read_ahead {
            run_concurrently(&writer, batching, produce)
        } else {
            produce(&|items, bytes| writer.call(|writer| writer.add_items(items, bytes)).is_some())
        };
        writer.0.into_inner().1?;
        // If `send` returned `Stopped`, the result of `produce` is ignored: a source may have discarded that error.
        match (self.is_stopped.into_inner(), self.has_repeated_checkpoint.into_inner(), list_result) {
            (true, true, _) => Ok(()),
            (true, false, _) => Err(Error::Cancelled),
            (false, _, Err(SourceError::Stopped)) if self.cancel.is_cancelled() => Err(Error::Cancelled),
            (false, _, list_result) => Ok(list_result?),
        }
    }

    fn validate_item(&self, item: Item) -> Item {
        if self.validator.rules.acl_field.is_some() {
            self.validator.acl_field_usage.record_item(&item);
        }
        match item {
            Item::Unchanged(_) => item,
            Item::Checkpoint(token) if !self.checkpoints.lock().insert(Token::of(&token)) => {
                self.has_repeated_checkpoint.store(true, Ordering::Relaxed);
                Item::Doubt(Problem::new(
                    "paging",
                    "the source repeated a page token, so the listing was stopped; sync again",
                ))
            }
            _ => {
                let item = self.validator.validate_item(item);
                if let Item::Failed(problem) | Item::Omission(problem) | Item::Skipped(Some(problem)) = &item
                    && let Some(token) = problem.token
                {
                    self.extraction_cache.record_result(
                        self.validator.apply_salt(token).0,
                        (!matches!(item, Item::Skipped(_))).then_some(problem),
                    );
                }
                item
            }
        }
    }
}

fn run_concurrently<T>(writer: &SharedWriter, batching: Batching, produce: impl FnOnce(&Sink) -> T) -> T {
    let queue = ItemQueue::new(batching.max_bytes);
    let poll_interval = (batching.max_delay / 2).clamp(Duration::from_millis(1), MAX_POLL_INTERVAL);
    std::thread::scope(|scope| {
        let writer_thread = scope.spawn(|| {
            let _close_guard = CloseOnDrop(&queue);
            while let Some(remaining_bytes) = writer.call(|writer| Ok(writer.get_remaining_bytes()))
                && let Some((items, bytes)) = queue.pop(remaining_bytes, poll_interval)
            {
                writer.call(|writer| {
                    writer.add_items(items, bytes)?;
                    writer.commit_if_expired()
                });
            }
        });
        let close_guard = CloseOnDrop(&queue);
        let list_result = produce(&|items, bytes| queue.push(items, bytes));
        drop(close_guard);
        writer_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        list_result
    })
}
