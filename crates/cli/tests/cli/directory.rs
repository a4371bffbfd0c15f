//! A directory as the source.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    time::{Duration, SystemTime},
};

use serde_json::json;

use crate::harness::{RunResult, Sandbox, encode_utf16};

/// Creates the directory `docs` with a file for each of `names`. A file's content is its name.
fn create_sandbox_with_files(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    for name in names {
        sandbox.write_file(&format!("docs/{name}"), name);
    }
    sandbox
}

fn sync_docs(sandbox: &Sandbox) -> RunResult {
    sandbox.run_cli("sync docs --json")
}

fn sync_unprivileged(sandbox: &Sandbox) -> RunResult {
    RunResult::capture(&mut sandbox.build_unprivileged_command("sync docs --json"))
}

#[test]
fn files_are_stored_verbatim_and_edits_and_deletes_are_synced() {
    let sandbox = create_sandbox_with_files(&["a.md", "deep/er/b é.txt", "gone.md"]);
    sandbox.write_file("docs/empty.md", "");
    sync_docs(&sandbox).assert_exit_code(0).assert_report(json!({"added": 4}));
    sandbox.write_file("docs/a.md", " one\r\ntwo\n\n");
    sandbox.delete_file("docs/gone.md");
    sync_docs(&sandbox)
        .assert_exit_code(0)
        .assert_report(json!({"updated": 1, "unchanged": 2, "deleted": 1}));
    assert_eq!(sandbox.list_ids(), ["a.md", "deep/er/b é.txt", "empty.md"]);
    assert_eq!(sandbox.list_bodies(), [" one\r\ntwo\n\n", "deep/er/b é.txt", ""]);
}

#[test]
fn hidden_files_and_ignore_files_at_or_below_the_root_set_the_scope() {
    let sandbox = create_sandbox_with_files(&[
        "a.md",
        ".secret",
        ".git/config",
        "a.log",
        "build/b.md",
        "sub/keep.log",
        "sub/draft.md",
    ]);
    sandbox.write_file(".gitignore", "*.md");
    sandbox.write_file("docs/.gitignore", "\u{feff}*.log\r\n/build/\r\n");
    sandbox.write_file("docs/sub/.ignore", "!keep.log\ndraft.md");
    sync_docs(&sandbox).assert_exit_code(0).assert_report(json!({"skipped": 0}));
    assert_eq!(sandbox.list_ids(), ["a.md", "sub/keep.log"]);

    sandbox.write_file("docs/.ignore", "a.md");
    sync_docs(&sandbox).assert_exit_code(0).assert_report(json!({"deleted": 1}));
}

#[test]
fn symlinks_pipes_and_binary_files_are_skipped() {
    let sandbox = create_sandbox_with_files(&["a.md"]);
    sandbox.write_file("outside.md", "secret");
    sandbox.write_file("docs/logo.png", b"\x89PNG\r\n\x1a\n\0\0\0\r");
    for (target, link) in [("../outside.md", "link.md"), (".", "loop"), ("nowhere", "dangling.md")] {
        symlink(target, sandbox.path("docs").join(link)).unwrap();
    }
    sandbox.run_shell("mkfifo docs/pipe.md").assert_exit_code(0);
    sync_docs(&sandbox).assert_exit_code(0).assert_report(json!({"added": 1, "skipped": 5}));
    assert_eq!(sandbox.list_ids(), ["a.md"]);
}

#[test]
fn a_document_that_becomes_binary_or_undecodable_keeps_its_last_version() {
    let sandbox = create_sandbox_with_files(&["a.md", "notes"]);
    sync_docs(&sandbox).assert_exit_code(0);
    sandbox.write_file("docs/a.md", b"caf\xe9");
    sandbox.write_file("docs/notes", b"\0\x01\x02");
    sync_docs(&sandbox)
        .assert_exit_code(3)
        .assert_stderr_contains("now binary")
        .assert_stderr_contains("`encoding`")
        .assert_report(json!({"failed": 2, "deleted": 0}));
    assert_eq!(sandbox.list_bodies(), ["a.md", "notes"]);
}

