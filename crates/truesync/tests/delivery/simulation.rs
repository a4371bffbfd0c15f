//! Seeded simulation of delivery. The target rejects single entries, loses responses and is wiped, the process crashes,
//! the embedder fails, the settings change, and the database and the index are restored from backups.
//!
//! `TRUESYNC_SEED=n` replays one seed and prints its trace. `TRUESYNC_SEEDS=n` sets how many seeds run.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::json;
use truesync::{Error, Observer, SyncOptions, deliver::VectorUse};
use truesync_testkit::scratch::create_database_url;

use crate::{
    fixture::*,
    memory_target::{Fault, Index, LIVE, STAGED},
};

const SOURCES: [&str; 2] = ["one", "two"];
const STEP_COUNT: usize = 24;

/// The content of the sources. It also changes the database between the pages of a delivery.
struct Provider {
    rng: Rng,
    contents: BTreeMap<&'static str, SourceContent>,
    database_location: String,
    change_count: usize,
}

impl Provider {
    fn apply_random_changes(&mut self) {
        let (rng, mut mirror) = (&mut self.rng, open_mirror(&self.database_location));
        let source = SOURCES[rng.usize(..2)];
        let content = self.contents.entry(source).or_default();
        for _ in 0..rng.usize(1..4) {
            let [id, other_id] = [(); 2].map(|()| rng.u8(..5).to_string());
            let paragraphs: Vec<_> =
                (0..rng.usize(..4)).map(|_| format!("paragraph {}", rng.u8(..9))).collect();
            match (rng.u8(..5), content.remove(&id)) {
                (0, _) => None,
                (1, Some(moved)) => content.insert(other_id, moved),
                (2, Some((body, _))) => content.insert(id, (body, rng.u8(..3))),
                _ => content.insert(id, (paragraphs.join("\n\n"), rng.u8(..3))),
            };
        }
        let removal = match rng.u8(..16) {
            0 => mirror.remove(source, &SyncOptions::default()),
            1 => mirror.purge(source, &SyncOptions::default()),
            _ => Err(Error::Cancelled),
        };
        if removal.is_ok() {
            content.retain(|_, _| rng.bool());
        }
        if removal.is_err() || rng.bool() {
            sync_content(&mut mirror, source, content);
        }
        self.change_count += 1;
    }
}

struct ChangingObserver(Arc<Mutex<Provider>>);

impl Observer for ChangingObserver {
    fn on_delivery_progress(&self, _: &str) {
        let mut provider = self.0.lock();
        if provider.rng.u8(..24) == 0 {
            provider.apply_random_changes();
        }
    }
}

struct Simulation {
    fixture: DeliveryFixture,
    rng: Rng,
    provider: Arc<Mutex<Provider>>,
    database_backups: Arc<Mutex<Vec<String>>>,
    index_backups: Vec<Index>,
    label: String,
}

impl Simulation {
    fn new(mut fixture: DeliveryFixture, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        fixture.target.description.batch_size = rng.usize(1..8);
        match rng.u8(..6) {
            0 => fixture.embedder = None,
            1 => fixture.target.description.vectors = VectorUse::Required,
            2 => fixture.target.description.has_marker = false,
            _ => {}
        }
        fixture.target.can_stage = fixture.target.description.has_marker && rng.u8(..4) > 0;
        for source in SOURCES {
            sync_content(&mut fixture.open_mirror(), source, &SourceContent::new());
        }
        let database_location = fixture.database_location.clone();
        let provider =
            Provider { rng: rng.fork(), contents: BTreeMap::new(), database_location, change_count: 0 };
        let (provider, label) = (Arc::new(Mutex::new(provider)), format!("seed {seed}"));
        Self { fixture, rng, provider, database_backups: Arc::default(), index_backups: Vec::new(), label }
    }

    fn change_settings(&mut self) {
        let (fixture, rng) = (&mut self.fixture, &mut self.rng);
        match rng.u8(..10) {
            0 => fixture.chunk_size = [12, 30][rng.usize(..2)],
            1 => fixture.sources = [None, Some(vec!["one"]), Some(vec!["two"])][rng.usize(..3)].clone(),
            // Only a staged index can have vectors of another length.
            2 | 3 if fixture.embedder.is_some() => {
                let model_count = if fixture.target.can_stage { 3 } else { 2 };
                fixture.set_model(["m", "n", "long"][rng.usize(..model_count)]);
            }
            _ => {}
        }
        if let Some(embedder) = &mut fixture.embedder {
            embedder.is_down = rng.u8(..6) == 0;
            embedder.rejected_text = (rng.u8(..6) == 0).then_some("paragraph 1");
        }
    }

