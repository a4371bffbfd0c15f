//! The scenario for one seed: random changes and faults, then fault-free runs until the mirror converges.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use truesync::{
    Batching, ChangeHint, Error, Mirror, Report, SyncMode, SyncOptions, WATCH_PROVIDER,
    store::{Store, StoreError},
};

use crate::{
    faulty_store::FaultyStore,
    history::{History, ID_COUNT, SOURCE_NAME, format_id, iterate_ids},
    oracle::{Oracle, ProviderState, RunProperties},
    provider::{Provider, ProviderCapabilities},
    state::{SharedState, Trace},
};

const STEP_COUNT: usize = 10;
/// Enough to discard a poisoned checkpoint, and then to hold and approve deletes.
const MAX_CONVERGENCE_RUNS: usize = 6;

#[derive(Clone, Copy, Debug)]
enum Step {
    Sync,
    Snapshot,
    Poll,
    Approve,
    ApplyHints,
}

struct Scenario {
    state: SharedState<History, Oracle>,
    provider: Provider,
    mirror: Mirror,
    options: SyncOptions,
    /// The held delete count of the last report.
    held_count: u64,
}

/// Panics if an invariant breaks.
pub fn run_scenario(seed: u64, trace: Trace) -> Trace {
    let mut scenario = Scenario::new(ProviderState::new(seed, trace, History::new));
    for _ in 0..STEP_COUNT {
        scenario.run_random_step();
    }
    scenario.check_convergence();
    scenario.state.lock().trace.clone()
}

impl Scenario {
    fn new(mut state: ProviderState) -> Self {
        let capabilities = ProviderCapabilities::new(&mut state.rng);
        let bytes = [1, 3000, 10_000, 1 << 20][state.rng.usize(..4)];
        state
            .trace
            .log(format_args!("{capabilities:?}, batches of {bytes}, from {:?}", state.history.changes));
        let state = Arc::new(Mutex::new(state));
        Self {
            provider: Provider {
                state: state.clone(),
                capabilities,
                oldest_valid_tick: 0,
                failing_checkpoint: None,
                may_truncate: true,
            },
            mirror: Mirror::with_store(FaultyStore::new(&state)),
            options: SyncOptions {
                batching: Batching { max_bytes: bytes, read_ahead: false, ..Batching::default() },
                fixed_time: "2026-01-01T00:00:00Z".parse().ok(),
                ..SyncOptions::default()
            },
            state,
            held_count: 0,
        }
    }

    fn run_random_step(&mut self) {
        let mut state = self.state.lock();
        for _ in 0..state.rng.u8(..5) {
            state.apply_random_change();
        }
        if state.rng.u8(..12) == 0 {
            let ProviderState { history, rng, .. } = &mut *state;
            for id in iterate_ids(history.get_live_ids() & (rng.u64(..) | rng.u64(..))) {
                history.set_version(id, None);
            }
        }
        let (choice, hours) = (state.rng.u8(..11), [0, 1, 3, 13][state.rng.usize(..4)]);
        drop(state);
        self.advance_clock_hours(hours);
        if choice < 4 {
            self.send_hints();
        }
        self.run_step(match choice {
            0..2 => Step::ApplyHints,
            2 => Step::Snapshot,
            3 if self.held_count > 0 => Step::ApplyHints,
            4..6 if self.held_count > 0 => Step::Approve,
            10 if self.provider.capabilities.has_cursor => Step::Poll,
            _ => Step::Sync,
        });
    }

    fn advance_clock_hours(&mut self, hours: u64) {
        self.options.fixed_time = self.options.fixed_time.map(|now| now + Duration::from_secs(hours * 3600));
    }

