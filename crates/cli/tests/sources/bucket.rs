use std::io::Write;

use serde_json::json;
use truesync_testkit::{
    harness::RunResult,
    mock_provider::MockProvider,
    mock_server::{Request, Response},
    suite::{HttpProvider, SECRET, SourceFixture},
};

use crate::bucket_mock::{Bucket, Object, S3, build_reply};

truesync_testkit::source_suite!(S3: provenance, files, http, lookup_by_id);

mod google {
    truesync_testkit::source_suite!(super::Bucket<'g'>: provenance, files, http, lookup_by_id);
}

mod azure {
    truesync_testkit::source_suite!(super::Bucket<'a'>: provenance, files, http, lookup_by_id);
}

#[test]
fn an_unchanged_bucket_needs_only_list_requests_regardless_of_content() {
    let fixture = SourceFixture::<S3>::new_synced();
    for (name, body) in [("binary", "\0"), ("photo.jpg", "x"), ("nul.txt", "\0\0\0\0")] {
        fixture.set_document(name, Some(body));
    }
    fixture.run_sync("").assert_exit_code(3);
    fixture.provider.0.take_requests();
    fixture
        .run_sync("")
        .assert_exit_code(3)
        .assert_report(json!({"unchanged": 5, "skipped": 2, "failed": 1}));
    assert_eq!(
        fixture
            .provider
            .0
            .take_requests()
            .iter()
            .map(|request| request.get_query_parameter("list-type"))
            .collect::<Vec<_>>(),
        ["2"; 4]
    );
}

#[test]
fn a_malformed_last_page_fails_the_listing_and_deletes_nothing() {
    let fixture = SourceFixture::<S3>::new_synced();
    let repeated_token_page =
        "<ListBucketResult><NextContinuationToken>2</NextContinuationToken></ListBucketResult>";
    for page_body in [
        "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
        "<html></html>",
        repeated_token_page,
    ] {
        fixture.provider.0.override_response(true, "continuation-token", 200, page_body);
        fixture.run_sync("").assert_exit_code(1).assert_report(json!({"deleted": 0}));
    }
}

#[test]
fn an_object_missing_from_a_listing_is_fetched_before_it_is_deleted() {
    let fixture = SourceFixture::<S3>::new_synced();
    fixture.provider.0.override_response(
        true,
        "continuation-token",
        200,
        "<ListBucketResult></ListBucketResult>",
    );
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"unchanged": 5, "deleted": 0}));
}

#[test]
fn an_invalid_key_fails_in_isolation_and_a_directory_marker_is_ignored() {
    let fixture = SourceFixture::<S3>::new_synced();
    fixture.set_document("x//y.md", Some("odd"));
    fixture.set_document("a.md/", Some(""));
    fixture
        .run_sync("")
        .assert_exit_code(3)
        .assert_report(json!({"unchanged": 5, "failed": 1, "complete": true}))
        .assert_stderr_contains("x//y.md");
}

#[test]
fn an_access_denied_object_is_restricted_and_an_archived_one_is_kept() {
    let fixture = SourceFixture::<S3>::new_synced();
    fixture.set_document("a.md", Some("edited"));
    fixture.provider.0.override_response(true, "a.md", 403, "<Error><Code>InvalidObjectState</Code></Error>");
    fixture.run_sync("").assert_exit_code(3).assert_stderr_contains("archived");
    assert_eq!(fixture.sandbox.get_document("it", "a.md")["acl"]["visibility"], "connector_scope");
    fixture.provider.0.override_response(true, "a.md", 403, "<Error><Code>AccessDenied</Code></Error>");
    fixture.run_sync("").assert_exit_code(3);
    assert_eq!(fixture.get_principals("a.md"), [""; 0]);
}

#[test]
fn the_metadata_service_is_queried_only_with_instance_credentials() {
    let fixture = SourceFixture::<S3>::new();
    let url = &fixture.provider.0.url;
    let sync_with_config = |extra_config: &str| {
        fixture.sandbox.write_file(
            "truesync.toml",
            format!("[sources.it]\nfrom = 's3://bucket'\nbase_url = '{url}'\n{extra_config}"),
        );
        RunResult::capture(fixture.build_command("sync").env("AWS_METADATA_ENDPOINT", url))
            .assert_exit_code(1)
    };
    fixture.provider.0.override_response(true, "", 400, "");
    sync_with_config("").assert_stderr_contains("there are no credentials");
    assert_eq!(fixture.provider.0.take_requests().len(), 0);
    sync_with_config("instance_credentials = true");
    assert_eq!(fixture.provider.0.take_requests()[0].path, "/latest/api/token");
}

