//! The threads and the memory budget that sources, fetches and derived work run on.

use std::{sync::OnceLock, thread::Scope};

use crossbeam_channel::{Receiver, Sender, unbounded};
use parking_lot::{Condvar, Mutex};

use crate::{error::SourceError, limits};

/// Smaller files need no reservation: the thread count bounds their memory.
const MIN_RESERVED_BYTES: u64 = 1 << 20;

/// The thread count for CPU-bound work.
pub fn get_worker_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(8)
}

/// Bounds the total size of the large files that one listing has read and not yet sent to the engine.
#[derive(Default)]
pub struct ByteBudget {
    reserved_bytes: Mutex<u64>,
    released: Condvar,
}

/// Returns its bytes to the budget on drop.
pub struct Reservation<'a>(&'a ByteBudget, u64);

impl ByteBudget {
    /// Waits until a file of `size_bytes` fits. Keep the result until its item has been sent.
    pub fn reserve(&self, size_bytes: u64) -> Option<Reservation<'_>> {
        let capacity = limits::MAX_DOCUMENT_BYTES as u64;
        // A larger file is rejected without being read.
        if !(MIN_RESERVED_BYTES..=capacity).contains(&size_bytes) {
            return None;
        }
        let mut reserved_bytes = self.reserved_bytes.lock();
        self.released
            .wait_while(&mut reserved_bytes, |reserved_bytes| *reserved_bytes + size_bytes > capacity);
        *reserved_bytes += size_bytes;
        Some(Reservation(self, size_bytes))
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *self.0.reserved_bytes.lock() -= self.1;
        self.0.released.notify_all();
    }
}

/// Calls `run_job` for each of `jobs` on up to `max_threads` threads, and stops at the first error.
///
/// `jobs` is advanced only when a thread is idle, which applies backpressure to a lazy listing.
pub fn run_in_parallel<J>(
    max_threads: usize,
    jobs: impl Iterator<Item = Result<J, SourceError>> + Send,
    run_job: impl Fn(J) -> Result<(), SourceError> + Sync,
) -> Result<(), SourceError> {
    let thread_count = jobs.size_hint().1.unwrap_or(max_threads).min(max_threads);
    let (jobs, first_error) = (Mutex::new(jobs.fuse()), OnceLock::new());
    let take_job = || {
        let mut jobs = jobs.lock();
        if first_error.get().is_some() {
            return None;
        }
        match jobs.next()? {
            Ok(job) => Some(job),
            Err(error) => {
                // Set while `jobs` is locked, so that no thread advances a failed iterator.
                let _ = first_error.set(error);
                None
            }
        }
    };
    let run_worker = || {
        while let Some(job) = take_job() {
            if let Err(error) = run_job(job) {
                let _ = first_error.set(error);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..thread_count {
            scope.spawn(run_worker);
        }
        run_worker();
    });
    first_error.into_inner().map_or(Ok(()), Err)
}

/// Runs [`run_in_parallel`] in the background on a job queue, so that the caller can do other work meanwhile.
///
/// No thread is spawned before the first `submit`. Dropping the pool discards the queued jobs.
pub struct WorkerPool<'scope, J> {
    job_sender: Sender<J>,
    job_receiver: Receiver<J>,
    spawn_workers: Option<Box<dyn FnOnce() + 'scope>>,
}

impl<'scope, J: Send + 'scope> WorkerPool<'scope, J> {
    /// Creates a pool that calls `run_job` on `thread_count` threads of `scope`.
    pub fn new(
        scope: &'scope Scope<'scope, '_>,
        thread_count: usize,
        run_job: impl Fn(J) + Send + Sync + 'scope,
    ) -> Self {
        let (job_sender, job_receiver) = unbounded();
        let jobs = job_receiver.clone().into_iter().map(Ok);
        let spawn_workers = move || {
            scope.spawn(move || {
                run_in_parallel(thread_count, jobs, |job| {
                    run_job(job);
                    Ok(())
                })
            });
        };
        Self { job_sender, job_receiver, spawn_workers: Some(Box::new(spawn_workers)) }
    }

    /// Queues `job` without blocking.
    pub fn submit(&mut self, job: J) {
        if let Some(spawn_workers) = self.spawn_workers.take() {
            spawn_workers();
        }
        // This cannot fail, because the pool owns a receiver.
        let _ = self.job_sender.send(job);
    }
}

impl<J> WorkerPool<'_, J> {
    /// Drops the jobs that no thread has started.
    pub fn discard_queued_jobs(&self) {
        while self.job_receiver.try_recv().is_ok() {}
    }
}

impl<J> Drop for WorkerPool<'_, J> {
    fn drop(&mut self) {
        self.discard_queued_jobs();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn pool_runs_thread_count_jobs_concurrently_and_discards_the_queued_ones() {
        let thread_count = 3;
        let (barrier, started_jobs) = (Barrier::new(thread_count + 1), Mutex::new(Vec::new()));
        std::thread::scope(|scope| {
            let mut pool = WorkerPool::new(scope, thread_count, |job| {
                started_jobs.lock().push(job);
                barrier.wait();
                barrier.wait();
            });
            (0..10).for_each(|job| pool.submit(job));
            // The first wait ends when every thread has a job, and the second lets those jobs finish.
            barrier.wait();
            drop(pool);
            barrier.wait();
        });
        let mut started_jobs = started_jobs.into_inner();
        started_jobs.sort_unstable();
        assert_eq!(started_jobs, [0, 1, 2]);
    }
}
