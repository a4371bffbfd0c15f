//! Delivers while other threads or processes change the database.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::{RecvTimeoutError, bounded};
use truesync_store::{delivery::SourceProgress, derived::VECTOR_REVISION_SETTING};

use super::{DeliveryReport, NamedTarget, operations::DeliveryMode};
use crate::{Error, Mirror, MirrorPool, Result, SyncOptions, derive::Pipeline};

const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// The interval at which the marker of an idle target is checked, and the longest delay before a retry.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const INITIAL_RETRY_DELAY: Duration = Duration::from_secs(1);
/// A shorter operation is followed by one delivery, which replaces an edited entry without deleting it first.
const BACKGROUND_DELAY: Duration = Duration::from_secs(1);

/// Changes whenever a delivery may have new work.
#[derive(PartialEq, Eq)]
struct DatabaseRevision {
    sources: Vec<SourceProgress>,
    content_version: String,
    vector_revision: Option<String>,
}

impl Mirror {
    fn get_database_revision(&mut self) -> Result<DatabaseRevision> {
        let model = self.get_active_model()?;
        Ok(DatabaseRevision {
            sources: self.get_delivery_store()?.list_source_progress()?,
            content_version: self.get_content_version(model.as_ref())?,
            vector_revision: self.get_derived_store()?.get_setting(VECTOR_REVISION_SETTING)?,
        })
    }
}

impl MirrorPool {
    /// Delivers to `target` after each change of the database, and calls `on_result` each time. Failures are retried
    /// with a backoff. `sleep` waits for a duration, and returns false to end the loop.
    pub fn deliver_continuously(
        &self,
        target: &mut NamedTarget,
        pipeline: &Pipeline,
        options: &SyncOptions,
        mut sleep: impl FnMut(Duration) -> bool,
        mut on_result: impl FnMut(Result<DeliveryReport>),
    ) {
        let options = SyncOptions { wait_for_lock: false, ..options.clone() };
        let (mut delivered_revision, mut next_check_time, mut retry_delay) =
            (None, Instant::now(), INITIAL_RETRY_DELAY);
        loop {
            let is_due = Instant::now() >= next_check_time;
            let result = self.with_writer(&options, |mirror| {
                let revision = Some(mirror.get_database_revision()?);
                if !is_due && revision == delivered_revision {
                    return Ok(None);
                }
                let mode = if is_due { DeliveryMode::ChangesAndFailures } else { DeliveryMode::Changes };
                let report = mirror.run_delivery(target, pipeline, &options, mode)?;
                delivered_revision = revision;
                Ok(Some(report))
            });
            let mut delay = POLL_INTERVAL;
            match result.transpose() {
                None | Some(Err(Error::Locked)) => {}
                Some(Err(Error::Cancelled)) => return,
                Some(result) => {
                    let now = Instant::now();
                    if result.as_ref().is_ok_and(|report| !report.needs_attention()) {
                        (next_check_time, retry_delay) = (now + CHECK_INTERVAL, INITIAL_RETRY_DELAY);
                    } else if is_due || next_check_time > now + retry_delay {
                        next_check_time = now + retry_delay;
                        retry_delay = CHECK_INTERVAL.min(retry_delay * 2);
                    }
                    if result.is_err() {
                        delay = retry_delay;
                    }
                    on_result(result);
                }
            }
            if !sleep(delay) {
                return;
            }
        }
    }

    /// Runs `operation`, such as a sync and its derived work, while each of `targets` follows the database on a thread of
    /// its own. A revocation therefore waits for neither. Each target then gets a last delivery, whose report includes
    /// the earlier work.
    pub fn deliver_during<T>(
        &self,
        targets: &mut [NamedTarget],
        pipeline: &Pipeline,
        options: &SyncOptions,
        operation: impl FnOnce() -> T,
    ) -> (T, Vec<Result<DeliveryReport>>) {
        let (stop_sender, stop_receiver) = bounded::<()>(0);
        let sleep = |delay| stop_receiver.recv_timeout(delay) == Err(RecvTimeoutError::Timeout);
        let follow_database = |target: &mut NamedTarget| {
            let mut earlier = DeliveryReport::default();
            if sleep(BACKGROUND_DELAY) && !options.dry_run {
                // The last delivery meets and reports any error that persists.
                let silent_options = SyncOptions { observer: Arc::new(()), ..options.clone() };
                self.deliver_continuously(target, pipeline, &silent_options, sleep, |result| {
                    earlier.add_earlier(&result.unwrap_or_default());
                });
            }
            let mut report = self.deliver(target, pipeline, options)?;
            report.add_earlier(&earlier);
            Ok(report)
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                targets.iter_mut().map(|target| scope.spawn(|| follow_database(target))).collect();
            let output = {
                // Dropped by a panic too, since the scope waits for the threads.
                let _stop_sender = stop_sender;
                operation()
            };
            let join_thread = |thread: std::thread::ScopedJoinHandle<_>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            (output, threads.into_iter().map(join_thread).collect())
        })
    }

    /// Runs [`Mirror::deliver`].
    pub fn deliver(
        &self,
        target: &mut NamedTarget,
        pipeline: &Pipeline,
        options: &SyncOptions,
    ) -> Result<DeliveryReport> {
        self.with_writer(options, |mirror| mirror.deliver(target, pipeline, options))
    }
}
