//! Forwards truesync's `tracing` events to the Python logger `truesync`.
//!
//! An engine thread that took the GIL could deadlock with a caller that waits for it, or abort at interpreter exit.
//! So events are queued, and a thread that is inside a `Mirror` call logs them.

use std::{
    fmt::{self, Write},
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicI32, Ordering},
    },
};

use pyo3::prelude::*;
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    span,
    subscriber::Interest,
};
use truesync::display::{escape_inline, is_own_log_target};

const MAX_QUEUED_RECORDS: usize = 10_000;
const MAX_LOCK_ATTEMPTS: usize = 1000;

/// The logger's effective level at the start of the latest call.
static MIN_LEVEL: AtomicI32 = AtomicI32::new(i32::MAX);
static QUEUE: Mutex<Vec<Record>> = Mutex::new(Vec::new());

struct Record {
    /// A forked child inherits the queue, and must not log its parent's records.
    process_id: u32,
    level: i32,
    message: String,
}

/// Installs the global subscriber. Only the first call has an effect.
pub fn install_subscriber() {
    // The caller holds the GIL, so `os.fork` cannot interrupt this.
    static INSTALLATION: std::sync::Once = std::sync::Once::new();
    INSTALLATION.call_once(|| drop(tracing::subscriber::set_global_default(QueueSubscriber)));
}

/// Reads the logger's level, so that events below it cost nothing.
pub fn update_level(py: Python) -> PyResult<()> {
    MIN_LEVEL.store(get_logger(py)?.call_method0("getEffectiveLevel")?.extract()?, Ordering::Relaxed);
    Ok(())
}

/// Logs the queued records on this thread.
pub fn flush_records(py: Python) -> PyResult<()> {
    let records = lock_queue().map_or_default(|mut queue| std::mem::take(&mut *queue));
    for record in records.into_iter().filter(|record| record.process_id == std::process::id()) {
        get_logger(py)?.call_method1("log", (record.level, record.message))?;
    }
    Ok(())
}

fn get_logger(py: Python) -> PyResult<Bound<PyAny>> {
    py.import("logging")?.call_method1("getLogger", ("truesync",))
}

/// Never blocks, because a thread that held the mutex at a fork does not exist in the child.
fn lock_queue() -> Option<MutexGuard<'static, Vec<Record>>> {
    for _ in 0..MAX_LOCK_ATTEMPTS {
        if let Ok(queue) = QUEUE.try_lock() {
            return Some(queue);
        }
        std::thread::yield_now();
    }
    None
}

fn to_python_level(level: Level) -> i32 {
    match level {
        Level::ERROR => 40,
        Level::WARN => 30,
        Level::INFO => 20,
        Level::DEBUG => 10,
        Level::TRACE => 5,
    }
}

/// Ignores spans: the span registry of `tracing-subscriber` has locks that are not safe across a fork.
struct QueueSubscriber;

impl Subscriber for QueueSubscriber {
    fn register_callsite(&self, metadata: &'static Metadata) -> Interest {
        if is_own_log_target(metadata.target()) { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event()
            && is_own_log_target(metadata.target())
            && to_python_level(*metadata.level()) >= MIN_LEVEL.load(Ordering::Relaxed)
    }

    fn event(&self, event: &Event) {
        let mut text = EventText::default();
        event.record(&mut text);
        let record = Record {
            process_id: std::process::id(),
            level: to_python_level(*event.metadata().level()),
            message: escape_inline(&(text.message + &text.fields)).to_string(),
        };
        if let Some(mut queue) = lock_queue().filter(|queue| queue.len() < MAX_QUEUED_RECORDS) {
            queue.push(record);
        }
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

#[derive(Default)]
struct EventText {
    message: String,
    fields: String,
}

impl Visit for EventText {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}