#[test]
fn text_with_a_bom_is_decoded_and_other_encodings_must_be_specified() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/plain.txt", "café");
    sandbox.write_file("docs/marked.txt", "\u{feff}café");
    sandbox.write_file("docs/little.txt", encode_utf16("\u{feff}café", u16::to_le_bytes));
    sandbox.write_file("docs/big", encode_utf16("\u{feff}café", u16::to_be_bytes));
    sandbox.write_file("docs/legacy.txt", b"caf\xe9");
    sync_docs(&sandbox)
        .assert_exit_code(3)
        .assert_stderr_contains("legacy.txt: the content is not valid UTF-8")
        .assert_report(json!({"added": 4}));
    sandbox.run_cli("sync docs --encoding windows-1252").assert_exit_code(0);
    assert_eq!(sandbox.list_bodies(), ["café"; 5]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_non_utf8_file_name_fails_only_that_file() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let sandbox = create_sandbox_with_files(&["a.md"]);
    fs::write(sandbox.path("docs").join(OsStr::from_bytes(b"caf\xe9.md")), "text").unwrap();
    sync_docs(&sandbox)
        .assert_exit_code(3)
        .assert_stderr_contains("rename it")
        .assert_report(json!({"added": 1, "failed": 1}));
}

#[test]
fn a_database_inside_the_source_directory_is_excluded() {
    let sandbox = create_sandbox_with_files(&["a.md"]);
    for _ in 0..2 {
        let run = sandbox.run_cli("sync docs --db docs/own.db --json").assert_exit_code(0);
        run.assert_report(json!({"skipped": 0, "updated": 0}));
    }
    assert_eq!(sandbox.run_cli("ls docs --db docs/own.db").stdout, "a.md\n");
}

#[test]
fn unreadable_paths_are_kept_and_do_not_block_other_deletes() {
    let sandbox = create_sandbox_with_files(&["locked.md", "private/a.md", "private2/gone.md", "z.md"]);
    sandbox.run_shell("chmod -R a+rX docs").assert_exit_code(0);
    sync_unprivileged(&sandbox).assert_exit_code(0);
    sandbox.write_file("docs/locked.md", "edited");
    sandbox.delete_file("docs/private2/gone.md");
    sandbox.set_mode("docs/locked.md", 0);
    sandbox.set_mode("docs/private", 0);
    let run = sync_unprivileged(&sandbox);
    sandbox.set_mode("docs/locked.md", 0o644);
    sandbox.set_mode("docs/private", 0o755);
    run.assert_exit_code(3)
        .assert_stderr_contains("locked.md: cannot read it")
        .assert_stderr_contains("private/: cannot list it");
    assert_eq!(sandbox.list_bodies(), ["locked.md", "private/a.md", "z.md"]);
    assert_eq!(["locked.md", "private/a.md"].map(|id| sandbox.get_readers("docs", id).len()), [0, 0]);

    sync_unprivileged(&sandbox).assert_exit_code(0).assert_report(json!({"updated": 2, "deleted": 0}));
    assert_eq!(sandbox.run_cli("failures").assert_exit_code(0).stdout, "");
}

#[test]
fn an_edit_with_the_same_size_and_mtime_is_detected_and_a_touch_is_not_an_update() {
    let sandbox = create_sandbox_with_files(&["edited.md", "touched.md"]);
    let set_mtime = |name, seconds| {
        let file = File::options().write(true).open(sandbox.path(name)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    };
    set_mtime("docs/edited.md", 1_000_000_000);
    // A recently modified file has no token and is always read, so wait until tokens are in use.
    std::thread::sleep(Duration::from_millis(3100));
    let generation = sync_docs(&sandbox).assert_exit_code(0).parse_json()["generation"].take();

    sandbox.write_file("docs/edited.md", "EDITED.MD");
    set_mtime("docs/edited.md", 1_000_000_000);
    set_mtime("docs/touched.md", 1_500_000_000);
    sync_docs(&sandbox).assert_exit_code(0).assert_report(json!({"updated": 1, "unchanged": 1}));
    assert_eq!(
        sandbox.run_cli(&format!("changes docs --since {generation}")).get_field_values("body"),
        ["EDITED.MD"]
    );
}

#[test]
fn include_and_exclude_repeat_in_any_order() {
    let sandbox = create_sandbox_with_files(&["a.md", "b.txt", "c.rs", "drafts/d.md", "sub/e.md"]);
    sandbox.run_cli("sync docs --include *.md --include *.txt --exclude drafts/").assert_exit_code(0);
    sandbox.run_cli("sync docs --exclude drafts/ --include *.txt --include *.md").assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["a.md", "b.txt", "sub/e.md"]);
}

