//! Changes to the state of the deletion guard. The next commit stores them.

use super::Writer;
use crate::sync::{count_history::CountHistory, deferred_versions::DeferralCause, state::Baseline};

impl Writer<'_> {
    pub fn record_document_count(&mut self) {
        self.state.record_document_count(self.options.now().as_second());
    }

    pub fn open_move_window(&mut self) {
        self.state.open_move_window(self.options.now().as_second());
    }

    pub fn set_count_history(&mut self, history: CountHistory) {
        self.state.count_history = history;
    }

    pub fn set_held_reason(&mut self, reason: String) {
        self.state.held_reason = Some(reason);
    }

    /// Records these counts as held, and discards the deferred empty bodies.
    pub fn hold_changes(&mut self, absent_count: u64, emptied_count: u64) {
        self.pass.deferred.discard(DeferralCause::EmptiedBody);
        let state = &mut self.state;
        // The held changes may include these, and only a snapshot counts them exactly.
        state.held_delete_count = state.held_delete_count.max(absent_count);
        state.held_body_count = state.held_body_count.max(emptied_count);
        self.changes.set_held(state.count_held(), state.held_reason.clone());
    }

    pub fn set_baseline_if_unset(&mut self, baseline: Baseline) {
        self.state.baseline.get_or_insert(baseline);
    }

    pub fn clear_held_changes(&mut self) {
        (self.state.held_delete_count, self.state.held_body_count) = (0, 0);
    }

    pub fn clear_held_bodies(&mut self) {
        self.state.held_body_count = 0;
    }
}
