//! Delivers to one target on a dedicated thread, so that neither an embedder nor another target delays it.

use serde_json::json;
use truesync::{SyncOptions, deliver::NamedTarget, derive::Pipeline};

use super::service::Service;

pub fn run_delivery_loop(service: &Service, pipeline: &Pipeline, mut target: NamedTarget) {
    let options = SyncOptions { cancel: service.cancel.clone(), ..SyncOptions::default() };
    let name = target.get_name().to_owned();
    // An outage is retried often, and logged once.
    let mut logged_problems = Vec::new();
    let log_result = |result| {
        let mut problems = Vec::new();
        match service.with_pool(|_| result) {
            Ok(report) => {
                service.record_delivery(&report);
                if report.has_changes() {
                    tracing::info!(report = %json!(report), "{report}");
                }
                problems.extend(report.first_failures.iter().map(ToString::to_string));
                problems.extend(report.error.iter().map(|error| format!("target {name}: {error}")));
                if report.held > 0 {
                    problems
                        .push(format!("target {name}: {}", service.wording.format_held_entries(report.held)));
                }
            }
            Err(error) => problems.push(format!("target {name}: {}", service.wording.format_error(&error))),
        }
        for problem in problems.iter().filter(|problem| !logged_problems.contains(*problem)) {
            tracing::warn!("{problem}");
        }
        logged_problems = problems;
    };
    service.get_pool().deliver_continuously(
        &mut target,
        pipeline,
        &options,
        |delay| service.sleep(delay),
        log_result,
    );
}