    fn back_up_or_restore(&mut self) {
        let (rng, target) = (&mut self.rng, self.fixture.target.clone());
        let live_index = &mut target.lock_server().indexes[LIVE];
        let event = rng.u8(..20);
        println!("event {event}");
        match event {
            0 | 1 => self.database_backups.lock().push(self.fixture.create_backup()),
            2 | 3 if !self.database_backups.lock().is_empty() => {
                let mut backups = self.database_backups.lock();
                let backup_index = rng.usize(..backups.len());
                self.fixture.database_location = backups.swap_remove(backup_index);
                self.provider.lock().database_location.clone_from(&self.fixture.database_location);
            }
            4 => self.index_backups.extend(live_index.clone()),
            5 if !self.index_backups.is_empty() => *live_index = self.index_backups.pop(),
            6 => *live_index = None,
            7 => live_index.iter_mut().for_each(|index| index.entries.clear()),
            _ => {}
        }
    }

    fn inject_faults(&mut self) {
        let (mut rng, backups) = (self.rng.fork(), self.database_backups.clone());
        let fault_divisor = [12, 40, u8::MAX][rng.usize(..3)];
        let is_sqlite = !self.fixture.database_location.starts_with("postgres");
        let create_backup = self.fixture.build_backup_function();
        self.fixture.target.set_fault_handler(move |request, ids| {
            if is_sqlite && rng.u8(..60) == 0 {
                backups.lock().push(create_backup());
            }
            let faults = [
                Fault::Unavailable,
                Fault::LostResponse,
                Fault::Crash,
                Fault::Wipe,
                Fault::RejectedBatch,
                Fault::RejectedEntry(rng.usize(..)),
                Fault::RejectedEntry(rng.usize(..)),
            ];
            let fault = faults.get(rng.usize(..usize::from(fault_divisor) * 4)).copied();
            println!("  {request} {ids:?} {fault:?}");
            fault
        });
    }

    fn run_step(&mut self) {
        self.change_settings();
        self.back_up_or_restore();
        self.provider.lock().apply_random_changes();
        if self.rng.u8(..5) > 0 {
            self.fixture.run_derive();
        }
        self.inject_faults();
        let change_count = self.provider.lock().change_count;
        let observer = Arc::new(ChangingObserver(self.provider.clone()));
        let result = self.fixture.deliver_with(&SyncOptions {
            observer,
            allow_deletes: u64::MAX,
            ..SyncOptions::default()
        });
        println!("{result:?}");
        match result {
            Ok(report) if !report.needs_attention() && self.provider.lock().change_count == change_count => {
                for slot in [LIVE, STAGED] {
                    self.fixture.assert_nothing_revoked(slot, &self.label);
                }
            }
            Ok(_) | Err(Error::Cancelled) => {}
            Err(error) => panic!("{}: {error}", self.label),
        }
    }

    fn assert_converges(mut self) {
        let (fixture, label) = (&mut self.fixture, &self.label);
        fixture.target.set_fault_handler(|_, _| None);
        if let Some(embedder) = &mut fixture.embedder {
            (embedder.is_down, embedder.rejected_text) = (false, None);
        }
        // A model is activated with its first vector.
        sync_content(&mut fixture.open_mirror(), "one", &build_content(&[("last", "last text", 0)]));
        fixture.sources = None;
        fixture.run_derive();
        let report =
            fixture.deliver_with(&SyncOptions { allow_deletes: u64::MAX, ..SyncOptions::default() }).unwrap();
        assert!(!report.needs_attention() && report.pending == 0, "{label}: {report:?}");
        assert_eq!(fixture.list_entries(LIVE), fixture.list_chunks(), "{label}");
        assert!(fixture.target.lock_server().indexes[STAGED].is_none(), "{label}: a staged index is left");
        let status =
            fixture.open_mirror().list_target_statuses(&truesync::Config::default()).unwrap().remove(0);
        assert_eq!(status.entry_count, fixture.list_chunks().len() as u64, "{label}");

        let foreign_entry = ("foreign".to_owned(), json!({"text": "foreign"}));
        fixture.target.lock_server().indexes[LIVE].as_mut().unwrap().entries.extend([foreign_entry]);
        fixture.target.take_requests();
        assert!(!fixture.run_delivery().has_changes(), "{label}");
        assert_eq!(fixture.target.take_requests().len(), 1, "{label}");
    }
}

fn run_seeds(default_count: u64, create_fixture: impl Fn() -> DeliveryFixture) {
    let read_number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = match read_number("TRUESYNC_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..read_number("TRUESYNC_SEEDS").unwrap_or(default_count),
    };
    for seed in seeds {
        let mut simulation = Simulation::new(create_fixture(), seed);
        for _ in 0..STEP_COUNT {
            simulation.run_step();
        }
        simulation.assert_converges();
    }
}

#[test]
fn sqlite_target_never_keeps_revoked_entries_and_converges() {
    run_seeds(15, DeliveryFixture::new);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn postgres_target_never_keeps_revoked_entries_and_converges() {
    run_seeds(4, || {
        let mut fixture = DeliveryFixture::new();
        fixture.database_location = create_database_url();
        fixture
    });
}
