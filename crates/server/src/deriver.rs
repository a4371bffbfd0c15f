//! Runs the derive pipeline on a dedicated thread, so that a slow embedding server does not delay syncs.

use std::time::{Duration, Instant};

use serde_json::json;
use truesync::{
    Error, SyncOptions,
    derive::{DeriveReport, Pipeline},
};

use super::{backoff::Backoff, service::Service};

/// Other processes also write the database, and may exit before their derived work is done.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const LOCK_RETRY_DELAY: Duration = Duration::from_secs(1);

pub fn run_derive_loop(service: &Service, pipeline: &Pipeline) {
    let options =
        SyncOptions { wait_for_lock: false, cancel: service.cancel.clone(), ..SyncOptions::default() };
    let mut backoff = Backoff::default();
    let mut was_blocked = false;
    while !service.cancel.is_cancelled() {
        service.documents_changed.reset();
        let outcome = service.with_pool(|pool| pool.derive(pipeline, &options));
        let is_blocked = matches!(outcome, Err(Error::Locked));
        if is_blocked && !was_blocked {
            tracing::warn!("another run holds the derive lock; waiting for it to finish");
        }
        was_blocked = is_blocked;
        let delay = match outcome {
            Ok(report) => {
                if report != DeriveReport::default() {
                    tracing::info!(report = %json!(report), "{report}");
                }
                for (source, failure) in &report.first_failures {
                    tracing::warn!(source, "{}: {}", failure.subject, failure.reason);
                }
                if report.failed > 0 {
                    backoff.next_delay()
                } else {
                    backoff = Backoff::default();
                    CHECK_INTERVAL
                }
            }
            Err(Error::Locked | Error::Cancelled) => LOCK_RETRY_DELAY,
            Err(error) => {
                tracing::error!("derived work: {}", service.wording.format_error(&error));
                backoff.next_delay()
            }
        };
        if !service.cancel.is_cancelled() {
            service.documents_changed.wait_until(Instant::now() + delay);
        }
    }
}
