//! A cursor that cannot be used leads to a snapshot.

use serde_json::json;

use super::{capabilities::ChangeFeedProvider, fixture::SourceFixture};

pub fn an_expired_cursor_triggers_a_full_sync<P: ChangeFeedProvider>() {
    let fixture = SourceFixture::<P>::new_synced();
    fixture.set_document("a.md", None);
    fixture.provider.expire_cursor();
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "full", "deleted": 1}));
}

pub fn a_format_1_cursor_triggers_one_snapshot_without_downloads<P: ChangeFeedProvider>() {
    let fixture = SourceFixture::<P>::new_synced();
    let cursor = json!({"feed": "log-5", "folders": {"1234567890": 7}});
    fixture
        .sandbox
        .run_sql(&format!("UPDATE sources SET state = json_replace(state, '$.position.cursor', '{cursor}')"));
    fixture.sandbox.run_sql("DELETE FROM connector_state");
    fixture
        .run_sync("")
        .assert_exit_code(0)
        .assert_report(json!({"mode": "full", "unchanged": 5, "updated": 0}));
    assert_eq!(fixture.provider.drain_downloads(), 0);
    fixture.write_version("a.md", "edited");
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "updated": 1}));
}
