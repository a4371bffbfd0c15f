use std::path::PathBuf;

use serde_json::json;

use truesync_testkit::{
    harness::{RunResult, Sandbox},
    suite::{Provider, SourceFixture},
};

pub struct Repository(PathBuf);

pub fn run_git_script(sandbox: &Sandbox, script: &str) {
    let identity = "-c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false";
    sandbox
        .run_shell(&format!(
            "git() {{ command git {identity} \"$@\"; }}; mkdir -p repo; cd repo; set -e; {script}"
        ))
        .assert_exit_code(0);
}

pub fn is_text_cached(sandbox: &Sandbox, text: &str) -> bool {
    let list_objects = "for head in $(find home -name HEAD -not -path '*/logs/*'); do git --git-dir=${head%/HEAD} cat-file --batch-all-objects --batch; done";
    sandbox.run_shell(&format!("{list_objects} | grep -aq {text}")).exit_code == Some(0)
}

impl Provider for Repository {
    fn new(sandbox: &Sandbox) -> Self {
        run_git_script(sandbox, "git init -b main");
        Self(sandbox.path("repo"))
    }

    fn format_config(&self) -> String {
        format!("from = 'git+file://{}'", self.0.display())
    }

    fn set_document(&self, sandbox: &Sandbox, name: &str, body: Option<&str>) {
        let path = format!("repo/{name}");
        match body {
            Some(body) => sandbox.write_file(&path, body),
            None => sandbox.delete_file(&path),
        }
        run_git_script(sandbox, "git add -A; git commit -m change");
    }

    /// Removes a blob, so that the remote advertises its head but the fetch fails.
    fn set_truncated_listing(&self, sandbox: &Sandbox, is_truncated: bool) {
        let blob = "blob=.git/objects/$(git rev-parse HEAD:a.md | sed 's|..|&/|')";
        run_git_script(
            sandbox,
            &format!("{blob}; {}", if is_truncated { "mv $blob ../blob" } else { "mv ../blob $blob" }),
        );
    }

    fn set_access_denied(&self, sandbox: &Sandbox, is_denied: bool) {
        run_git_script(sandbox, if is_denied { "mv .git .away" } else { "mv .away .git" });
    }
}

truesync_testkit::source_suite!(Repository: provenance, files);

#[test]
fn an_unchanged_branch_needs_only_ls_remote_even_with_an_undecodable_file() {
    let fixture = SourceFixture::<Repository>::new_synced();
    fixture.sandbox.write_file("repo/old.txt", b"caf\xe9");
    run_git_script(&fixture.sandbox, "git add -A; git commit -m more");
    fixture.run_sync("").assert_exit_code(3);
    RunResult::capture(fixture.build_command("sync --json").env("GIT_TRACE", fixture.sandbox.path("trace")))
        .assert_exit_code(3)
        .assert_report(json!({"failed": 1}));
    let trace = std::fs::read_to_string(fixture.sandbox.path("trace")).unwrap();
    let commands: Vec<_> =
        trace.lines().filter_map(|line| line.split_once("built-in: git ")?.1.split(' ').next()).collect();
    assert_eq!(commands, ["ls-remote", "upload-pack"]);
    fixture.set_document("old.txt", None);
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.sandbox.run_cli("failures").stdout, "");
}

#[test]
fn a_force_push_is_synced_with_or_without_the_cache() {
    let fixture = SourceFixture::<Repository>::new_synced();
    run_git_script(&fixture.sandbox, "git reset --hard HEAD~1; git commit --amend -m rewritten");
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "deleted": 1}));
    run_git_script(&fixture.sandbox, "git reset --hard HEAD~1");
    std::fs::remove_dir_all(fixture.sandbox.path("home/.cache")).unwrap();
    fixture
        .run_sync("")
        .assert_exit_code(0)
        .assert_report(json!({"mode": "full", "unchanged": 3, "deleted": 1}));
}

