//! The transaction methods that `apply_sync_plan` calls, and their order.

use truesync_core::*;

use crate::support::*;

const EXPECTED_CALLS: [&str; 6] = ["generation", "upsert z", "upsert n", "delete b", "delete c", "commit"];

#[derive(Default)]
struct RecordingTransaction {
    state: SyncState,
    calls: Vec<String>,
    failing_call: Option<&'static str>,
}

impl RecordingTransaction {
    fn record_call(&mut self, call: String) -> Result<(), String> {
        self.calls.push(call.clone());
        if self.failing_call == Some(&call) { Err(call) } else { Ok(()) }
    }
}

impl SyncTransaction for RecordingTransaction {
    type Error = String;

    fn generation(&mut self) -> Result<u64, String> {
        self.record_call("generation".into()).map(|()| self.state.position().generation)
    }

    fn upsert(&mut self, document: &KnowledgeDocument) -> Result<(), String> {
        self.record_call(format!("upsert {}", document.external_id()))
    }

    fn delete(&mut self, tombstone: &Tombstone) -> Result<(), String> {
        self.record_call(format!("delete {}", tombstone.external_id))
    }

    fn commit(&mut self, state: &SyncState) -> Result<(), String> {
        self.record_call("commit".into()).map(|()| self.state = state.clone())
    }
}

fn make_plan_and_transaction() -> (SyncPlan, RecordingTransaction) {
    let state = make_state(&["a", "b", "c"]);
    let plan = make_plan(
        &state,
        SyncMode::Full,
        make_page(&["z", "a", "n"]).with_tombstones(&["c"]).into_terminal(),
    );
    (plan, RecordingTransaction { state, ..RecordingTransaction::default() })
}

#[test]
fn applying_checks_the_generation_then_writes_then_commits_the_proposed_state() {
    let (plan, mut transaction) = make_plan_and_transaction();
    apply_sync_plan(&plan, &mut transaction).unwrap();
    assert_eq!(transaction.calls, EXPECTED_CALLS);
    assert_eq!(transaction.state, plan.state);
}

#[test]
fn an_older_or_newer_generation_fails_before_any_write() {
    let (plan, _) = make_plan_and_transaction();
    for (state, found) in [(SyncState::default(), 0), (plan.state.clone(), 2)] {
        let mut transaction = RecordingTransaction { state, ..RecordingTransaction::default() };
        assert_eq!(
            apply_sync_plan(&plan, &mut transaction),
            Err(ApplyError::GenerationMismatch { expected: 1, found })
        );
        assert_eq!(transaction.calls, ["generation"]);
    }
}

#[test]
fn the_first_error_is_returned_and_stops_further_calls() {
    for (index, call) in EXPECTED_CALLS.into_iter().enumerate() {
        let (plan, mut transaction) = make_plan_and_transaction();
        transaction.failing_call = Some(call);
        assert_eq!(apply_sync_plan(&plan, &mut transaction), Err(ApplyError::Transaction(call.to_owned())));
        assert_eq!(transaction.calls, EXPECTED_CALLS[..=index]);
    }
}

#[test]
fn a_plan_with_no_writes_still_commits_its_cursor() {
    let (_, mut transaction) = make_plan_and_transaction();
    let plan = make_plan(
        &transaction.state,
        SyncMode::Incremental,
        make_page(&[]).with_cursor_and_checkpoint("c2", "k").into_terminal(),
    );
    apply_sync_plan(&plan, &mut transaction).unwrap();
    assert_eq!(transaction.calls, ["generation", "commit"]);
    assert_eq!(get_progress(&transaction.state).cursor, Some("c2"));
}
