//! Seeded simulation of the connector driver and the engine, for each layout. The clock is fixed, so no daily
//! snapshot repairs what a poll has missed.
//!
//! `TRUESYNC_SEED=n` replays one seed and prints its trace. `TRUESYNC_SEEDS=n` sets how many seeds run.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod provider;
mod tree;

use std::{
    collections::BTreeMap,
    num::NonZero,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
};

use fastrand::Rng;
use parking_lot::Mutex;
use provider::{LAYOUTS, Provider, TreeConnector};
use tree::Tree;
use truesync::{
    DocumentAcl, Mirror, Observer, Report, SyncMode, SyncOptions,
    sources::{OpenContext, RemoteSettings, driver::Driver},
    store::{Commit, SqliteStore},
};

const DEFAULT_SEED_COUNT: u64 = 300;
/// In this seed a container is re-shared after a snapshot has read its descendants, and before it lists the container.
const RARE_SEED: u64 = 518;
const SOURCE_NAME: &str = "tree";

/// The payload of the panic that simulates a killed process.
struct Crash;

/// Checks each commit, and crashes the run after a given number of them.
struct CommitChecker {
    provider: Arc<Mutex<Provider>>,
    commits_until_crash: Mutex<usize>,
}

impl Observer for CommitChecker {
    fn on_commit(&self, commit: &Commit, _: &Report) {
        let Provider { tree, has_changed_during_run, .. } = &*self.provider.lock();
        for delete in commit.deletes.iter().filter(|delete| delete.row.is_some()) {
            assert!(
                tree.ever_lost_ids.contains(&delete.external_id)
                    || !tree.ever_readable_ids.contains(&delete.external_id),
                "{} was always there",
                delete.external_id
            );
        }
        for write in &commit.writes {
            let id = write.document.external_id();
            // A folder can leave the root between the request that finds it and the one that lists it.
            assert!(
                tree.ever_readable_ids.contains(id) || *has_changed_during_run,
                "{id} was never in scope"
            );
        }
        let mut commits_until_crash = self.commits_until_crash.lock();
        *commits_until_crash =
            commits_until_crash.checked_sub(1).unwrap_or_else(|| resume_unwind(Box::new(Crash)));
    }
}

struct Simulation<const LAYOUT_INDEX: usize> {
    mirror: Mirror,
    provider: Arc<Mutex<Provider>>,
    rng: Rng,
}

impl<const LAYOUT_INDEX: usize> Simulation<LAYOUT_INDEX> {
    fn new(seed: u64, is_traced: bool) -> Self {
        let (mut rng, mut tree) = (Rng::with_seed(seed), Tree::new(LAYOUTS[LAYOUT_INDEX], is_traced));
        for _ in 0..rng.usize(..25) {
            tree.add_node(&mut rng);
        }
        let provider = Provider {
            tree,
            rng: rng.fork(),
            remaining_requests: 0,
            is_faulty: false,
            has_changed_during_run: false,
            cancellation: Default::default(),
            download_count: 0,
        };
        let mirror = Mirror::with_store(SqliteStore::in_memory().unwrap());
        Self { mirror, provider: Arc::new(Mutex::new(provider)), rng }
    }

    /// Returns the report, unless the run failed or crashed.
    fn run_sync(
        &mut self,
        mode: Option<SyncMode>,
        max_requests: usize,
        max_commits: usize,
    ) -> Option<Report> {
        self.provider.lock().remaining_requests = max_requests;
        self.provider.lock().has_changed_during_run = false;
        let checker =
            CommitChecker { provider: self.provider.clone(), commits_until_crash: max_commits.into() };
        let mut options = SyncOptions {
            mode,
            allow_deletes: u64::MAX,
            observer: Arc::new(checker),
            fixed_time: "2026-01-01T00:00:00Z".parse().ok(),
            ..SyncOptions::default()
        };
        self.provider.lock().cancellation = options.cancel.clone();
        options.batching.read_ahead = false;
        options.batching.max_bytes = self.rng.choice([1, 2000, 1 << 20]).unwrap();
        let settings = RemoteSettings { concurrency: NonZero::new(1), ..RemoteSettings::default() };
        let connector = TreeConnector::<LAYOUT_INDEX>(self.provider.clone());
        let mut source = Driver::new(connector, &settings, &OpenContext::default());
        let outcome = catch_unwind(AssertUnwindSafe(|| self.mirror.sync(SOURCE_NAME, &mut source, &options)));
        if self.provider.lock().tree.is_traced {
            println!(
                "{mode:?}: {:?}",
                outcome.as_ref().map(|result| result
                    .as_ref()
                    .map(|report| (report.mode, report.to_string()))
                    .map_err(ToString::to_string))
            );
        }
        match outcome {
            Ok(result) => result.ok(),
            Err(payload) if payload.is::<Crash>() => None,
            Err(payload) => resume_unwind(payload),
        }
    }

