//! PDF, Office and HTML files. The samples in `tests/files` are from LibreOffice; `locked.*` have the password `secret`.

use serde_json::json;

use crate::harness::{RunResult, Sandbox};

pub fn read_sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/files/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn run_without_ocr(sandbox: &Sandbox, arguments: &str) -> RunResult {
    RunResult::capture(sandbox.build_command(arguments).env("PATH", sandbox.path("empty")))
}

/// Syncs `bytes` as the file `name` and returns the stored title and body.
fn extract_document(name: &str, bytes: impl AsRef<[u8]>) -> (String, String) {
    let sandbox = Sandbox::new();
    sandbox.write_file(&format!("docs/{name}"), bytes);
    sandbox.run_cli("sync docs --json").assert_exit_code(0).assert_report(json!({"added": 1}));
    (sandbox.run_sql("SELECT title FROM documents").remove(0), sandbox.list_bodies().remove(0))
}

#[test]
fn each_format_keeps_its_title_headings_and_tables_and_is_deterministic() {
    for (name, expected_title, expected_fragments) in [
        ("policy.pdf", "Refund policy", ["# Refunds", "A café may ask", "| Basic | 30 |"]),
        ("policy.docx", "Refund policy", ["# Refunds", "A café may ask", "| Basic | 30 |"]),
        ("slides.pptx", "Refund talk", ["# Refunds", "A café may ask", "Speak slowly"]),
        ("plans.xlsx", "PLANS", ["# Plans", "2026-01-31", "| Basic | 30 |"]),
    ] {
        let (title, body) = extract_document(&name.to_uppercase(), read_sample(name));
        assert_eq!(title, expected_title);
        assert!(expected_fragments.iter().all(|part| body.contains(part)), "{name}: {body}");
        assert_eq!(extract_document(name, read_sample(name)).1, body);
    }
}

#[test]
fn html_markup_is_stripped_and_its_structure_is_kept() {
    let page = "<title> Refund\n policy</title><style>p{}</style><script>go()</script><h2>Terms</h2>\
                <p>30&nbsp;days &amp; free<table><tr><th>Plan<th>Days<tr><td>Basic<td>30</table>";
    let (title, body) = extract_document("page.html", page);
    assert_eq!(title, "Refund policy");
    assert!(body.starts_with("## Terms\n\n30 days & free\n\n| Plan | Days |"), "{body}");
}

#[test]
fn punctuation_is_stored_unescaped() {
    let text = r"R&D: max_size[0] * $5 in C:\_old";
    let (_, body) = extract_document("page.html", format!(r"<p>{text} <code>a\_b</code><pre>\[c\]</pre>"));
    assert_eq!(body, format!("{text} `a\\_b`\n\n```\n\\[c\\]\n```"));
}

#[test]
fn html_is_decoded_with_its_declared_charset() {
    for head in [
        "<meta charset=windows-1251>",
        "<META HTTP-EQUIV='Content-Type' CONTENT='text/html; charset=Windows-1251'>",
        "<?xml version='1.0' encoding='windows-1251'?>",
    ] {
        assert_eq!(
            extract_document("page.htm", [head.as_bytes(), b"<p>\xe4\xe0"].concat()).1,
            "да",
            "{head}"
        );
    }
}

#[test]
fn an_invalid_file_fails_in_isolation_reports_the_cause_and_keeps_its_last_version() {
    let read_first_half = |name| read_sample(name)[..read_sample(name).len() / 2].to_vec();
    for (name, invalid_content, cause) in [
        ("policy.pdf", read_sample("locked.pdf"), "password"),
        ("policy.pdf", read_sample("scan.pdf"), "scanned"),
        ("policy.pdf", read_first_half("policy.pdf"), "corrupt"),
        ("policy.docx", read_sample("locked.docx"), "password"),
        ("policy.docx", read_first_half("policy.docx"), "corrupt"),
        ("plans.xlsx", Vec::new(), "corrupt"),
    ] {
        let (sandbox, path) = (Sandbox::new(), format!("docs/{name}"));
        sandbox.write_file(&path, read_sample(name));
        sandbox.run_cli("sync docs").assert_exit_code(0);
        let last_valid_body = sandbox.list_bodies().remove(0);
        sandbox.write_file(&path, invalid_content);
        sandbox.write_file("docs/z.md", "fine");
        run_without_ocr(&sandbox, "sync docs --json")
            .assert_exit_code(3)
            .assert_stderr_contains(cause)
            .assert_report(json!({"added": 1, "failed": 1}));
        assert_eq!(sandbox.list_bodies(), [&last_valid_body, "fine"]);
    }
}

