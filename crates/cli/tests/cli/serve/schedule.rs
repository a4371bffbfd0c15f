use std::sync::mpsc;

use super::server::*;
use crate::{
    harness::{format_record, wait_until},
    mock_server::{Response, start_server},
    postgres::scratch::ScratchDatabase,
};

#[test]
fn a_failing_or_locked_source_delays_no_other_and_is_retried() {
    let sandbox = create_sandbox_with_docs(1);
    sandbox.write_file("feed.jsonl", format_record("from-file", "text"));
    let mut lock_holder = sandbox.spawn_stdin_sync("", &format_record("held", "text"), "held");
    let config = "serve.concurrency = 1\nsources.absent.from = 'later'\nsources.feed.from = 'feed.jsonl'\n\
                  [sources.docs]\nfrom = 'docs'\nevery = '1s'\n";
    let mut server = Server::start(&sandbox, config);
    wait_until(|| server.count_runs("docs") >= 2 && server.read_log().contains("next try"));
    sandbox.write_file("later/late.md", "text");
    lock_holder.kill().unwrap();
    lock_holder.wait().unwrap();
    wait_until(|| sandbox.list_ids() == ["000.md", "from-file", "late.md"]);
    assert_eq!(server.terminate(), Some(0));
}

#[test]
fn invalid_settings_are_rejected_at_startup() {
    let sandbox = create_sandbox_with_docs(1);
    sandbox.run_cli("serve").assert_exit_code(2).assert_stderr_contains("nothing to serve");
    sandbox.write_file("truesync.toml", "[sources.docs]\nfrom = 'docs'\nevery = 'often'\n");
    sandbox
        .run_cli("serve")
        .assert_exit_code(2)
        .assert_stderr_contains("line 3: \"often\" is not a positive duration");
    let server = Server::start(&sandbox, "sources.docs.from = 'docs'");
    sandbox
        .run_cli(&format!("serve --listen {}", server.address))
        .assert_exit_code(2)
        .assert_stderr_contains("choose another address");
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn instances_share_a_source_and_fail_over_when_one_is_killed() {
    let scratch = ScratchDatabase::new();
    scratch.sandbox.write_file("docs/a.md", "a");
    scratch.sandbox.write_file("truesync.toml", "[sources.docs]\nfrom = 'docs'\nevery = '1s'\n");
    let start_time = std::time::Instant::now();
    let mut servers: Vec<_> =
        (0..3).map(|_| Server::spawn(&scratch.sandbox, scratch.build_command("serve"))).collect();
    let count_total_runs =
        |servers: &[Server]| servers.iter().map(|server| server.count_runs("docs") as u64).sum::<u64>();
    wait_until(|| count_total_runs(&servers) >= 8);
    assert!(
        count_total_runs(&servers) <= 2 * start_time.elapsed().as_secs() + 3,
        "too many runs: the instances do not share one schedule"
    );

    servers.sort_by_key(|server| server.count_runs("docs"));
    servers.truncate(1);
    scratch.sandbox.write_file("docs/b.md", "b");
    wait_until(|| scratch.list_ids() == ["a.md", "b.md"]);
}

#[test]
fn sources_that_run_long_do_not_count_toward_concurrency() {
    let sandbox = create_sandbox_with_docs(1);
    let slow_source = "{ command = ['sh', '-c', 'while [ -e blocked ]; do sleep 0.1; done'] }";
    sandbox.write_file("blocked", "");
    let config =
        format!("serve.concurrency = 1\n[sources]\na = {slow_source}\nb = {slow_source}\ndocs.from = 'docs'");
    let server = Server::start(&sandbox, &config);
    wait_until(|| server.count_runs("docs") == 1);
    assert_eq!(server.get("/", "").1.matches("syncing now").count(), 2);
    sandbox.delete_file("blocked");
}

#[test]
#[cfg(target_os = "linux")]
fn the_thread_count_does_not_grow_with_the_source_count() {
    let sandbox = create_sandbox_with_docs(1);
    let config: String = (0..200).map(|number| format!("sources.s{number}.from = 'docs'\n")).collect();
    let server = Server::start(&sandbox, &config);
    wait_until(|| server.read_events().iter().filter(|event| event["added"] == 1).count() == 200);
    wait_until(|| std::fs::read_dir(format!("/proc/{}/task", server.process.id())).unwrap().count() < 50);
}

#[test]
fn a_rate_limit_delays_the_retry_and_the_hints_of_its_source_by_up_to_a_day() {
    let (sender, requests) = mpsc::channel();
    let url = start_server(move |request| {
        let seconds = if request.path.contains("/hour") { "3600" } else { "999999999" };
        let _ = sender.send(request.path);
        Response::new(429, "").with_header("Retry-After", seconds)
    });
    let mut config = "[sources]\ndocs = { from = 'docs', every = '1s' }\n".to_owned();
    for name in ["hour", "decades"] {
        let webhook = "{ kind = 'cloudevents', secret_env = 'HOOK' }";
        config +=
            &format!("{name} = {{ from = 'github:o/{name}', base_url = '{url}', webhook = {webhook} }}\n");
    }
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, &config);
    wait_until(|| {
        ["next try in 3600s", "next try in 86400s"].iter().all(|text| server.read_log().contains(text))
    });
    assert!(requests.try_iter().count() >= 2);

    assert_eq!(server.post("/hooks/hour", &format!("Authorization: Bearer {SECRET}\r\n"), "{}"), 202);
    // These runs span more than `MAX_HINT_BACKOFF`, after which a hint would start a run.
    let run_count = server.count_runs("docs");
    wait_until(|| server.count_runs("docs") > run_count + 12);
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), [""; 0]);
    assert!(server.get("/metrics", "").1.contains("truesync_queued_hints{source=\"hour\"} 1\n"));
}
