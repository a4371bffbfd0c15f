//! Killed runs and concurrent runs.

use std::{
    fs,
    time::{Duration, Instant},
};

use crate::harness::{RunResult, Sandbox, format_records};

const SEED: u64 = 0x7275_6e73;
const DOCUMENT_COUNT: usize = 600;
/// Makes the input larger than two batches, so that a sync takes at least three commits.
const BODY_BYTES: usize = 60_000;
const ROUND_COUNT: usize = 4;

fn dump_documents(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run_sql(
        "SELECT external_id || ' ' || title || ' ' || revision || ' ' || content_digest || acl || metadata
         FROM documents ORDER BY external_id",
    )
}

/// Syncs `source` into a new database. Returns the stored rows and the duration.
fn run_clean_sync(sandbox: &Sandbox, source: &str) -> (Vec<String>, Duration) {
    let (clean, start) = (Sandbox::new(), Instant::now());
    let report = RunResult::capture(clean.build_command("sync --json").arg(sandbox.path(source)))
        .assert_exit_code(0)
        .parse_json();
    assert!(report["generation"].as_u64().unwrap() >= 3, "expected at least 3 commits: {report}");
    (dump_documents(&clean), start.elapsed())
}

/// Alternates `source` between two versions, which differ in every body and in some ids, and kills each sync.
fn assert_recovers_from_kills(
    source: &str,
    write_source: impl Fn(&Sandbox, &str, std::ops::Range<usize>, &str),
) {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(SEED));
    let versions = [("x", 0), ("y", 20)].map(|(letter, first_number)| {
        let path = format!("{letter}/{source}");
        write_source(
            &sandbox,
            &path,
            first_number..first_number + DOCUMENT_COUNT,
            &letter.repeat(BODY_BYTES),
        );
        (run_clean_sync(&sandbox, &path), path)
    });
    let sync_arguments = format!("sync {source} --name feed");
    let mut kill_count = 0;
    for (round, ((expected, duration), path)) in versions.iter().cycle().take(ROUND_COUNT).enumerate() {
        fs::rename(sandbox.path(path), sandbox.path(source)).unwrap();
        for _ in 0..2 {
            let delay = duration.mul_f64(random.f64() * 0.8);
            let mut child = sandbox.build_command(&sync_arguments).spawn().unwrap();
            std::thread::sleep(delay);
            child.kill().unwrap();
            kill_count += usize::from(RunResult::wait_for(child).exit_code.is_none());

            let verify_result = sandbox.run_cli("verify");
            if round == 0 && verify_result.stderr.contains("there is no truesync database") {
                continue;
            }
            verify_result.assert_exit_code(0);
            let ids = sandbox.list_ids();
            let has_all_common_ids = (20..DOCUMENT_COUNT).all(|number| ids.contains(&format!("d{number}")));
            assert!(round == 0 || has_all_common_ids, "round {round} lost documents, killed after {delay:?}");
        }
        sandbox.run_cli(&sync_arguments).assert_exit_code(0);
        assert!(
            dump_documents(&sandbox) == *expected,
            "the rows after round {round} differ from those of a clean run"
        );
        assert_eq!(sandbox.run_cli("status --json").parse_json()["documents"], DOCUMENT_COUNT);
        fs::rename(sandbox.path(source), sandbox.path(path)).unwrap();
    }
    assert!(kill_count > 0, "every run exited before it was killed");
}

#[test]
fn a_record_sync_killed_at_any_point_converges_to_the_clean_result() {
    assert_recovers_from_kills("feed.jsonl", |sandbox, path, numbers, body| {
        // The ids that differ come first, because deletes of an export's last records are held.
        let common_end = numbers.end.min(DOCUMENT_COUNT);
        sandbox.write_file(
            path,
            format_records(common_end..numbers.end, body) + &format_records(numbers.start..common_end, body),
        );
    });
}

#[test]
fn a_directory_sync_killed_at_any_point_converges_to_the_clean_result() {
    assert_recovers_from_kills("docs", |sandbox, path, numbers, body| {
        for number in numbers {
            sandbox.write_file(&format!("{path}/d{number}"), format!("{body} {number}"));
        }
    });
}

#[test]
fn concurrent_runs_on_one_source_never_interleave() {
    let sandbox = Sandbox::new();
    let letters = ["x", "y", "z"];
    for (index, letter) in letters.iter().enumerate() {
        let lines = format_records(index * 10..index * 10 + DOCUMENT_COUNT, &letter.repeat(BODY_BYTES / 2));
        sandbox.write_file(&format!("{letter}.jsonl"), lines);
    }
    // The first round also races to create the database.
    for _ in 0..2 {
        let spawn_sync =
            |letter| sandbox.build_command(&format!("sync {letter}.jsonl --name feed --json")).spawn();
        let reports = letters
            .map(spawn_sync)
            .map(|child| RunResult::wait_for(child.unwrap()).assert_exit_code(0).parse_json());
        let last_writer_index =
            (0..letters.len()).max_by_key(|index| reports[*index]["generation"].as_u64()).unwrap();
        assert_eq!(
            sandbox.run_sql("SELECT DISTINCT substr(body, 1, 1) FROM documents"),
            [letters[last_writer_index]]
        );
        assert_eq!(sandbox.list_ids().len(), DOCUMENT_COUNT);
        sandbox.run_cli("verify").assert_exit_code(0);
    }
}