#[test]
fn gitattributes_are_ignored_and_symlinks_hidden_files_and_binaries_are_skipped() {
    let fixture = SourceFixture::<Repository>::new_synced();
    run_git_script(
        &fixture.sandbox,
        "echo '* export-ignore' > .gitattributes; rm a.md; ln -s /etc/hostname a.md; printf '\\0' > bin; git add -A; git commit -m odd; git tag -a v1 -m v1",
    );
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": 0, "deleted": 1, "skipped": 2}));
    fixture.set_document("bin", None);
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.sandbox.run_sql("SELECT external_id FROM deletions"), ["a.md"]);
    RunResult::capture(&mut fixture.build_command("sync git+repo#v1 --json"))
        .assert_exit_code(0)
        .assert_report(json!({"source": "repo", "added": 4}));
    RunResult::capture(&mut fixture.build_command("sync git+repo#none --name other"))
        .assert_exit_code(1)
        .assert_stderr_contains("has no none");
}

#[test]
fn a_commit_that_removes_most_files_is_held_in_any_mode_until_approved() {
    for mode in ["", "mode = 'incremental'"] {
        let fixture = SourceFixture::<Repository>::new_synced();
        run_git_script(
            &fixture.sandbox,
            "mkdir sub; for n in $(seq 30); do echo $n > sub/$n.md; done; git add -A; git commit -m add",
        );
        fixture.run_sync("").assert_exit_code(0);
        fixture.write_config(mode);
        run_git_script(&fixture.sandbox, "git mv sub moved; git commit -m move");
        fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": 30, "deleted": 30}));
        run_git_script(&fixture.sandbox, "git rm -r moved; git commit -m remove");
        let run = fixture.run_sync("").assert_exit_code(3).assert_report(json!({"held": 30, "deleted": 0}));
        fixture.set_document("a.md", Some("edited"));
        fixture.run_sync("").assert_report(json!({"updated": 1, "deleted": 0}));
        let options = run.stderr.split_once("run: truesync sync --json").unwrap().1;
        fixture.run_sync(options).assert_exit_code(0).assert_report(json!({"deleted": 30}));
    }
}

#[test]
fn a_tag_may_have_an_at_sign() {
    let fixture = SourceFixture::<Repository>::new_synced();
    run_git_script(&fixture.sandbox, "git tag pkg@1.0");
    let source = format!("git+file://{}#pkg@1.0", fixture.provider.0.display());
    fixture.run_sync(&source).assert_exit_code(0).assert_report(json!({"source": "repo", "added": 5}));
}

#[test]
fn the_cache_keeps_no_deleted_file_and_is_removed_with_its_source() {
    let fixture = SourceFixture::<Repository>::new_synced();
    let cache_contains = |text| is_text_cached(&fixture.sandbox, text);
    fixture.set_document("secret.md", Some("CANARY"));
    fixture.run_sync("").assert_exit_code(0);
    assert!(cache_contains("CANARY"));
    fixture.set_document("secret.md", None);
    fixture.run_sync("").assert_exit_code(0);
    assert!(!cache_contains("CANARY"));
    fixture.set_document("a.md", Some("edited"));
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"updated": 1}));
    RunResult::capture(&mut fixture.build_command("remove it --yes")).assert_exit_code(0);
    assert!(!cache_contains("edited"));
}

#[test]
fn a_file_has_the_time_of_the_first_synced_commit_with_its_content() {
    let fixture = SourceFixture::<Repository>::new();
    for (name, time) in [("a.md", "2020-01-01T00:00:00Z"), ("b.md", "2021-01-01T00:00:00Z")] {
        let script =
            format!("echo text > {name}; git add -A; export GIT_COMMITTER_DATE={time}; git commit -m add");
        run_git_script(&fixture.sandbox, &script);
        fixture
            .run_sync("--mode full --checksum")
            .assert_exit_code(0)
            .assert_report(json!({"added": 1, "updated": 0}));
    }
    let times = fixture.sandbox.run_sql("SELECT updated_at FROM documents ORDER BY external_id");
    assert_eq!(times, ["2020-01-01T00:00:00Z", "2021-01-01T00:00:00Z"]);
}

