//! Delivery under `serve`.

use std::time::Duration;

use super::server::Server;
use crate::{
    deliver::{CONFIG, create_sandbox, list_operations},
    harness::{format_record, format_records, wait_until},
    mock_server::{Response, start_server},
    search::start_embedder,
};

#[test]
fn a_delete_is_delivered_while_the_embedder_hangs() {
    let sandbox = create_sandbox(&format_records(0..2, "text"));
    sandbox.write_file("truesync.toml", format!("{CONFIG}{}", start_embedder()));
    sandbox.run_cli("sync").assert_exit_code(0);
    let url = start_server(|_| {
        std::thread::sleep(Duration::from_mins(5));
        Response::new(500, "")
    });
    sandbox.write_file("feed.jsonl", format_records(0..9, "text"));
    let server =
        Server::start(&sandbox, &format!("{CONFIG}derive.embeddings = {{ url = '{url}', model = 'm' }}"));
    wait_until(|| {
        server.get("/metrics", "").1.contains("truesync_target_pending_documents{target=\"index\"} 7")
    });
    sandbox.write_file("feed.jsonl", format_records(1..9, "text"));
    wait_until(|| {
        server
            .get("/metrics", "")
            .1
            .contains("truesync_target_writes_total{target=\"index\",operation=\"delete\"} 1")
    });
    assert_eq!(list_operations(&sandbox), ["upsert", "upsert", "delete"]);
    assert!(server.get("/", "").1.contains("Catching up"));
}

#[test]
fn the_page_shows_an_outage_and_failures_which_are_retried() {
    let sandbox = create_sandbox(&format_record("bad", "text"));
    sandbox.write_file("down", "");
    let mut server = Server::start(&sandbox, CONFIG);
    wait_until(|| server.get("/", "").1.contains("The last delivery failed"));
    sandbox.delete_file("down");
    wait_until(|| server.get("/", "").1.contains("<code>feed: bad</code><td>chunk 0: too &lt;long&gt;"));
    assert!(server.get("/metrics", "").1.contains("truesync_target_failures{target=\"index\"} 1"));
    sandbox.write_file("target.sh", "");
    wait_until(|| server.get("/", "").1.contains("1 of 1 target up to date"));
    assert_eq!(server.read_log().matches("too <long>").count(), 1);
    assert_eq!(server.terminate(), Some(0));
}

#[test]
fn a_misspelled_source_of_a_target_stops_the_start() {
    let sandbox = create_sandbox("");
    sandbox.write_file("truesync.toml", format!("{CONFIG}targets.index.sources = ['fede']"));
    sandbox
        .run_cli("serve --listen 127.0.0.1:0")
        .assert_exit_code(2)
        .assert_stderr_contains("no source named \"fede\"");
}
