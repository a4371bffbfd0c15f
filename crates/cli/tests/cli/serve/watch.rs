use std::fs;

use super::server::*;
use crate::harness::{Sandbox, format_record, wait_until};

const WATCH_CONFIG: &str = "[sources.docs]\nfrom = 'docs'\nwatch = true\n";

fn get_held_count(sandbox: &Sandbox) -> u64 {
    sandbox.run_cli("status --json").parse_json()["held"].as_u64().unwrap()
}

#[test]
fn a_save_by_rename_is_one_update() {
    let sandbox = create_sandbox_with_docs(1);
    let _server = Server::start(&sandbox, WATCH_CONFIG);
    sandbox.write_file("docs/000.md.tmp", "saved");
    fs::rename(sandbox.path("docs/000.md"), sandbox.path("docs/000.md~")).unwrap();
    fs::rename(sandbox.path("docs/000.md.tmp"), sandbox.path("docs/000.md")).unwrap();
    sandbox.delete_file("docs/000.md~");
    wait_until(|| sandbox.list_bodies() == ["saved"] && sandbox.list_ids() == ["000.md"]);
}

#[test]
fn renames_are_not_held_and_a_renamed_directory_stays_watched() {
    let sandbox = create_sandbox_with_docs(30);
    fs::create_dir(sandbox.path("docs/old")).unwrap();
    let _server = Server::start(&sandbox, WATCH_CONFIG);
    let all_ids_start_with = |prefix: &str| sandbox.list_ids().iter().all(|id| id.starts_with(prefix));
    for id in sandbox.list_ids() {
        fs::rename(sandbox.path(&format!("docs/{id}")), sandbox.path(&format!("docs/old/{id}"))).unwrap();
    }
    wait_until(|| all_ids_start_with("old/"));
    fs::rename(sandbox.path("docs/old"), sandbox.path("docs/new")).unwrap();
    wait_until(|| all_ids_start_with("new/"));
    sandbox.write_file("docs/new/000.md", "edited");
    wait_until(|| sandbox.list_bodies()[0] == "edited");
    assert_eq!((sandbox.list_ids().len(), get_held_count(&sandbox)), (30, 0));
}

#[test]
fn a_directory_that_is_moved_out_is_deleted() {
    let sandbox = create_sandbox_with_docs(1);
    sandbox.write_file("docs/sub/a.md", "a");
    let _server = Server::start(&sandbox, WATCH_CONFIG);
    fs::rename(sandbox.path("docs/sub"), sandbox.path("elsewhere")).unwrap();
    wait_until(|| sandbox.list_ids() == ["000.md"]);
}

#[test]
fn a_mass_deletion_is_held() {
    let sandbox = create_sandbox_with_docs(40);
    let _server = Server::start(&sandbox, WATCH_CONFIG);
    for number in 0..30 {
        sandbox.delete_file(&format!("docs/{number:03}.md"));
    }
    wait_until(|| get_held_count(&sandbox) >= 20);
    assert!(sandbox.list_ids().len() >= 30);
}

#[test]
fn an_unmounted_root_deletes_nothing_and_is_watched_again_after_a_remount() {
    let sandbox = create_sandbox_with_docs(3);
    let server = Server::start(&sandbox, WATCH_CONFIG);
    fs::rename(sandbox.path("docs"), sandbox.path("away")).unwrap();
    wait_until(|| server.read_log().contains("next try"));
    fs::create_dir(sandbox.path("docs")).unwrap();
    wait_until(|| get_held_count(&sandbox) == 3);
    fs::rename(sandbox.path("away"), sandbox.path("docs")).unwrap();
    wait_until(|| get_held_count(&sandbox) == 0);
    sandbox.write_file("docs/new.md", "new");
    wait_until(|| sandbox.list_ids().len() == 4);
}

#[test]
fn an_event_queue_overflow_triggers_a_rescan() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, WATCH_CONFIG);
    sandbox.run_shell(&format!("kill -STOP {}", server.process.id())).assert_exit_code(0);
    for number in 0..17_000 {
        sandbox.write_file(&format!("docs/n{number}"), "");
    }
    sandbox.run_shell(&format!("kill -CONT {}", server.process.id())).assert_exit_code(0);
    wait_until(|| sandbox.run_sql("SELECT count(*) || '' FROM documents") == ["17001"]);
}

#[test]
fn an_ignore_file_takes_effect_and_the_database_is_not_watched() {
    let sandbox = create_sandbox_with_docs(2);
    let server = Server::start(&sandbox, "[sources.all]\nfrom = '.'\nexclude = ['*.toml']\nwatch = true\n");
    sandbox.write_file("docs/.gitignore", "001.md");
    wait_until(|| sandbox.list_ids() == ["docs/000.md"]);
    sandbox.write_file("docs/new.md", "new");
    wait_until(|| sandbox.list_ids().len() == 2 && server.count_runs("all") >= 3);
    assert_eq!(server.count_runs("all"), 3, "{}", server.read_log());
}

#[test]
fn a_record_file_can_be_watched() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.jsonl", format_record("a", "old"));
    let _server = Server::start(&sandbox, "[sources.feed]\nfrom = 'feed.jsonl'\nwatch = true\n");
    sandbox.write_file("feed.jsonl", format_record("a", "new"));
    wait_until(|| sandbox.list_bodies() == ["new"]);
}

#[test]
fn an_unreadable_directory_is_logged_once_and_watched_when_it_is_readable() {
    let sandbox = create_sandbox_with_docs(1);
    sandbox.write_file("truesync.toml", WATCH_CONFIG);
    sandbox.write_file("docs/locked/a.md", "a");
    sandbox.set_mode("docs/locked", 0o000);
    let server = Server::spawn(&sandbox, sandbox.build_unprivileged_command("serve"));
    wait_until(|| server.read_log().contains("cannot watch") && server.count_runs("docs") > 0);
    sandbox.write_file("docs/000.md", "edited");
    wait_until(|| sandbox.list_bodies() == ["edited"]);

    sandbox.set_mode("docs/locked", 0o755);
    wait_until(|| sandbox.list_ids().len() == 2);
    sandbox.write_file("docs/locked/a.md", "also edited");
    wait_until(|| sandbox.list_bodies() == ["edited", "also edited"]);
    assert_eq!(server.read_log().matches("cannot watch").count(), 1, "{}", server.read_log());
}
