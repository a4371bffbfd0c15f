//! Child processes terminate with their parent.

use crate::harness::{Sandbox, format_record, wait_until};

#[test]
fn a_killed_sync_leaves_no_child_or_grandchild() {
    let command = "command = ['sh', '-c', 'sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait']";
    let step = format!("sources.feed.from = 'feed.jsonl'\n[derive.steps.slow]\nversion = '1'\n{command}");
    for config in [format!("[sources.feed]\n{command}"), step] {
        for signal in ["KILL", "TERM", "INT"] {
            let sandbox = Sandbox::new();
            sandbox.write_file("feed.jsonl", format_record("a", "alpha"));
            sandbox.write_file("truesync.toml", &config);
            let mut sync = sandbox.build_command("sync").spawn().unwrap();
            wait_until(|| sandbox.path("pid").exists());
            // A zombie counts as terminated, because a container may have no process that reaps it.
            let is_running =
                || sandbox.run_shell("ps -o stat= -p $(cat pid) | grep -qv Z").exit_code == Some(0);
            assert!(is_running());
            sandbox.run_shell(&format!("kill -{signal} {}", sync.id())).assert_exit_code(0);
            sync.wait().unwrap();
            wait_until(|| !is_running());
        }
    }
}
