//! Peak memory does not grow with the input.

use std::time::Duration;

use crate::harness::{RunResult, Sandbox, format_acl, format_record, format_records, read_peak_mib};

const MAX_PEAK_MIB: u64 = 200;

fn run_and_check_peak_memory(sandbox: &Sandbox, arguments: &str) -> RunResult {
    let (mut child, mut peak_mib) = (sandbox.build_command(arguments).spawn().unwrap(), 0);
    while child.try_wait().unwrap().is_none() {
        peak_mib = peak_mib.max(read_peak_mib(child.id()).unwrap_or(0));
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(peak_mib < MAX_PEAK_MIB, "{peak_mib} MiB for {arguments}");
    RunResult::wait_for(child)
}

#[test]
fn a_large_acl_is_not_copied_for_each_document_of_a_batch() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.jsonl", format_records(0..300, "text"));
    let groups: Vec<_> = (0..1000).map(|number| format!("{number:0500}")).collect();
    let groups: Vec<_> = groups.iter().map(String::as_str).collect();
    for groups in [&groups[..], &groups[1..]] {
        sandbox.write_file(
            "truesync.toml",
            format!("[sources.feed]\nfrom = 'feed.jsonl'\n{}", format_acl(groups)),
        );
        run_and_check_peak_memory(&sandbox, "sync").assert_exit_code(0);
    }
}

#[test]
fn a_row_with_millions_of_cells_fails_in_isolation() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.csv", format!("id,body\nwide,{}x\nlast,text\n", ",".repeat(20 << 20)));
    run_and_check_peak_memory(&sandbox, "sync feed.csv").assert_exit_code(3);
    assert_eq!(sandbox.list_ids(), ["last"]);
}

#[test]
fn invalid_lines_do_not_accumulate() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.jsonl", format_record("a", "alpha") + &"{\n".repeat(1_000_000));
    run_and_check_peak_memory(&sandbox, "sync feed.jsonl").assert_exit_code(3);
    assert_eq!(sandbox.list_ids(), ["a"]);
}

#[test]
fn documents_near_the_size_limit_sync_under_a_512_mib_memory_limit() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/0.txt", "a".repeat(63 << 20));
    sandbox.run_shell("for n in 1 2 3 4 5; do ln docs/0.txt docs/$n.txt; done").assert_exit_code(0);
    sandbox
        .run_shell("ulimit -d 524288; exec truesync sync docs")
        .assert_exit_code(0)
        .assert_stdout_contains("6 added");
}
