//! State shared by the provider, the store and the scenario.

use std::{fmt::Arguments, sync::Arc};

use fastrand::Rng;
use parking_lot::Mutex;
use truesync::store::SqliteStore;

use crate::history::History;

pub type SharedState<H, O> = Arc<Mutex<SimulationState<H, O>>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trace {
    Off,
    Printed,
    Recorded(Vec<String>),
}

impl Trace {
    pub fn log(&mut self, line: Arguments) {
        match self {
            Self::Off => {}
            Self::Printed => println!("{line}"),
            Self::Recorded(lines) => lines.push(line.to_string()),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    ChangeWhileRead,
    RepeatPage,
    SkipEntry,
    Doubt,
    Outage,
    RepeatToken,
    TruncateSilently,
    DropChange,
    ExpireCursor,
    ExpireCheckpoint,
    PoisonCheckpoint,
    Unreadable,
    Unlisted,
    LoseRequest,
    LoseAcknowledgement,
    Crash,
    RevertDuringListing,
    /// The lock is lost just before a commit, and a second writer runs.
    Takeover,
}

impl Fault {
    /// The probability at each injection point, in thousandths.
    fn get_probability_per_mille(self) -> u32 {
        match self {
            Self::ChangeWhileRead | Self::ExpireCheckpoint => 250,
            Self::ExpireCursor | Self::PoisonCheckpoint | Self::LoseRequest | Self::LoseAcknowledgement => {
                120
            }
            Self::RepeatPage | Self::Outage | Self::Unreadable | Self::TruncateSilently => 70,
            Self::SkipEntry | Self::Doubt | Self::RepeatToken | Self::DropChange | Self::Unlisted => 30,
            Self::Crash | Self::RevertDuringListing | Self::Takeover => 12,
        }
    }
}

/// `H` is the ground truth at the source, and `O` is the oracle that checks commits against it.
pub struct SimulationState<H, O> {
    pub rng: Rng,
    pub trace: Trace,
    pub history: H,
    pub oracle: O,
    pub store: SqliteStore,
    /// A bit mask of the enabled faults. Disabling some lets runs progress far enough to hit the others.
    pub enabled_faults: u32,
    pub has_crashed: bool,
}

impl<H, O: Default> SimulationState<H, O> {
    pub fn new(seed: u64, trace: Trace, create_history: fn(&mut Rng) -> H) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            history: create_history(&mut rng),
            enabled_faults: rng.u32(..) | rng.u32(..) & rng.u32(..),
            rng,
            trace,
            oracle: O::default(),
            store: SqliteStore::in_memory().unwrap(),
            has_crashed: false,
        }
    }
}

impl<H, O> SimulationState<H, O> {
    pub fn should_inject(&mut self, fault: Fault) -> bool {
        let is_injected = self.enabled_faults >> fault as u32 & 1 == 1
            && self.rng.u32(..1000) < fault.get_probability_per_mille();
        if is_injected {
            self.trace.log(format_args!("  fault: {fault:?}"));
        }
        is_injected
    }
}

impl<O> SimulationState<History, O> {
    pub fn apply_random_change(&mut self) {
        let start_tick = self.history.current_tick();
        self.history.apply_random_change(&mut self.rng);
        self.trace.log(format_args!("  after tick {start_tick}: {:?}", &self.history.changes[start_tick..]));
    }

    pub fn maybe_apply_change(&mut self) {
        if self.should_inject(Fault::ChangeWhileRead) {
            self.apply_random_change();
        }
    }
}
