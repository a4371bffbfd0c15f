use std::{collections::VecDeque, time::Duration};

use parking_lot::{Condvar, Mutex};
use truesync_sources::Item;

/// The minimum queue size that wakes the writer, which reduces lookups and context switches.
const WAKE_BYTES: usize = 512 << 10;
/// `push` blocks until a larger page is processed, so that the sender does not read the next page concurrently.
const LARGE_PAGE_BYTES: usize = 32 << 20;

/// A queue of items between a source's threads and the writer, bounded by bytes.
pub(super) struct ItemQueue {
    state: Mutex<QueueState>,
    not_empty: Condvar,
    not_full: Condvar,
    capacity_bytes: usize,
}

#[derive(Default)]
struct QueueState {
    pages: VecDeque<(Vec<Item>, usize)>,
    bytes: usize,
    is_closed: bool,
    /// The total numbers of pages pushed, and of pages that the writer has processed.
    pushed_count: usize,
    processed_count: usize,
}

/// Closes the queue when the producer or the consumer exits or panics, so that the other does not block forever.
pub(super) struct CloseOnDrop<'a>(pub &'a ItemQueue);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.not_empty.notify_all();
        self.0.not_full.notify_all();
    }
}

impl ItemQueue {
    pub fn new(capacity_bytes: usize) -> Self {
        Self {
            state: Mutex::default(),
            not_empty: Condvar::new(),
            not_full: Condvar::new(),
            capacity_bytes: capacity_bytes.max(1),
        }
    }

    /// Blocks while the queue is full. Returns false if the queue is closed.
    pub fn push(&self, items: Vec<Item>, bytes: usize) -> bool {
        let mut state = self.state.lock();
        self.not_full.wait_while(&mut state, |state| state.bytes >= self.capacity_bytes && !state.is_closed);
        state.pages.push_back((items, bytes));
        state.bytes += bytes;
        if self.should_wake_writer(&state) {
            self.not_empty.notify_one();
        }
        state.pushed_count += 1;
        if bytes > LARGE_PAGE_BYTES {
            let pushed_count = state.pushed_count;
            self.not_full
                .wait_while(&mut state, |state| state.processed_count < pushed_count && !state.is_closed);
        }
        !state.is_closed
    }

    /// Removes pages until they total `max_bytes`, and returns their items and size. Waits at most `timeout`, so
    /// the result can be empty. Returns `None` if the queue is closed and empty.
    pub fn pop(&self, max_bytes: usize, timeout: Duration) -> Option<(Vec<Item>, usize)> {
        let mut state = self.state.lock();
        state.processed_count = state.pushed_count - state.pages.len();
        self.not_full.notify_all();
        self.not_empty.wait_while_for(
            &mut state,
            |state| !state.is_closed && !self.should_wake_writer(state),
            timeout,
        );
        if state.is_closed && state.pages.is_empty() {
            return None;
        }
        let (mut pages, mut bytes) = (Vec::new(), 0);
        while let Some((page, page_bytes)) = state.pages.pop_front_if(|_| bytes < max_bytes.max(1)) {
            pages.push(page);
            bytes += page_bytes;
        }
        state.bytes -= bytes;
        drop(state);
        self.not_full.notify_all();
        let mut items = Vec::with_capacity(pages.iter().map(Vec::len).sum());
        for page in pages {
            items.extend(page);
        }
        Some((items, bytes))
    }

    fn should_wake_writer(&self, state: &QueueState) -> bool {
        state.bytes >= WAKE_BYTES.min(self.capacity_bytes)
    }
}
