use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use truesync::{Report, Timestamp};

pub const MAX_RECENT_RUNS: usize = 40;

/// The run history and counters of one source in this process.
#[derive(Clone, Default)]
pub struct Activity {
    pub recent_runs: VecDeque<RunRecord>,
    /// The error of the last run. The database does not record a run that failed to start.
    pub error: Option<String>,
    pub is_running: bool,
    /// Whether another process held the source's lock at the last attempt.
    pub is_blocked: bool,
    /// Keyed by counter and label value.
    pub counters: BTreeMap<(Counter, &'static str), u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counter {
    Runs,
    Changes,
    Hooks,
    Mismatches,
}

#[derive(Clone)]
pub struct RunRecord {
    pub finished_at: Timestamp,
    pub duration: Duration,
    pub change_count: u64,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Attention,
    Failed,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Attention => "attention",
            Self::Failed => "failed",
        }
    }
}

impl Activity {
    pub fn increment_counter(&mut self, counter: Counter, label: &'static str, amount: u64) {
        *self.counters.entry((counter, label)).or_default() += amount;
    }

    pub fn record_run(&mut self, report: Option<&Report>, error: Option<String>, duration: Duration) {
        let outcome = match error {
            Some(_) => Outcome::Failed,
            None if report.is_some_and(Report::needs_attention) => Outcome::Attention,
            None => Outcome::Ok,
        };
        self.increment_counter(Counter::Runs, outcome.as_str(), 1);
        let mut change_count = 0;
        if let Some(report) = report {
            for (change, amount) in
                [("added", report.added), ("updated", report.updated), ("deleted", report.deleted)]
            {
                self.increment_counter(Counter::Changes, change, amount);
                change_count += amount;
            }
            for (kind, amount) in &report.hint_mismatches {
                self.increment_counter(Counter::Mismatches, kind.as_str(), *amount);
            }
        }
        if self.recent_runs.len() == MAX_RECENT_RUNS {
            self.recent_runs.pop_front();
        }
        self.recent_runs.push_back(RunRecord {
            finished_at: Timestamp::now(),
            duration,
            change_count,
            outcome,
        });
        self.error = error;
    }
}