#[test]
fn a_failed_file_is_reported_but_not_parsed_again_until_it_changes() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.pdf", read_sample("locked.pdf"));
    // A file has no token while its timestamps are recent.
    std::thread::sleep(std::time::Duration::from_secs(4));
    sandbox.run_cli("sync docs").assert_exit_code(3).assert_stderr_contains("password");
    sandbox.run_sql("UPDATE extraction_cache SET reason = 'as remembered'");
    sandbox.run_cli("sync docs").assert_exit_code(3).assert_stderr_contains("as remembered");
    sandbox.write_file("docs/a.pdf", read_sample("policy.pdf"));
    sandbox.run_cli("sync docs --json").assert_exit_code(0).assert_report(json!({"added": 1, "failed": 0}));
    assert!(sandbox.run_sql("SELECT reason FROM extraction_cache").is_empty());
}

#[test]
fn nesting_over_the_limit_fails_the_file_and_lock_files_are_skipped() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/deep.html", "<span>".repeat(3000));
    sandbox.write_file("docs/~$policy.docx", "someone");
    sandbox
        .run_cli("sync docs --json")
        .assert_exit_code(3)
        .assert_stderr_contains("nesting")
        .assert_report(json!({"failed": 1, "skipped": 1}));
}

#[cfg(target_os = "linux")]
#[test]
fn a_failure_under_the_callers_memory_limit_is_not_cached() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/policy.pdf", &read_sample("policy.pdf")[..100]);
    // Nothing is cached for a file whose timestamps are recent.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    sandbox
        .run_shell("ulimit -d 1500000; exec truesync sync docs")
        .assert_exit_code(3)
        .assert_stderr_contains("memory limit");
    let run = sandbox.run_cli("sync docs").assert_exit_code(3).assert_stderr_contains("corrupt");
    assert!(!run.stderr.contains("memory limit"), "{run:?}");
}

#[cfg(target_os = "linux")]
mod workers {
    use std::{fs, os::unix::process::CommandExt, path::PathBuf, process::Child};

    use crate::harness::{RunResult, Sandbox, get_binary_path, wait_until};

    /// Runs `setup` in a shell that then executes a sync. Returns that process, and the `/proc` directory of its
    /// worker once that is parsing.
    fn spawn_busy_sync(sandbox: &Sandbox, setup: &str) -> (Child, PathBuf) {
        // Parsing time is quadratic in the depth, and the size raises the CPU limit above the timeout of `wait_until`.
        sandbox.write_file("docs/slow.html", "<div>".repeat(2 << 20));
        let mut command = sandbox.build_program_command("sh");
        command.args(["-c", &format!("{setup}\nexec \"$0\" sync docs"), &get_binary_path()]).process_group(0);
        let sync = command.spawn().unwrap();
        let mut worker_directory = None;
        wait_until(|| {
            worker_directory = find_busy_child(sync.id());
            worker_directory.is_some()
        });
        (sync, worker_directory.unwrap())
    }

