//! Periodic database maintenance that is independent of any run.

use std::time::Duration;

use super::service::Service;

const INTERVAL: Duration = Duration::from_secs(3);

pub fn run_maintenance_loop(service: &Service) {
    loop {
        // Errors are ignored here: a persistent error also fails the next run, which reports it.
        let statuses =
            service.with_mirror(|mirror| mirror.truncate_log().and_then(|()| mirror.list_all_statuses()));
        // Another process, possibly one that has crashed, may have stored hints.
        for status in statuses.unwrap_or_default().iter().filter(|status| status.pending_hint_count > 0) {
            if let Some(source_runtime) = service.sources.get(&status.source) {
                service.notify_hints(source_runtime);
            }
        }
        if !service.sleep(INTERVAL) {
            return;
        }
    }
}
