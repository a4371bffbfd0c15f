//! Titles, URLs, times and metadata.

use serde_json::json;

use super::{capabilities::Provider, fixture::SourceFixture};

const VERSIONS_QUERY: &str =
    "SELECT json_array(external_id, generation, updated_at) FROM documents ORDER BY 1";
const NON_URL_QUERY: &str =
    "SELECT json_array(external_id, title, updated_at, acl, metadata) FROM documents ORDER BY 1";

pub fn the_same_body_keeps_its_time_and_generation<P: Provider>() {
    let fixture = SourceFixture::<P>::new_synced();
    assert_eq!(fixture.sandbox.run_sql("SELECT count(updated_at) || '' FROM documents"), ["5"]);
    let expected = fixture.sandbox.run_sql(VERSIONS_QUERY);
    fixture.set_document("a.md", Some("reverted before the next sync"));
    fixture.set_document("a.md", Some("a.md"));
    for options in ["--dry-run --checksum", "", "--mode full --checksum"] {
        fixture.run_sync(options).assert_exit_code(0).assert_report(json!({"added": 0, "updated": 0}));
    }
    assert_eq!(fixture.sandbox.run_sql(VERSIONS_QUERY), expected);
}

pub fn a_changed_url_template_updates_only_the_urls<P: Provider>() {
    let fixture = SourceFixture::<P>::new_synced();
    let (original, expected) = (fixture.dump_documents(), fixture.sandbox.run_sql(NON_URL_QUERY));
    for host in ["one.example.com", "two.example.com"] {
        fixture.write_config(&format!("source_url = 'https://{host}/?id={{id}}'"));
        fixture
            .run_sync("")
            .assert_exit_code(0)
            .assert_report(json!({"updated": 5, "deleted": 0, "held": 0}));
        let id = P::to_external_id("a.md");
        let expected_url = format!("https://{host}/?id={}", id.replace('/', "%2F").replace(':', "%3A"));
        assert_eq!(fixture.sandbox.get_document("it", &id)["source_url"], expected_url);
        assert_eq!(fixture.sandbox.run_sql(NON_URL_QUERY), expected);
    }
    fixture.write_config("");
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"updated": 5}));
    assert_eq!(fixture.dump_documents(), original);
}

pub fn an_unknown_placeholder_is_named_in_the_error<P: Provider>() {
    let fixture = SourceFixture::<P>::new();
    fixture.set_document("a.md", Some("text"));
    fixture.write_config("source_url = 'https://example.com/{name}'");
    fixture.run_sync("").assert_exit_code(2).assert_stderr_contains("unknown placeholder {name}");
}

pub fn a_file_has_a_title_a_url_and_metadata<P: Provider>() {
    let fixture = SourceFixture::<P>::new();
    let body = "---\ntitle: Travel policy\nowner: finance\npath: other.md\n---\n# Booking\n";
    fixture.set_document("travel.md", Some(body));
    fixture.set_document("notes.txt", Some("# Not a heading"));
    fixture.run_sync("").assert_exit_code(0);
    for (name, expected_title, mut expected_metadata) in [
        (
            "travel.md",
            "Travel policy",
            json!({"media_type": "text/markdown", "title": "Travel policy", "owner": "finance"}),
        ),
        ("notes.txt", "notes", json!({"media_type": "text/plain"})),
    ] {
        let id = P::to_external_id(name);
        let document = fixture.sandbox.get_document("it", &id);
        // The path is the id, without any prefix that the source adds.
        let path = document["metadata"]["path"].as_str().unwrap();
        assert!(id.ends_with(path) && path.ends_with(name), "{path}");
        expected_metadata["path"] = path.into();
        assert_eq!((&document["title"], &document["metadata"]), (&expected_title.into(), &expected_metadata));
        let url = document["source_url"].as_str().unwrap();
        assert!(url.contains("://") && url.ends_with(path), "{url}");
    }
    assert!(fixture.sandbox.list_bodies().contains(&body.to_owned()));
}
