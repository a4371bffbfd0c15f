//! Decides when each source runs, and starts the run on the worker pool.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::task::{self, JoinError, JoinHandle, JoinSet};

use crate::{service::Service, worker::SourceWorker};

const DEFAULT_CONCURRENCY: usize = 4;
/// Only runs that started within this window count toward `concurrency`, so that long runs do not block new ones.
const START_WINDOW: Duration = Duration::from_secs(1);
/// Each run holds a thread and a connection to the database.
const MAX_CONCURRENT_RUNS: usize = 32;

pub struct Scheduler {
    service: Arc<Service>,
    concurrency: usize,
    /// A worker is either here or in `runs`, so a source never has two runs at once.
    idle_workers: Vec<SourceWorker>,
    runs: JoinSet<SourceWorker>,
    active_runs: HashMap<task::Id, ActiveRun>,
}

struct ActiveRun {
    source: String,
    started_at: Instant,
}

impl Scheduler {
    pub fn new(service: Arc<Service>) -> Self {
        let create_worker = |source_runtime| SourceWorker::new(service.clone(), source_runtime);
        Self {
            concurrency: service.config.serve.concurrency.map_or(DEFAULT_CONCURRENCY, usize::from),
            idle_workers: service.sources.values().cloned().map(create_worker).collect(),
            runs: JoinSet::new(),
            active_runs: HashMap::new(),
            service,
        }
    }

    pub fn get_max_run_count(&self) -> usize {
        MAX_CONCURRENT_RUNS.max(self.concurrency).min(self.service.sources.len())
    }

    /// Starts the scheduler. The task ends when the service has stopped and the last run has finished.
    pub fn spawn(self) -> JoinHandle<()> {
        let service = self.service.clone();
        let task = tokio::spawn(self.run_until_stopped());
        tokio::spawn(async move {
            if task.await.is_err_and(|error| error.is_panic()) {
                service.record_panic("scheduling");
            }
        })
    }

    async fn run_until_stopped(mut self) {
        while !self.service.cancel.is_cancelled() {
            let wake_at = self.start_ready_runs();
            tokio::select! {
                Some(result) = self.runs.join_next_with_id() => self.finish_run(result),
                () = self.service.schedule_changed.notified() => {}
                () = sleep_until(wake_at) => {}
            }
        }
        while self.runs.join_next().await.is_some() {}
    }

    /// Starts as many runs as the limits allow, longest waiting first. Returns the next time at which another may
    /// start, if that does not depend on a hint or on the end of a run.
    fn start_ready_runs(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let mut ready_workers: Vec<_> =
            self.idle_workers.extract_if(.., |worker| worker.get_ready_time() <= now).collect();
        let mut wake_at = self.idle_workers.iter().map(SourceWorker::get_ready_time).min();
        // Groups start first, so that the removal of a member is not delayed.
        ready_workers.sort_by_cached_key(|worker| (!worker.has_groups(), worker.get_ready_time()));
        let mut recent_count = self.iter_window_ends(now).count();
        let mut is_throttled = false;
        for worker in ready_workers {
            let is_due = worker.is_due(now);
            if self.runs.len() >= self.get_max_run_count() {
                self.idle_workers.push(worker);
            } else if is_due && recent_count >= self.concurrency {
                // A run that only applies hints is exempt from `concurrency`, which keeps their latency low.
                is_throttled = true;
                self.idle_workers.push(worker);
            } else {
                recent_count += 1;
                self.start_run(worker, is_due);
            }
        }
        if is_throttled {
            wake_at = self.iter_window_ends(now).chain(wake_at).min();
        }
        wake_at
    }

    /// Returns, for each run that counts toward `concurrency` at `now`, the time at which it stops counting.
    fn iter_window_ends(&self, now: Instant) -> impl Iterator<Item = Instant> {
        self.active_runs.values().map(|run| run.started_at + START_WINDOW).filter(move |end| *end > now)
    }

    fn start_run(&mut self, mut worker: SourceWorker, is_due: bool) {
        let run = ActiveRun { source: worker.get_name().to_owned(), started_at: Instant::now() };
        tracing::debug!(source = run.source, is_due, active_run_count = self.runs.len(), "run scheduled");
        let handle = self.runs.spawn_blocking(move || {
            worker.run_once(is_due);
            worker
        });
        self.active_runs.insert(handle.id(), run);
    }

    fn finish_run(&mut self, result: Result<(task::Id, SourceWorker), JoinError>) {
        match result {
            Ok((id, worker)) => {
                self.active_runs.remove(&id);
                self.idle_workers.push(worker);
            }
            Err(error) => {
                if let Some(run) = self.active_runs.remove(&error.id()) {
                    self.service.record_panic(&format!("the source {}", run.source));
                }
            }
        }
    }
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