    fn find_busy_child(parent_pid: u32) -> Option<PathBuf> {
        const MIN_CPU_TICKS: u64 = 20;
        fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).find(|directory| {
            let status = fs::read_to_string(directory.join("stat")).unwrap_or_default();
            let fields: Vec<_> = status.rsplit(") ").next().unwrap().split(' ').collect();
            fields.get(1) == Some(&parent_pid.to_string().as_str())
                && fields[11].parse::<u64>().unwrap() >= MIN_CPU_TICKS
        })
    }

    #[test]
    fn a_worker_inherits_no_secret_or_descriptor_and_exits_with_its_parent() {
        let sandbox = Sandbox::new();
        let (mut sync, worker_directory) =
            spawn_busy_sync(&sandbox, "export API_TOKEN=hunter2; exec 7>inherited");
        let parent_environment = fs::read(format!("/proc/{}/environ", sync.id())).unwrap();
        let environment = fs::read_to_string(worker_directory.join("environ")).unwrap();
        let descriptors = fs::read_dir(worker_directory.join("fd")).unwrap();
        let mut open_files: Vec<_> =
            descriptors.map(|entry| fs::read_link(entry.unwrap().path()).unwrap()).collect();
        sync.kill().unwrap();
        sync.wait().unwrap();

        assert!(String::from_utf8_lossy(&parent_environment).contains("API_TOKEN=hunter2"));
        let variables: Vec<_> = environment
            .split_terminator('\0')
            .filter(|variable| !variable.starts_with("LD_LIBRARY_PATH="))
            .collect();
        assert_eq!(variables, ["TRUESYNC_EXTRACT_WORKER=1"]);
        open_files.retain(|path| path != "/dev/null");
        open_files.dedup();
        assert!(
            open_files.len() == 1 && open_files[0].to_str().unwrap().starts_with("socket:"),
            "{open_files:?}"
        );
        // The link resolves for as long as the worker runs.
        wait_until(|| !worker_directory.join("exe").exists());
    }

    #[test]
    fn a_worker_prints_nothing_on_sigint() {
        let sandbox = Sandbox::new();
        let (sync, worker_directory) = spawn_busy_sync(&sandbox, "");
        // The host is stopped so that the worker receives the signal before the host exits.
        sandbox.run_shell(&format!("kill -s STOP {0}; kill -s INT -- -{0}", sync.id())).assert_exit_code(0);
        wait_until(|| !worker_directory.join("exe").exists());
        sandbox.run_shell(&format!("kill -s CONT {}", sync.id())).assert_exit_code(0);
        let run = RunResult::wait_for(sync).assert_stderr_contains("interrupted");
        assert!(
            run.stderr.lines().all(|line| line.contains("interrupted") || line.contains("failed")),
            "{run:?}"
        );
    }

    #[test]
    fn a_worker_starts_after_the_binary_is_deleted() {
        let sandbox = Sandbox::new();
        sandbox.write_file("docs/page.html", "<h1>Refunds</h1>");
        sandbox
            .run_shell(
                "cp \"$(command -v truesync)\" copy; exec 7<copy; rm copy; exec /proc/self/fd/7 sync docs",
            )
            .assert_exit_code(0);
        assert_eq!(sandbox.list_bodies(), ["# Refunds"]);
    }
}

/// Returns the stored text of each page of the file `name`.
fn extract_pages(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.write_file(&format!("docs/{name}"), bytes);
    sandbox.run_cli("sync docs").assert_exit_code(0);
    let document = sandbox.get_document("docs", name);
    let characters: Vec<_> = document["body"].as_str().unwrap().chars().collect();
    let mut offsets: Vec<usize> =
        serde_json::from_value(document["metadata"]["page_offsets"].clone()).unwrap();
    offsets.push(characters.len());
    offsets.array_windows().map(|[start, end]| String::from_iter(&characters[*start..*end])).collect()
}

/// Builds a PDF with one line on each page. `page_texts` are PDF strings in the encoding windows-1252.
fn build_pdf(page_texts: &[&str]) -> String {
    let kids: String = (0..page_texts.len()).map(|index| format!("{} 0 R ", 4 + 2 * index)).collect();
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{kids}]/Count {}>>", page_texts.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>".to_owned(),
    ];
    for text in page_texts {
        let stream = format!("BT /F1 12 Tf 72 400 Td ({text}) Tj ET");
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F1 3 0 R>>>>/Contents {} 0 R>>",
            objects.len() + 2
        ));
        objects.push(format!("<</Length {}>>\nstream\n{stream}\nendstream", stream.len()));
    }
    let size = objects.len() + 1;
    let (mut pdf, mut table) = ("%PDF-1.4\n".to_owned(), format!("xref\n0 {size}\n0000000000 65535 f \n"));
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", pdf.len());
        pdf += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{pdf}{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", pdf.len())
}

#[test]
fn page_offsets_count_characters_and_include_empty_pages() {
    let pages = extract_pages("a.pdf", build_pdf(&["", r"Un caf\351 cr\350me.", "", "The last text.", ""]));
    assert_eq!(pages, ["", "Un café crème.\n\n", "", "The last text.", ""]);
}

/// The sample is `slides.pptx` with an empty slide and a retitled copy of its first.
#[test]
fn each_slide_is_a_page() {
    let pages = extract_pages("slides.pptx", read_sample("three_slides.pptx"));
    let first_lines: Vec<_> = pages.iter().map(|page| page.lines().next().unwrap()).collect();
    assert_eq!(first_lines, ["## Refunds", "## Slide 2", "## Shipping"]);
    assert!(pages[0].contains("A café may ask") && pages[0].contains("Speak slowly"), "{pages:?}");
}
