//! Deterministic simulation of the engine with a faulty provider and a faulty store. The seed determines the run.
//!
//! Each seed runs two scenarios: a provider with a feed and hints, and a record file with several writers.
//!
//! `TRUESYNC_SEED=n` replays one seed and prints its trace. `TRUESYNC_SEEDS=n` sets how many seeds run.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod export;
mod faulty_store;
mod history;
mod oracle;
mod provider;
mod scenario;
mod state;

use std::{
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use state::Trace;

const DEFAULT_SEED_COUNT: u64 = 300;

fn read_env_number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn run_seed(seed: u64, trace: Trace) -> Trace {
    export::run_scenario(seed, scenario::run_scenario(seed, trace))
}

#[test]
fn every_seed_keeps_the_invariants_and_converges() {
    if let Some(seed) = read_env_number("TRUESYNC_SEED") {
        run_seed(seed, Trace::Printed);
        return;
    }
    let seed_count = read_env_number("TRUESYNC_SEEDS").unwrap_or(DEFAULT_SEED_COUNT);
    let (next_seed, first_failed_seed) = (AtomicU64::new(0), AtomicU64::new(seed_count));
    let run_seeds = || {
        let seeds = std::iter::repeat_with(|| next_seed.fetch_add(1, Relaxed));
        for seed in seeds.take_while(|seed| *seed < first_failed_seed.load(Relaxed)) {
            if catch_unwind(|| run_seed(seed, Trace::Off)).is_err() {
                first_failed_seed.fetch_min(seed, Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(run_seeds);
        }
    });
    let seed = first_failed_seed.into_inner();
    assert!(seed == seed_count, "seed {seed} failed; replay it with TRUESYNC_SEED={seed}");
}

#[test]
fn one_seed_gives_the_same_trace_twice() {
    let record_trace = |seed| run_seed(seed, Trace::Recorded(Vec::new()));
    for seed in 0..10 {
        assert_eq!(record_trace(seed), record_trace(seed), "seed {seed}");
    }
    assert_ne!(record_trace(0), record_trace(1));
}