#[test]
fn an_object_has_its_url_and_modification_time() {
    let fixture = SourceFixture::<S3>::new();
    fixture.set_document("a b.md", Some("text"));
    fixture.run_sync("").assert_exit_code(0);
    let actual = fixture.sandbox.run_sql("SELECT source_url || ' ' || updated_at FROM documents");
    assert_eq!(actual, ["s3://bucket/docs/a%20b.md 2026-01-01T00:00:00Z"]);
}

/// `interop/test_s3_model.py` validates the file against the service model of S3.
#[test]
fn the_requests_and_responses_of_the_s3_mock_are_the_validated_ones() {
    let fixture = SourceFixture::<S3>::new_synced();
    fixture.set_document("a.md", Some("edited"));
    fixture.set_document("b.md", None);
    fixture.write_config("concurrency = 1");
    fixture.run_sync("").assert_exit_code(0);
    let (requests, objects) = (fixture.provider.0.take_requests(), fixture.provider.0.lock_state());
    let mut lines = Vec::new();
    for request in requests {
        let reply = build_reply('s', &objects, &request);
        let header_names: Vec<_> = request.headers.keys().collect();
        let exchange = json!({
            "request": {"method": request.method, "path": request.path, "query": request.query, "headers": header_names},
            "response": {"status": reply.status, "headers": reply.headers, "body": String::from_utf8(reply.body).unwrap()},
        });
        lines.push(format!("{exchange}\n"));
    }
    lines.sort();
    let actual = lines.concat();
    let expected = std::fs::read_to_string("tests/sources/s3_exchanges.jsonl").unwrap();
    assert!(actual == expected, "replace s3_exchanges.jsonl with:\n{actual}");
}

#[test]
fn every_key_is_synced_or_listed_as_a_failure() {
    fn check_provider<const KIND: char>() {
        let fixture = SourceFixture::<Bucket<KIND>>::new();
        let names = ["a &amp; <b.md", "end.md ", "tab\t.md", "x\u{1}.md", "y\u{85}.md", "z\u{ffff}.md"];
        for name in names {
            fixture.set_document(name, Some("text"));
        }
        fixture.run_sync("").assert_exit_code(3).assert_report(json!({"complete": true}));
        let mut actual =
            fixture.sandbox.run_sql("SELECT external_id FROM documents UNION SELECT subject FROM failures");
        actual.sort();
        assert_eq!(actual, names, "{KIND}");
    }
    check_provider::<'s'>();
    check_provider::<'a'>();
}

fn compress_with_gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn put_object<const KIND: char>(
    fixture: &SourceFixture<Bucket<KIND>>,
    name: &str,
    content: Vec<u8>,
    headers: &[(&'static str, &'static str)],
) {
    fixture
        .provider
        .0
        .lock_state()
        .insert(format!("docs/{name}"), Object { content, headers: headers.to_vec() });
}

#[test]
fn an_object_with_gzip_or_headers_that_are_not_ascii_is_read_once() {
    fn check_provider<const KIND: char>() {
        let fixture = SourceFixture::<Bucket<KIND>>::new();
        let headers = ["Content-Disposition", "Content-Type", "x-amz-meta-a", "x-goog-meta-a", "x-ms-meta-a"];
        put_object(&fixture, "a.md", b"text".into(), &headers.map(|name| (name, "Prüfung")));
        put_object(&fixture, "b.md", compress_with_gzip(b"text"), &[("Content-Encoding", "gzip")]);
        put_object(
            &fixture,
            "c.md",
            compress_with_gzip(b"text"),
            &[("Content-Encoding", "X-Gzip, aws-chunked")],
        );
        put_object(&fixture, "d.md", b"text".into(), &[("Content-Encoding", "utf-8, gzip")]);
        fixture.run_sync("").assert_exit_code(0);
        assert_eq!(fixture.sandbox.list_bodies(), ["text"; 4]);
        fixture.provider.drain_downloads();
        fixture.run_sync("").assert_report(json!({"unchanged": 4}));
        assert_eq!(fixture.provider.drain_downloads(), 0, "{KIND}");
    }
    check_provider::<'s'>();
    check_provider::<'g'>();
    check_provider::<'a'>();
}

