//! URLs, TLS and passwords.

use std::{net::TcpListener, process::Stdio};

use super::scratch::{ScratchDatabase, get_required_env};
use crate::harness::{RunResult, Sandbox, format_record, format_records, wait_until};

const PASSWORD: &str = "scratch-only";

fn build_url_with_userinfo(scratch: &ScratchDatabase, userinfo: &str) -> String {
    scratch.url.replace("truesync@", &format!("{userinfo}@"))
}

#[track_caller]
fn assert_secret_absent(secret: &str, run: RunResult) -> RunResult {
    assert!(!run.stdout.contains(secret) && !run.stderr.contains(secret), "{run:?}");
    run
}

/// The missing root certificate ends each run before it connects, with an error that names the address.
#[test]
fn the_address_comes_from_the_query_the_authority_or_the_environment() {
    let sandbox = Sandbox::new();
    for (url, expected_address) in [
        ("localhost/db?", "localhost:7001/db"),
        ("localhost:/db?", "localhost:7001/db"),
        ("[::1]/db?", "::1:7001/db"),
        ("localhost:7002/db?", "localhost:7002/db"),
        ("localhost/db?port=7003&", "localhost:7003/db"),
        ("localhost:7002/db?host=127.0.0.1&port=7003&", "127.0.0.1:7003/db"),
        ("%2Fmissing/db?", "/missing:7001/db"),
        (":7002/db?", "127.0.0.2:7002/db"),
        ("ann:a/b@/db?", "ann@127.0.0.2:7001/db"),
    ] {
        let mut command = sandbox.build_command("ls --db");
        command.arg(format!("postgres://{url}sslmode=verify-ca&sslrootcert=missing.crt"));
        command.env_clear().envs([("PGHOST", "127.0.0.2,127.0.0.3"), ("PGPORT", "7001")]);
        RunResult::capture(&mut command).assert_stderr_contains(&format!("postgres://{expected_address}"));
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn the_parameters_of_libpq_are_accepted_unless_they_ask_for_missing_protection() {
    let scratch = ScratchDatabase::new();
    scratch.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    for (query, expected_error) in [
        ("gssencmode=disable&keepalives_count=5&client_encoding=UTF8", None),
        ("gssencmode=prefer&sslsni=1&sslcompression=0&fallback_application_name=x", None),
        ("ssl=true&target_session_attrs=primary&ssl_min_protocol_version=TLSv1.2", None),
        ("gssencmode=require", Some("gssencmode")),
        ("ssl_min_protocol_version=TLSv1.3", Some("ssl_min_protocol_version")),
        ("sslcrl=revoked.pem", Some("sslcrl")),
    ] {
        let run =
            RunResult::capture(scratch.build_command("ls --db").arg(format!("{}?{query}", scratch.url)));
        match expected_error {
            None => run.assert_exit_code(0),
            Some(cause) => run.assert_exit_code(2).assert_stderr_contains(cause),
        };
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn only_prefer_and_allow_fall_back_to_an_unencrypted_connection() {
    let scratch = ScratchDatabase::new();
    scratch.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    let with_root = format!("prefer&sslrootcert={}", get_required_env("TRUESYNC_TEST_PGROOTCERT"));
    for (mode, exit_code) in [("prefer", 0), ("allow", 0), ("require", 2), (&with_root, 2)] {
        let url = format!("{}?sslmode={mode}", build_url_with_userinfo(&scratch, "unencrypted"));
        RunResult::capture(scratch.build_command("ls --db").arg(url)).assert_exit_code(exit_code);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn sslmode_determines_whether_the_connection_is_encrypted() {
    let scratch = ScratchDatabase::new();
    for (mode, encrypted) in [("disable", "f"), ("prefer", "t"), ("require", "t")] {
        let url = format!("{}?sslmode={mode}&application_name={mode}", scratch.url);
        let sync =
            scratch.build_command("sync - --name feed --db").arg(url).stdin(Stdio::piped()).spawn().unwrap();
        let query = format!(
            "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
             WHERE datname = current_database() AND application_name = '{mode}'"
        );
        wait_until(|| scratch.run_sql(&query) == [encrypted]);
        RunResult::wait_for(sync).assert_exit_code(0);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn sslmode_determines_how_the_certificate_is_verified() {
    let (scratch, ca_path) = (ScratchDatabase::new(), get_required_env("TRUESYNC_TEST_PGROOTCERT"));
    scratch.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    let create_ca_script = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes \
                             -subj /CN=scratch-authority -keyout other.key -out other.crt";
    scratch.sandbox.run_shell(create_ca_script).assert_exit_code(0);
    // The server certificate is valid only for `localhost`.
    for (host, mode, root_certificate, expected_error) in [
        ("localhost", "verify-full", &*ca_path, None),
        ("127.0.0.1", "verify-full", &ca_path, Some("not valid for name")),
        ("127.0.0.1", "verify-ca", &ca_path, None),
        ("127.0.0.1", "require", &ca_path, None),
        ("localhost", "verify-full", "other.crt", Some("invalid peer certificate")),
        ("localhost", "verify-ca", "other.crt", Some("invalid peer certificate")),
        ("localhost", "require", "other.crt", Some("invalid peer certificate")),
        ("localhost", "verify-full", "system", Some("invalid peer certificate")),
        ("localhost", "verify-ca", "system", Some("set sslrootcert")),
        ("localhost", "verify-ca", "missing.crt", Some("cannot read sslrootcert")),
        ("localhost", "disable", "other.crt", None),
    ] {
        let url = format!(
            "{}?sslmode={mode}&sslrootcert={root_certificate}",
            scratch.url.replace("127.0.0.1", host)
        );
        let run = RunResult::capture(scratch.build_command("ls feed --db").arg(url));
        match expected_error {
            None => run.assert_exit_code(0).assert_stdout_contains("a\n"),
            Some(cause) => run.assert_exit_code(2).assert_stderr_contains(cause),
        };
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn the_password_comes_from_the_url_or_else_from_pgpassword() {
    let scratch = ScratchDatabase::new();
    scratch.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    for (userinfo, pgpassword, exit_code) in [
        ("guarded", PASSWORD, 0),
        ("guarded:scratch%2Donly", "wrong", 0),
        ("guarded", "wrong", 2),
        ("guarded", "", 2),
    ] {
        RunResult::capture(
            scratch
                .build_command("ls --db")
                .arg(build_url_with_userinfo(&scratch, userinfo))
                .env("PGPASSWORD", pgpassword),
        )
        .assert_exit_code(exit_code);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn no_error_shows_the_password() {
    let scratch = ScratchDatabase::new();
    scratch.sandbox.write_file("feed.jsonl", format_record("a", "alpha"));
    let wrong_password_url = build_url_with_userinfo(&scratch, "guarded:hunter2");
    let closed_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (url, exit_code, cause) in [
        (wrong_password_url.clone(), 2, "password authentication failed"),
        (
            build_url_with_userinfo(&scratch, "guarded") + "?password=hunter2",
            2,
            "password authentication failed",
        ),
        (format!("postgres://guarded:hunter2@{closed_address}/db"), 1, "no connection"),
        (format!("{wrong_password_url}?sslmode=sometimes"), 2, "sslmode must be"),
        (format!("{wrong_password_url}?colour=blue"), 2, "PostgreSQL URL"),
        (build_url_with_userinfo(&scratch, "guarded:a@hunter2"), 2, "%40"),
        (build_url_with_userinfo(&scratch, "guarded:a?hunter2"), 2, "%3F"),
        ("postgres://127.0.0.1:hunter2/db".to_owned(), 2, "PostgreSQL URL"),
        (wrong_password_url.replace("postgres:", "postgress:"), 2, "postgres:// URL"),
        ("user=guarded password=hunter2".to_owned(), 2, "postgres:// URL"),
    ] {
        for command in ["sync feed.jsonl --db", "status --json --db"] {
            assert_secret_absent("hunter2", RunResult::capture(scratch.build_command(command).arg(&url)))
                .assert_exit_code(exit_code)
                .assert_stderr_contains(cause);
        }
    }
    assert_secret_absent(
        "hunter2",
        RunResult::capture(scratch.build_command("--help").env("TRUESYNC_DB", wrong_password_url)),
    )
    .assert_exit_code(0);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn the_approval_command_omits_the_password_and_works() {
    let scratch = ScratchDatabase::new();
    let userinfo_url = build_url_with_userinfo(&scratch, &format!("guarded:{PASSWORD}"));
    let query_parameter_url =
        format!("{}?password={PASSWORD}&sslmode=require", build_url_with_userinfo(&scratch, "guarded"));
    for option in [format!("--db {userinfo_url}"), format!("--db={query_parameter_url}")] {
        scratch.sync_records(format_records(0..20, "text")).assert_exit_code(0);
        scratch.sandbox.write_file("feed.jsonl", format_records(0..1, "text"));
        let held_run = assert_secret_absent(PASSWORD, scratch.run_cli(&format!("sync feed.jsonl {option}")))
            .assert_exit_code(3);
        let (_, approval_command) =
            held_run.stderr.lines().find_map(|line| line.split_once("really gone, run: ")).unwrap();
        scratch.sandbox.run_shell(&format!("PGPASSWORD={PASSWORD} {approval_command}")).assert_exit_code(0);
        assert_eq!(scratch.list_ids(), ["d0"]);
    }
}