    /// Syncs with `max_requests` for each run, until a run finishes.
    fn sync_until_done(&mut self, max_requests: usize) {
        let is_done = (0..200).any(|_| self.run_sync(None, max_requests, usize::MAX).is_some());
        assert!(is_done, "no run finishes");
    }

    fn assert_converged(&mut self) {
        let mut stored = BTreeMap::new();
        for document in self.mirror.documents(SOURCE_NAME).unwrap() {
            let document = document.unwrap().into_document().unwrap();
            stored.insert(
                document.external_id().to_owned(),
                (document.body().to_owned(), document.acl().clone()),
            );
        }
        let tree = &self.provider.lock().tree;
        let expected = tree.list_readable_files();
        // A file that was below a folder when that was denied may be kept, for nobody.
        let has_denied_folder = tree.nodes.values().any(|node| node.is_denied);
        stored.retain(|id, (_, acl)| {
            expected.contains_key(id) || !has_denied_folder || *acl != DocumentAcl::nobody()
        });
        for id in stored.keys().chain(expected.keys()) {
            assert_eq!(stored.get(id), expected.get(id), "{id}");
        }
    }

    fn check_convergence_after_faults(mut self) {
        for _ in 0..4 {
            self.provider.lock().is_faulty = true;
            for _ in 0..self.rng.usize(..6) {
                for _ in 0..self.rng.usize(..6) {
                    self.provider.lock().tree.apply_random_change(&mut self.rng);
                }
                let mode = (self.rng.u8(..6) == 0).then_some(SyncMode::Full);
                let max_requests = if self.rng.bool() { self.rng.usize(..40) } else { usize::MAX };
                let max_commits = if self.rng.u8(..4) == 0 { self.rng.usize(..20) } else { usize::MAX };
                self.run_sync(mode, max_requests, max_commits);
            }
            self.provider.lock().is_faulty = false;
            // The first of these may finish a snapshot, whose cursor is older than the last change.
            self.sync_until_done(usize::MAX);
            self.sync_until_done(usize::MAX);
            self.assert_converged();
        }
    }

    fn check_progress_under_a_quota(mut self) {
        self.sync_until_done(12);
        self.assert_converged();
        let provider = self.provider.lock();
        assert_eq!(provider.download_count, provider.tree.list_readable_files().len());
        drop(provider);
        for _ in 0..20 {
            self.provider.lock().tree.apply_random_change(&mut self.rng);
        }
        if self.rng.bool() {
            self.run_sync(Some(SyncMode::Full), 12, usize::MAX);
        }
        self.sync_until_done(12);
        self.sync_until_done(12);
        self.assert_converged();
    }
}

fn run_seeds<const LAYOUT_INDEX: usize>(check: fn(Simulation<LAYOUT_INDEX>)) {
    let read_number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    if let Some(seed) = read_number("TRUESYNC_SEED") {
        return check(Simulation::new(seed, true));
    }
    for seed in (0..read_number("TRUESYNC_SEEDS").unwrap_or(DEFAULT_SEED_COUNT)).chain([RARE_SEED]) {
        let outcome = catch_unwind(|| check(Simulation::new(seed, false)));
        assert!(outcome.is_ok(), "seed {seed} failed; replay it with TRUESYNC_SEED={seed}");
    }
}

macro_rules! test_layout {
    ($name:ident, $layout_index:literal) => {
        mod $name {
            use super::*;

            #[test]
            fn polls_converge_after_failures_crashes_and_concurrent_changes() {
                run_seeds::<$layout_index>(Simulation::check_convergence_after_faults);
            }

            #[test]
            fn a_source_with_a_small_quota_finishes_and_downloads_each_file_once() {
                run_seeds::<$layout_index>(Simulation::check_progress_under_a_quota);
            }
        }
    };
}

test_layout!(flat, 0);
test_layout!(enumerated, 1);
test_layout!(walked, 2);