#[test]
fn a_poll_counts_the_files_that_did_not_change() {
    let fixture = SourceFixture::<Repository>::new_synced();
    fixture.run_sync("").assert_report(json!({"mode": "incremental", "unchanged": 5}));
    run_git_script(&fixture.sandbox, "echo new | tee a.md f.md; rm b.md; git add -A; git commit -m change");
    fixture.run_sync("").assert_report(json!({"added": 1, "updated": 1, "deleted": 1, "unchanged": 3}));
}

#[test]
fn the_status_shows_a_run_that_was_refused_for_its_scope() {
    let fixture = SourceFixture::<Repository>::new_synced();
    fixture.write_config("include = ['a.md']");
    fixture.run_sync("").assert_exit_code(2);
    fixture
        .sandbox
        .run_cli("status")
        .assert_stdout_contains("it: the last run failed")
        .assert_stdout_contains("a.md");
    fixture.write_config("");
    fixture.run_sync("").assert_exit_code(0);
    fixture.sandbox.run_cli("status --json").assert_report(json!({"last_error": null}));
}

#[test]
fn an_lfs_pointer_is_a_failure_and_is_not_stored() {
    let fixture = SourceFixture::<Repository>::new_synced();
    let pointer =
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n", "0".repeat(64));
    for name in ["a.md", "report.pdf", "report.docx"] {
        fixture.set_document(name, Some(&pointer));
    }
    fixture.run_sync("").assert_exit_code(3).assert_report(json!({"failed": 3, "added": 0, "updated": 0}));
    assert_eq!(fixture.sandbox.run_cli("failures").stdout.matches("Git LFS pointer").count(), 3);
}

/// Syncs with a `git` that stops after `blob_limit` blobs. Also returns the number of blobs that were requested.
fn sync_with_blob_limit(fixture: &SourceFixture<Repository>, blob_limit: usize) -> (RunResult, usize) {
    let script = format!(
        r#"PATH=${{PATH#*:}}; case "$*" in *--batch*) cat > blobs; head -n {blob_limit} blobs | git "$@";; *) exec git "$@";; esac"#
    );
    // A file that this process wrote could still be open in another test's fork, causing `ETXTBSY`.
    fixture.sandbox.write_file("script", format!("#!/bin/sh\n{script}"));
    fixture.sandbox.run_shell("mkdir -p bin; install script bin/git").assert_exit_code(0);
    let path = format!("{}:{}", fixture.sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    let run = RunResult::capture(fixture.build_command("sync --json").env("PATH", path));
    (run, std::fs::read_to_string(fixture.sandbox.path("blobs")).unwrap().lines().count())
}

#[test]
fn an_interrupted_first_load_reads_only_the_remaining_files() {
    for mode in ["", "mode = 'incremental'"] {
        let fixture = SourceFixture::<Repository>::new();
        fixture.write_config(mode);
        run_git_script(
            &fixture.sandbox,
            "for n in 1 2 3 4 5; do echo $n > $n.md; done; git add -A; git commit -m add",
        );
        sync_with_blob_limit(&fixture, 3).0.assert_exit_code(1).assert_report(json!({"added": 3}));
        // The remote can no longer send its blobs, so they must come from the cache.
        run_git_script(&fixture.sandbox, "rm .git/objects/$(git rev-parse HEAD:5.md | sed 's|..|&/|')");
        let (run, blob_count) = sync_with_blob_limit(&fixture, 5);
        run.assert_exit_code(0).assert_report(json!({"added": 2, "unchanged": 3}));
        assert_eq!(blob_count, 2);
    }
}

#[test]
fn an_interrupted_poll_is_undone_if_its_commit_is_reverted() {
    let fixture = SourceFixture::<Repository>::new_synced();
    run_git_script(&fixture.sandbox, "echo new | tee 0.md a.md b.md; git add -A; git commit -m change");
    sync_with_blob_limit(&fixture, 2).0.assert_exit_code(1).assert_report(json!({"added": 1, "updated": 1}));
    run_git_script(&fixture.sandbox, "git reset --hard HEAD~1");
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"updated": 1, "deleted": 1}));
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental"}));
}
