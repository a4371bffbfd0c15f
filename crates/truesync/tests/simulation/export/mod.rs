//! The scenario in which a command line and a server sync a record file while its scope and ACL settings change.

mod file;
mod oracle;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use file::{Export, ExportSource};
use oracle::{ExportOracle, ExportState, RunArguments, Settings, StoredRecord};
use parking_lot::Mutex;
use truesync::{
    Batching, Change, ChangeFeed, Error, FeedPosition, Mirror, Report, SyncMode, SyncOptions, Timestamp,
    store::{Ledger, Store, StoreError},
};

use crate::{
    faulty_store::FaultyStore,
    history::{SOURCE_NAME, generate_readers, make_acl, parse_id},
    state::{SharedState, Trace},
};

const STEP_COUNT: usize = 10;

/// The inputs of a run.
#[derive(Clone)]
struct Runner {
    state: SharedState<Export, ExportOracle>,
    source: ExportSource,
    batch_bytes: usize,
    minute: u64,
}

struct Scenario {
    runner: Runner,
    file: tempfile::NamedTempFile,
    /// The settings that the server loaded at startup.
    server_settings: Option<Settings>,
    configured_settings: Option<Settings>,
    held_count: u64,
    feed_position: FeedPosition,
    /// The documents that a consumer has built from the change feed.
    consumer_copy: BTreeMap<usize, StoredRecord>,
}

/// Panics if an invariant breaks.
pub fn run_scenario(seed: u64, trace: Trace) -> Trace {
    let mut state = ExportState::new(seed, trace, Export::new);
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile().unwrap();
    let (source, batch_bytes) =
        (state.history.write_file(file.path()), [1, 20_000, 1 << 20][state.rng.usize(..3)]);
    let mut scenario = Scenario {
        runner: Runner { state: Arc::new(Mutex::new(state)), source, batch_bytes, minute: 0 },
        file,
        server_settings: None,
        configured_settings: None,
        held_count: 0,
        feed_position: FeedPosition::default(),
        consumer_copy: BTreeMap::new(),
    };
    for _ in 0..STEP_COUNT {
        scenario.run_random_step();
        scenario.read_feed();
    }
    scenario.check_convergence();
    scenario.runner.state.lock().trace.clone()
}

fn get_time(minute: u64) -> Timestamp {
    Timestamp::constant(1_767_225_600, 0) + Duration::from_mins(minute)
}

impl Runner {
    fn build_options(&self, arguments: RunArguments) -> SyncOptions {
        SyncOptions {
            mode: arguments.is_incremental.then_some(SyncMode::Incremental),
            allow_deletes: arguments.approved_count,
            rescope: arguments.accepts_scope,
            default_acl: arguments.settings.map(|settings| make_acl(settings.readers)),
            settings_loaded_at: arguments.settings.map(|settings| get_time(settings.loaded_minute)),
            wait_for_lock: false,
            batching: Batching { max_bytes: self.batch_bytes, read_ahead: false, ..Batching::default() },
            fixed_time: Some(get_time(self.minute)),
            ..SyncOptions::default()
        }
    }

    /// `second_writer` has the arguments of a run that may take the source over.
    fn run_sync(&mut self, arguments: RunArguments, second_writer: Option<RunArguments>) -> Option<Report> {
        let mut store = FaultyStore::new(&self.state);
        if let Some(second_arguments) = second_writer {
            let mut second = self.clone();
            store = store.with_second_writer(move || second.run_second_writer(second_arguments));
        }
        let mut state = self.state.lock();
        state.trace.log(format_args!("minute {}: {arguments:?}", self.minute));
        let start = state.oracle.start_run(arguments);
        drop(state);
        let options = self.build_options(arguments);
        let outcome = Mirror::with_store(store).sync(SOURCE_NAME, &mut self.source, &options);

        let state = &mut *self.state.lock();
        state.trace.log(format_args!("  {:?}", outcome.as_ref().map(Report::to_string).map_err(drop)));
        state.has_crashed = false;
        state.store.unlock_source(SOURCE_NAME).unwrap();
        let cause = match outcome {
            Ok(report) => {
                state.oracle.check_access(&state.history.list_records());
                state.oracle.check_guard(&start, &state.history, &report, self.minute);
                assert!(
                    arguments.accepts_scope
                        || state.oracle.synced_scope.is_none_or(|scope| scope == state.history.scope)
                );
                // A source without documents may take any scope.
                state.oracle.synced_scope = (!state.oracle.stored.is_empty()).then_some(state.history.scope);
                return Some(report);
            }
            Err(Error::BrokeOff { cause, .. }) => *cause,
            Err(error) => error,
        };
        match cause {
            Error::ScopeChanged { .. } => assert!(!arguments.accepts_scope),
            Error::Store(StoreError::Disconnected(_) | StoreError::Conflict { .. }) => {}
            error => panic!("no fault explains this error: {error:?}"),
        }
        None
    }

