//! Runs the engine on a worker thread, while the calling thread checks for Ctrl-C and runs Python callbacks.
//! User code must stay on the calling thread, because objects such as `sqlite3` cursors are bound to it.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    time::Duration,
};

use parking_lot::Mutex;
use pyo3::prelude::*;
use truesync::{CancellationToken, sources::SourceError};

use crate::logging;

const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

type Callback = Box<dyn FnOnce(Python) + Send>;

/// A handle that lets the worker thread run callbacks on the calling thread.
#[derive(Clone)]
pub struct Caller(Sender<Callback>);

/// The result of a callback that may not have run yet.
pub struct PendingResult<T>(Receiver<T>);

impl Caller {
    pub fn call_on_caller_thread<T: Send + 'static>(
        &self,
        callback: impl FnOnce(Python) -> T + Send + 'static,
    ) -> PendingResult<T> {
        let (result_sender, result_receiver) = mpsc::channel();
        let _ = self.0.send(Box::new(move |py| drop(result_sender.send(callback(py)))));
        PendingResult(result_receiver)
    }
}

impl<T> PendingResult<T> {
    /// Blocks until the callback has run. Fails if it was dropped after Ctrl-C.
    pub fn wait(self) -> Result<T, SourceError> {
        self.0.recv().map_err(|_| SourceError::BrokeOff("the run was interrupted".to_owned()))
    }
}

/// Runs a short `operation` on this thread without the GIL.
pub fn run_without_gil<T: Send>(py: Python, operation: impl FnOnce() -> T + Send) -> PyResult<T> {
    let result = py.detach(operation);
    logging::flush_records(py)?;
    Ok(result)
}

/// Runs `operation` without the GIL. An exception from a signal handler or from logging sets `cancel`, and is raised after
/// `operation` returns.
pub fn run_interruptible<T: Send>(
    py: Python,
    cancel: &CancellationToken,
    operation: impl FnOnce(Caller) -> T + Send,
) -> PyResult<T> {
    logging::update_level(py)?;
    let (sender, receiver) = mpsc::channel::<Callback>();
    let receiver = Mutex::new(receiver);
    std::thread::scope(|scope| {
        let worker = scope.spawn(move || {
            // This clone keeps the channel connected even if `operation` drops its `Caller` early.
            let _sender_guard = sender.clone();
            operation(Caller(sender))
        });
        let mut interruption = None;
        loop {
            let received = py.detach(|| receiver.lock().recv_timeout(SIGNAL_CHECK_INTERVAL));
            if let Err(exception) = py.check_signals().and_then(|()| logging::flush_records(py)) {
                cancel.cancel();
                interruption.get_or_insert(exception);
            }
            match received {
                Ok(callback) if interruption.is_none() => callback(py),
                Err(RecvTimeoutError::Disconnected) => break,
                _ => {}
            }
        }
        let result = py.detach(|| worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        interruption.map_or(Ok(result), Err)
    })
}