    /// Sends hints for all deleted ids, recently changed ids or random ids, with a random `deleted` flag.
    fn send_hints(&mut self) {
        let mut state = self.state.lock();
        let ProviderState { rng, history, trace, oracle, .. } = &mut *state;
        let mut hints = Vec::new();
        if rng.u8(..3) == 0 {
            hints.extend(iterate_ids(oracle.get_stored_ids() & !history.get_live_ids()).map(|id| {
                ChangeHint {
                    provider: "webhook".to_owned(),
                    aggregate_key: id.to_string(),
                    external_id: Some(format_id(id)),
                    ..ChangeHint::default()
                }
            }));
        }
        for _ in 0..rng.u8(1..6) {
            let changed_id = history.changes[history.current_tick().saturating_sub(rng.usize(1..10))].0;
            let id = if rng.bool() { changed_id } else { rng.usize(..ID_COUNT) };
            hints.push(ChangeHint {
                provider: if rng.u8(..6) == 0 { WATCH_PROVIDER } else { "webhook" }.to_owned(),
                aggregate_key: format!("{id} {}", rng.bool()),
                external_id: (rng.u8(..12) > 0).then(|| format_id(id)),
                deleted: rng.bool(),
                ..ChangeHint::default()
            });
        }
        trace.log(format_args!("{hints:?}"));
        drop(state);
        let result = self.mirror.add_hints(SOURCE_NAME, &hints);
        assert!(result.is_ok() || self.state.lock().has_crashed, "{result:?}");
    }

    fn run_step(&mut self, step: Step) -> Option<Report> {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.has_crashed) {
            state.store.unlock_source(SOURCE_NAME).unwrap();
            self.mirror = Mirror::with_store(FaultyStore::new(&self.state));
        }
        state.trace.log(format_args!("{step:?} at {:?}", self.options.fixed_time));
        (state.oracle.oldest_observed_tick, state.oracle.reported_readers) =
            (state.history.current_tick(), [None; ID_COUNT]);
        state.oracle.run = RunProperties {
            is_approved: matches!(step, Step::Approve),
            is_incremental: matches!(step, Step::Poll),
            ..RunProperties::default()
        };
        drop(state);

        self.options.mode = match step {
            Step::Snapshot => Some(SyncMode::Full),
            Step::Poll => Some(SyncMode::Incremental),
            _ => None,
        };
        self.options.allow_deletes = if matches!(step, Step::Approve) { self.held_count } else { 0 };
        self.provider.may_truncate = !matches!(step, Step::Approve);
        let outcome = match step {
            Step::ApplyHints => self.mirror.apply_hints(SOURCE_NAME, &mut self.provider, &self.options),
            _ => self.mirror.sync(SOURCE_NAME, &mut self.provider, &self.options),
        };

        let mut state = self.state.lock();
        state.trace.log(format_args!("  {outcome:?}"));
        let cause = outcome.as_ref().err().map(|error| match error {
            Error::BrokeOff { cause, .. } => &**cause,
            error => error,
        });
        match cause {
            None | Some(Error::Source(_)) => state.check_access(),
            Some(Error::Store(StoreError::Disconnected(_))) => {}
            Some(error) => panic!("no fault explains this error: {error:?}"),
        }
        let report = outcome.ok()?;
        self.held_count = report.held;
        Some(report)
    }

    fn sync_until_converged(&mut self) {
        let mut has_converged = false;
        for _ in 0..MAX_CONVERGENCE_RUNS {
            let step = if self.held_count > 0 { Step::Approve } else { Step::Sync };
            if self.run_step(step).is_some_and(|report| !report.needs_attention()) {
                has_converged = true;
                break;
            }
        }
        assert!(has_converged, "the source did not converge in {MAX_CONVERGENCE_RUNS} runs");
    }

    fn check_convergence(&mut self) {
        self.state.lock().enabled_faults = 0;
        // The first call may only finish a snapshot that started before the last changes.
        self.sync_until_converged();
        self.run_step(Step::ApplyHints);
        self.sync_until_converged();
        if self.state.lock().oracle.has_silent_omission {
            self.advance_clock_hours(24);
            self.sync_until_converged();
        }
        self.state.lock().check_converged();

        let rows_written = self.state.lock().oracle.rows_written;
        for step in [Step::Sync, Step::Snapshot] {
            assert!(!self.run_step(step).unwrap().needs_attention());
            assert_eq!(
                self.state.lock().oracle.rows_written,
                rows_written,
                "a run with nothing to do wrote rows"
            );
        }
    }
}