#[test]
fn an_object_that_cannot_be_decoded_fails_alone() {
    let fixture = SourceFixture::<S3>::new_synced();
    put_object(&fixture, "a.md", b"\x0b\x01".into(), &[("Content-Encoding", "br")]);
    put_object(&fixture, "b.md", compress_with_gzip(b"text")[..12].into(), &[("Content-Encoding", "gzip")]);
    put_object(
        &fixture,
        "c.md",
        compress_with_gzip(&[b'a'; 1 << 20]).repeat(65),
        &[("Content-Encoding", "gzip")],
    );
    fixture
        .run_sync("")
        .assert_report(json!({"failed": 3, "unchanged": 2}))
        .assert_stderr_contains("is br, which is not supported")
        .assert_stderr_contains("does not match its Content-Encoding")
        .assert_stderr_contains("when it is decompressed");
}

/// Syncs an empty bucket with `config` and the `variables` that are named in `NAME=VALUE` form, in which `OTHER` is the
/// URL of a second server. Returns the first request.
fn capture_request<const KIND: char>(config: &str, variables: &str) -> Request {
    let fixture = SourceFixture::<Bucket<KIND>>::new();
    let other_server = MockProvider::new((), |_, _| Response::new(400, ""));
    fixture.sandbox.write_file(
        "truesync.toml",
        format!("[sources.it]\nbase_url = '{}'\n{config}", fixture.provider.0.url),
    );
    let variables = variables.replace("OTHER", &other_server.url);
    let variables = variables.split_whitespace().filter_map(|variable| variable.split_once('='));
    RunResult::capture(fixture.build_command("sync").envs(variables)).assert_exit_code(0);
    assert_eq!(other_server.take_requests().len(), 0);
    fixture.provider.0.take_requests().remove(0)
}

#[test]
fn the_keys_and_base_url_of_an_s3_source_override_inherited_variables() {
    let variables = "AWS_ACCESS_KEY_ID=inherited AWS_SECRET_ACCESS_KEY=key AWS_SESSION_TOKEN=session AWS_REGION=eu-west-1";
    let request = capture_request::<'s'>(
        "from = 's3://bucket/docs'",
        &format!("{variables} AWS_ENDPOINT_URL_S3=OTHER"),
    );
    assert_eq!(request.get_header("x-amz-security-token"), "session");
    // The secret key and the region are still inherited.
    let request = capture_request::<'s'>(
        "from = 's3://bucket/docs'\noptions_env = { access_key_id = 'SECRET' }",
        variables,
    );
    let authorization = request.get_header("authorization");
    assert!(authorization.contains(SECRET) && authorization.contains("eu-west-1"), "{authorization}");
    assert_eq!(request.get_header("x-amz-security-token"), "");
}

#[test]
fn a_sas_overrides_an_inherited_identity() {
    let variables = "AZURE_STORAGE_ACCOUNT_NAME=a AZURE_CLIENT_ID=c AZURE_CLIENT_SECRET=s AZURE_TENANT_ID=t AZURE_AUTHORITY_HOST=OTHER";
    for (options, extra_variables) in [
        ("", "AZURE_STORAGE_SAS_KEY=sig=1"),
        ("sas_key = 'SAS'", "SAS=sig=1"),
        (
            "sas_key = 'SAS'",
            "SAS=sig=1 AZURE_STORAGE_ACCOUNT_KEY=a2V5 AZURE_STORAGE_USE_EMULATOR=true AZURITE_BLOB_STORAGE_URL=OTHER",
        ),
    ] {
        let config = format!("from = 'az://bucket/docs'\noptions_env = {{ {options} }}");
        let request = capture_request::<'a'>(&config, &format!("{variables} {extra_variables}"));
        assert_eq!((request.get_query_parameter("sig"), request.get_header("authorization")), ("1", ""));
    }
}

#[test]
fn the_service_account_of_a_google_source_overrides_an_inherited_token() {
    let key = r#"{"private_key":"","private_key_id":"","client_email":"","disable_oauth":true}"#;
    let config = "from = 'gs://bucket/docs'\noptions_env = { service_account_key = 'KEY' }";
    let request = capture_request::<'g'>(config, &format!("KEY={key} GOOGLE_BEARER_TOKEN=inherited"));
    assert!(!request.get_header("authorization").contains("inherited"));
}

#[test]
fn an_option_of_the_http_client_is_logged_as_having_no_effect() {
    let fixture = SourceFixture::<S3>::new();
    RunResult::capture(fixture.build_command("sync -v").env("AWS_TIMEOUT", "1s"))
        .assert_stderr_contains("timeout has no effect");
}