#[test]
fn a_scope_change_is_rejected_with_its_key_until_rescope() {
    let sandbox = create_sandbox_with_files(&["a.md", "b.txt"]);
    sandbox.write_file("other/a.md", "a.md");
    sync_docs(&sandbox).assert_exit_code(0);
    sandbox
        .run_cli("sync docs --include *.md")
        .assert_exit_code(2)
        .assert_stderr_contains("include")
        .assert_stderr_contains("--rescope");
    sandbox.run_cli("sync other --name docs").assert_exit_code(2).assert_stderr_contains("root");
    assert_eq!(sandbox.list_ids(), ["a.md", "b.txt"]);

    let sync_with_rescope =
        || sandbox.run_cli("sync docs --include *.md --rescope --json").assert_exit_code(0);
    sync_with_rescope().assert_report(json!({"unchanged": 1, "deleted": 1}));
    sync_with_rescope().assert_report(json!({"unchanged": 1, "deleted": 0}));
    assert_eq!(sandbox.list_ids(), ["a.md"]);
}

#[test]
fn an_empty_or_missing_root_deletes_nothing() {
    let sandbox = create_sandbox_with_files(&["a.md"]);
    sync_docs(&sandbox).assert_exit_code(0);
    sandbox.delete_file("docs/a.md");
    sync_docs(&sandbox).assert_exit_code(3).assert_report(json!({"held": 1}));
    fs::remove_dir(sandbox.path("docs")).unwrap();
    sync_docs(&sandbox).assert_exit_code(2);
    assert_eq!(sandbox.list_ids(), ["a.md"]);
}

#[test]
fn a_database_that_was_read_only_for_one_run_works_again() {
    let sandbox = create_sandbox_with_files(&["a.md"]);
    sync_unprivileged(&sandbox).assert_exit_code(0);
    sandbox.set_mode("mirror.db", 0o400);
    assert_ne!(sync_unprivileged(&sandbox).exit_code, Some(0));
    sandbox.set_mode("mirror.db", 0o600);
    sandbox.write_file("docs/b.md", "new");
    sync_unprivileged(&sandbox).assert_exit_code(0).assert_report(json!({"added": 1}));
}

#[test]
#[allow(unsafe_code, reason = "the standard library has no memory mapping")]
fn checksum_detects_an_edit_through_a_shared_mapping() {
    use std::os::fd::AsRawFd;
    let sandbox = create_sandbox_with_files(&["a.md"]);
    let file = File::options().read(true).write(true).open(sandbox.path("docs/a.md")).unwrap();
    // SAFETY: the file has at least one byte, and the mapping is never removed.
    let first_byte = unsafe {
        libc::mmap(std::ptr::null_mut(), 1, libc::PROT_WRITE, libc::MAP_SHARED, file.as_raw_fd(), 0)
            .cast::<u8>()
    };
    // SAFETY: as above. Only the first write to a clean page updates the file's timestamps.
    let write_byte = |byte| unsafe { first_byte.write_volatile(byte) };
    write_byte(b'b');
    // A file has no token while its timestamps are recent.
    std::thread::sleep(Duration::from_millis(2500));
    sync_docs(&sandbox).assert_exit_code(0);
    write_byte(b'c');
    sandbox.run_cli("sync docs --checksum").assert_exit_code(0);
    assert_eq!(sandbox.list_bodies(), ["c.md"]);
}