    fn run_second_writer(&mut self, arguments: RunArguments) {
        let mut state = self.state.lock();
        state.store.unlock_source(SOURCE_NAME).unwrap();
        let first_arguments = state.oracle.run;
        drop(state);
        self.run_sync(arguments, None);
        self.state.lock().oracle.run = first_arguments;
    }
}

impl Scenario {
    fn run_random_step(&mut self) {
        let mut guard = self.runner.state.lock();
        let ExportState { rng, history, trace, .. } = &mut *guard;
        self.runner.minute += [2, 60, 200, 25 * 60][rng.usize(..4)];
        let minute = self.runner.minute;
        for _ in 0..rng.u8(..3) {
            history.change_records(rng);
        }
        trace.log(format_args!("{history:?}"));
        self.runner.source = history.write_file(self.file.path());
        if rng.u8(..5) == 0 {
            self.server_settings =
                self.configured_settings.map(|settings| Settings { loaded_minute: minute - 1, ..settings });
        }
        if rng.u8(..4) == 0 {
            self.configured_settings =
                Some(Settings { readers: generate_readers(rng), loaded_minute: minute });
        }
        let fresh_settings =
            self.configured_settings.map(|settings| Settings { loaded_minute: minute, ..settings });
        let mut choose_arguments = || RunArguments {
            settings: [None, self.server_settings, fresh_settings, fresh_settings][rng.usize(..4)],
            approved_count: if rng.bool() { self.held_count } else { 0 },
            accepts_scope: rng.bool(),
            is_incremental: rng.u8(..10) == 0,
        };
        let (arguments, second_writer) = (choose_arguments(), choose_arguments());
        let should_remove = rng.u8(..25) == 0;
        drop(guard);
        if should_remove {
            self.remove_source();
        }
        if let Some(report) = self.runner.run_sync(arguments, Some(second_writer)) {
            self.held_count = report.held;
        }
    }

    fn run_without_faults<T>(&self, work: impl FnOnce(&mut Mirror) -> T) -> T {
        let enabled_faults = std::mem::take(&mut self.runner.state.lock().enabled_faults);
        let outcome = work(&mut Mirror::with_store(FaultyStore::new(&self.runner.state)));
        self.runner.state.lock().enabled_faults = enabled_faults;
        outcome
    }

    fn remove_source(&mut self) {
        let options = self.runner.build_options(RunArguments::default());
        let outcome = self.run_without_faults(|mirror| mirror.remove(SOURCE_NAME, &options));
        assert!(matches!(outcome, Ok(()) | Err(Error::UnknownSource(_))), "{outcome:?}");
        let mut state = self.runner.state.lock();
        state.trace.log(format_args!("removed"));
        state.oracle = ExportOracle::default();
        state.oracle.generation = state.store.get_source_state(SOURCE_NAME).unwrap().generation;
    }

    fn read_feed(&mut self) {
        let generation = self.runner.state.lock().oracle.generation;
        if generation == 0 {
            return;
        }
        let mut copy = std::mem::take(&mut self.consumer_copy);
        self.feed_position = self.run_without_faults(|mirror| {
            assert!(matches!(
                ChangeFeed::open(mirror, SOURCE_NAME, generation + 1),
                Err(Error::UnknownPosition { .. })
            ));
            let mut feed = ChangeFeed::open(mirror, SOURCE_NAME, self.feed_position).unwrap();
            while let Some(change) = feed.next(mirror).unwrap() {
                match change {
                    Change::Delete(deletion) => copy.remove(&parse_id(&deletion.external_id)),
                    Change::Upsert(stored) => copy.insert(
                        parse_id(&stored.external_id),
                        StoredRecord::from_document(&stored.into_document().unwrap()),
                    ),
                };
            }
            feed.get_end_position()
        });
        assert_eq!(
            copy,
            self.runner.state.lock().oracle.stored,
            "the feed's consumer differs from the mirror"
        );
        self.consumer_copy = copy;
    }

    fn check_convergence(&mut self) {
        let mut guard = self.runner.state.lock();
        let ExportState { rng, history, enabled_faults, .. } = &mut *guard;
        *enabled_faults = 0;
        history.correct_records(rng);
        self.runner.source = history.write_file(self.file.path());
        self.runner.minute += 2;
        let settings = Settings { readers: generate_readers(rng), loaded_minute: self.runner.minute };
        let to_stored = |record: &file::Record| {
            let readers = record.readers.unwrap_or(settings.readers);
            (record.id, StoredRecord { body: record.body, readers, has_own_acl: record.readers.is_some() })
        };
        let expected: BTreeMap<_, _> = history.list_records().iter().map(to_stored).collect();
        drop(guard);
        let mut arguments =
            RunArguments { settings: Some(settings), accepts_scope: true, ..RunArguments::default() };
        arguments.approved_count = self.runner.run_sync(arguments, None).unwrap().held;
        assert!(
            !self.runner.run_sync(arguments, None).unwrap().needs_attention(),
            "the source did not converge"
        );
        self.read_feed();
        assert_eq!(self.consumer_copy, expected, "the mirror differs from the file");
    }
}
