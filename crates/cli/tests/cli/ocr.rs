//! Scanned pages and images. The second page of `partly_scanned.pdf` is the image `notice.png`.

use serde_json::json;

use crate::{
    formats::{read_sample, run_without_ocr},
    harness::{RunResult, Sandbox},
};

const TYPED_TEXT: &str = "The signed notice follows.";

/// Waits until the files that were just written have tokens, so that results are cached.
fn wait_for_tokens() {
    std::thread::sleep(std::time::Duration::from_millis(3100));
}

/// Runs the command with a `tesseract` that counts its calls in the file `calls`, and then runs `script`.
fn run_with_fake_ocr(sandbox: &Sandbox, script: &str, arguments: &str) -> RunResult {
    sandbox.write_file(
        "bin/tesseract",
        format!("#!/bin/sh\necho >>{}\n{script}\n", sandbox.path("calls").display()),
    );
    sandbox.set_mode("bin/tesseract", 0o755);
    RunResult::capture(sandbox.build_command(arguments).env("PATH", sandbox.path("bin")))
}

#[test]
fn typed_pages_are_stored_and_scanned_ones_are_read_once_ocr_is_installed() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.pdf", read_sample("partly_scanned.pdf"));
    sandbox.write_file("docs/b.pdf", read_sample("scan.pdf"));
    wait_for_tokens();
    run_without_ocr(&sandbox, "sync docs --acl group:eng --json")
        .assert_exit_code(3)
        .assert_stderr_contains("page 2")
        .assert_stderr_contains("apt install tesseract-ocr")
        .assert_report(json!({"added": 1, "failed": 2}));
    sandbox.run_sql("UPDATE extraction_cache SET reason = 'as cached'");
    for _ in 0..2 {
        let run = run_without_ocr(&sandbox, "sync docs --json")
            .assert_exit_code(3)
            .assert_report(json!({"updated": 0, "failed": 2}));
        assert_eq!(run.stderr.matches("as cached").count(), 2, "{run:?}");
    }
    assert_eq!(sandbox.list_bodies(), [TYPED_TEXT]);
    assert_eq!(sandbox.get_readers("docs", "a.pdf"), ["eng"]);

    run_with_fake_ocr(&sandbox, "echo 'out of disk' >&2; exit 1", "sync docs")
        .assert_exit_code(3)
        .assert_stderr_contains("out of disk");
    let script = r"printf '5\t1\t1\t1\t1\t1\t0\t0\t9\t9\t95\tRecognized\n'";
    run_with_fake_ocr(&sandbox, script, "sync docs --json")
        .assert_exit_code(0)
        .assert_report(json!({"added": 1, "updated": 1, "failed": 0}));
    assert_eq!(sandbox.list_bodies(), [&format!("{TYPED_TEXT}\n\nRecognized"), "Recognized"]);
    sandbox.delete_file("calls");
    run_with_fake_ocr(&sandbox, script, "sync docs --json").assert_report(json!({"unchanged": 2}));
    run_without_ocr(&sandbox, "sync docs --json").assert_exit_code(0).assert_report(json!({"unchanged": 2}));
    assert!(!sandbox.path("calls").exists());
}

#[test]
fn a_partial_document_that_is_not_stored_is_read_again() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.pdf", read_sample("partly_scanned.pdf"));
    wait_for_tokens();
    run_without_ocr(&sandbox, "sync docs").assert_exit_code(3);
    sandbox.run_sql("UPDATE extraction_cache SET reason = 'as cached'");
    sandbox.run_sql("UPDATE manifest SET token = NULL");
    run_without_ocr(&sandbox, "sync docs").assert_exit_code(3).assert_stderr_contains("page 2");
}

#[test]
fn an_image_is_read_only_if_it_is_included_and_is_an_image() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.png", read_sample("notice.png"));
    // Tesseract would read this as a list of files.
    sandbox.write_file("docs/b.png", "a.png");
    run_without_ocr(&sandbox, "sync docs --name all --include=* --json")
        .assert_exit_code(0)
        .assert_report(json!({"skipped": 1}));
    run_without_ocr(&sandbox, "sync docs --include=*.{png,jpg} --json")
        .assert_stderr_contains("a.png: the text of the image")
        .assert_report(json!({"failed": 1}));
    sandbox.run_cli("sync docs --ocr-language=-x").assert_exit_code(2).assert_stderr_contains("ocr_language");
}

#[test]
#[ignore = "needs the program tesseract"]
fn tesseract_reads_scanned_pages_and_images_and_a_missing_language_is_named() {
    let (sandbox, expected) =
        (Sandbox::new(), "The crane is inspected every spring. Its certificate hangs beside the gate.");
    sandbox.write_file("docs/a.pdf", read_sample("partly_scanned.pdf"));
    sandbox.write_file("docs/b.png", read_sample("notice.png"));
    let arguments = "sync docs --include=*.pdf --include=*.png";
    sandbox
        .run_cli(&format!("{arguments} --ocr-language eng+xyz"))
        .assert_exit_code(3)
        .assert_stderr_contains("tesseract-ocr-xyz");
    assert_eq!(sandbox.list_bodies(), [TYPED_TEXT]);
    sandbox.run_cli(arguments).assert_exit_code(0);
    assert_eq!(sandbox.list_bodies(), [&format!("{TYPED_TEXT}\n\n{expected}"), expected]);
    assert_eq!(
        sandbox.get_document("docs", "a.pdf")["metadata"]["page_offsets"],
        json!([0, TYPED_TEXT.len() + 2])
    );
}
