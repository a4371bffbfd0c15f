//! A folder that cannot be listed loses its readers and keeps its documents, and the rest of the source syncs.

use serde_json::json;

use super::{capabilities::DeniedSubtreeProvider, fixture::SourceFixture};

const DENIED_PATHS: [&str; 2] = ["team/plan.md", "team/inner/notes.md"];

fn check_denied_folder<P: DeniedSubtreeProvider>(options: &str, status: u16) {
    let fixture = SourceFixture::<P>::new_synced();
    let SourceFixture { sandbox, provider } = &fixture;
    for path in DENIED_PATHS.into_iter().chain(["board/minutes.md"]) {
        fixture.write_version(path, "old");
    }
    fixture.run_sync("").assert_exit_code(0);
    let outside_id = P::to_external_id("board/minutes.md");
    let outside_readers = sandbox.get_readers("it", &outside_id);

    provider.deny_folder(sandbox, "team", status);
    // The second run finds the denial that the first one stored.
    for (deleted_path, version) in [("a.md", "second"), ("b.md", "third")] {
        fixture.set_document(deleted_path, None);
        fixture.write_version("board/minutes.md", version);
        fixture
            .run_sync(options)
            .assert_exit_code(3)
            .assert_stderr_contains("team")
            .assert_report(json!({"deleted": 1}));
        for path in DENIED_PATHS {
            assert_eq!(fixture.get_principals(&P::to_external_id(path)), [""; 0], "{path}, status {status}");
        }
        assert_eq!(sandbox.get_document("it", &outside_id)["body"], format!("minutes.md {version}"));
        assert_eq!(sandbox.get_readers("it", &outside_id), outside_readers);
    }

    provider.allow_folder(sandbox, "team");
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"updated": 2, "added": 0, "deleted": 0}));
    fixture.assert_matches_fresh_sync();
}

pub fn a_denied_folder_is_kept_and_restricted_in_a_snapshot<P: DeniedSubtreeProvider>() {
    for status in P::DENIAL_STATUSES {
        check_denied_folder::<P>("--mode full", *status);
    }
}

pub fn a_denied_folder_is_kept_and_restricted_in_a_poll<P: DeniedSubtreeProvider>() {
    for status in P::DENIAL_STATUSES {
        check_denied_folder::<P>("", *status);
    }
}
