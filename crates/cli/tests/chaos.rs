//! Concurrent workers on PostgreSQL, with worker kills and server restarts.
//!
//! This test restarts the server, so it has its own test binary.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::{ops::Range, process::Child, time::Duration};

use truesync_testkit::{
    harness::{RunResult, format_records, wait_until},
    scratch::{ScratchDatabase, get_required_env},
};

const SEED: u64 = 0x63_6861_6f73;
const SOURCE_COUNT: usize = 4;
const WORKER_COUNT: usize = 8;
const DOCUMENT_COUNT: usize = 2000;
/// The `pg_ctl restart` mode of each round. `None` means no restart.
const RESTART_MODES: [Option<&str>; 6] =
    [None, Some("immediate"), Some("fast"), None, Some("immediate"), Some("fast")];

/// Versions differ in every body, but in too few ids to trigger the deletion guard.
fn get_id_range(version: usize) -> Range<usize> {
    version * 5..version * 5 + DOCUMENT_COUNT
}

/// Spawns the workers of `round`. Each syncs a distinct version, and two workers share each source.
fn spawn_workers(scratch: &ScratchDatabase, round: usize) -> Vec<(usize, Child)> {
    let versions = round * WORKER_COUNT..(round + 1) * WORKER_COUNT;
    for version in versions.clone() {
        scratch.sandbox.write_file(
            &format!("{version}.jsonl"),
            format_records(get_id_range(version), &format!("v{version}")),
        );
    }
    let format_arguments =
        |version| format!("sync {version}.jsonl --name s{} --mode full --json", version % SOURCE_COUNT);
    versions
        .map(|version| (version, scratch.build_command(&format_arguments(version)).spawn().unwrap()))
        .collect()
}

/// Returns whether the successful `run` was its source's last writer. If so, asserts that `version` is stored.
fn verify_if_last_writer(scratch: &ScratchDatabase, version: usize, run: &RunResult) -> bool {
    let source_filter = format!("source_id = 's{}'", version % SOURCE_COUNT);
    let stored_generation: u64 =
        scratch.run_sql(&format!("SELECT generation FROM sources WHERE {source_filter}"))[0].parse().unwrap();
    let reported_generation = run.parse_json()["generation"].as_u64().unwrap();
    assert!(reported_generation <= stored_generation, "an acknowledged commit was lost: {run:?}");
    if reported_generation == stored_generation {
        let mut expected: Vec<_> =
            get_id_range(version).map(|number| format!("d{number} v{version} {number}")).collect();
        expected.sort();
        let stored = scratch.run_sql(&format!(
            "SELECT external_id || ' ' || body FROM documents WHERE {source_filter} ORDER BY 1"
        ));
        assert!(stored == expected, "the stored documents differ from version {version}: {run:?}");
    }
    reported_generation == stored_generation
}

fn run_round_without_faults(scratch: &ScratchDatabase, round: usize) {
    let results = spawn_workers(scratch, round)
        .into_iter()
        .map(|(version, child)| (version, RunResult::wait_for(child).assert_exit_code(0)));
    let runs: Vec<_> = results.collect();
    assert_eq!(
        runs.iter().filter(|(version, run)| verify_if_last_writer(scratch, *version, run)).count(),
        SOURCE_COUNT
    );
    assert_eq!(
        scratch.run_cli("status --json").assert_exit_code(0).get_field_values("documents"),
        [DOCUMENT_COUNT; SOURCE_COUNT]
    );
    assert_eq!(
        scratch.run_cli("verify --json").assert_exit_code(0).get_field_values("checked"),
        [DOCUMENT_COUNT; SOURCE_COUNT]
    );
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn every_source_converges_after_kills_and_restarts() {
    let (scratch, mut random) = (ScratchDatabase::new(), fastrand::Rng::with_seed(SEED));
    let get_generation_sum = || scratch.run_sql("SELECT sum(generation) FROM sources");
    run_round_without_faults(&scratch, 0);
    let mut kill_count = 0;
    for (round, restart_mode) in (1..).zip(RESTART_MODES) {
        let before = get_generation_sum();
        let mut workers = spawn_workers(&scratch, round);
        wait_until(|| get_generation_sum() != before);
        random.shuffle(&mut workers);
        for (_, child) in &mut workers[..3] {
            std::thread::sleep(Duration::from_millis(random.u64(..40)));
            child.kill().unwrap();
        }
        if let Some(mode) = restart_mode {
            let mut pg_ctl = scratch.sandbox.build_program_command(get_required_env("TRUESYNC_TEST_PGCTL"));
            RunResult::capture(pg_ctl.args(["restart", "--mode", mode])).assert_exit_code(0);
        }
        let runs: Vec<_> =
            workers.into_iter().map(|(version, child)| (version, RunResult::wait_for(child))).collect();
        for (version, run) in &runs {
            let causes = ["no connection", "acquired the source's writer lock", "another writer"];
            let is_connection_failure =
                restart_mode.is_some() && causes.iter().any(|cause| run.stderr.contains(cause));
            match run.exit_code {
                None => kill_count += 1,
                Some(0) => _ = verify_if_last_writer(&scratch, *version, run),
                Some(code) => assert!(code == 1 && is_connection_failure, "round {round}: {run:?}"),
            }
        }
        scratch.run_cli("verify").assert_exit_code(0);
        let common_ids = get_id_range((round + 1) * WORKER_COUNT).start..DOCUMENT_COUNT;
        let stored_count = scratch.run_sql(&format!(
            "SELECT count(*) FROM documents WHERE substr(external_id, 2)::int BETWEEN {} AND {}",
            common_ids.start,
            common_ids.end - 1
        ));
        assert_eq!(
            stored_count,
            [(common_ids.len() * SOURCE_COUNT).to_string()],
            "round {round} lost documents common to all versions"
        );
    }
    assert!(kill_count > 0, "every worker exited before it was killed");
    run_round_without_faults(&scratch, RESTART_MODES.len() + 1);
}
