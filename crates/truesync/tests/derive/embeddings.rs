use serde_json::json;
use truesync::{SyncOptions, derive::Estimate};

use crate::{fixture::*, mock_server::Response};

const VECTORS_QUERY: &str = "SELECT text, embedding FROM chunks ORDER BY external_id, position";

#[test]
fn duplicate_or_renamed_text_is_embedded_once() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[("a", "first part\n\nshared part"), ("b", "shared part")]);
    assert_eq!(fixture.embed_pending_texts(), ["first part", "shared part"]);
    fixture.load_documents(&[("renamed", "first part\n\nshared part"), ("b", "shared part\n\nnew part")]);
    assert_eq!(fixture.embed_pending_texts(), ["new part"]);
    let request_count = fixture.server.lock().request_count;
    assert_eq!(
        (fixture.embed_pending_texts().len(), fixture.server.lock().request_count),
        (0, request_count)
    );
}

#[test]
fn chunks_are_deleted_on_sync_and_vectors_on_next_run() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[("a", "x"), ("b", "y"), ("c", "y")]);
    fixture.embed_pending_texts();
    fixture.load_documents(&[("a", "edited"), ("c", "y")]);
    assert_eq!(fixture.run_sql("SELECT text FROM chunk_texts"), ["y"]);
    fixture.embed_pending_texts();
    assert_eq!(fixture.run_sql("SELECT count(*) FROM vectors"), ["2"]);
    fixture.open_mirror().remove("wiki", &SyncOptions::default()).unwrap();
    assert_eq!(fixture.run_sql("SELECT count(*) FROM vectors"), ["0"]);
}

#[test]
fn offsets_count_characters_even_in_a_long_body_with_overlap() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[
        ("a", &"# Ü\r\n\r\n日本語 wörds, and more. ".repeat(4000)),
        ("b", &"é".repeat(70_001)),
    ]);
    assert_eq!(
        fixture.run_pipeline(&fixture.open_pipeline("chunks = { size = 500, overlap = 100 }")).chunked,
        2
    );
    let invalid_chunks_query = "SELECT position FROM chunks JOIN documents USING (external_id)
                 WHERE length(text) > 500 OR text != substr(body, start_offset + 1, end_offset - start_offset)";
    assert_eq!(fixture.run_sql(invalid_chunks_query), [""; 0]);
    assert_eq!(fixture.run_sql("SELECT max(end_offset) FROM chunks WHERE external_id = 'b'"), ["70001"]);
}

#[test]
fn rejected_chunk_is_isolated_and_retried() {
    let fixture = DeriveFixture::new();
    fixture.set_fault_handler(|_, texts| {
        texts.contains(&"b".into()).then(|| Response::new(400, r#"{"error":{"message":"too long"}}"#))
    });
    fixture.load_documents(&[("1", "a"), ("2", "b"), ("3", "c")]);
    // After a rejection, the model's dimension count comes from the probe text.
    assert_eq!(fixture.embed_pending_texts(), ["a", "c", "test"]);
    assert_eq!(fixture.run_sql(VECTORS_QUERY), ["a|[97]", "b|null", "c|[99]"]);
    fixture.load_documents(&[("1", "a"), ("2", "b"), ("3", "c")]);
    assert_eq!(fixture.list_failure_subjects(), ["embeddings: 2"]);
    fixture.set_fault_handler(|_, _| None);
    assert_eq!(
        (fixture.embed_pending_texts(), fixture.list_failure_subjects().len()),
        (vec!["b".to_owned()], 0)
    );
}

#[test]
fn server_rejecting_all_input_causes_one_failure_and_bounded_requests() {
    for status in [400, 401] {
        let fixture = DeriveFixture::new();
        fixture.set_fault_handler(move |_, _| Some(Response::new(status, "")));
        let names: Vec<_> = (0..500).map(|number| number.to_string()).collect();
        fixture.load_documents(&names.iter().map(|name| (&**name, &**name)).collect::<Vec<_>>());
        fixture.embed_pending_texts();
        assert_eq!(fixture.list_failure_subjects(), ["embeddings"]);
        assert!(fixture.server.lock().request_count < 60);
        fixture.set_fault_handler(|_, _| None);
        assert_eq!((fixture.embed_pending_texts().len(), fixture.list_failure_subjects().len()), (500, 0));
    }
}

#[test]
fn rate_limited_request_is_retried() {
    let (fixture, mut rate_limited_attempts) = (DeriveFixture::new(), 0..3);
    fixture.set_fault_handler(move |_, _| {
        rate_limited_attempts.next().map(|_| Response::new(429, "").with_header("Retry-After", "0"))
    });
    fixture.load_documents(&[("1", "a")]);
    assert_eq!(fixture.embed_pending_texts(), ["a"]);
}

#[test]
fn response_with_wrong_vector_count_or_dimensions_is_not_stored() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[("1", "a")]);
    fixture.embed_pending_texts();
    fixture.load_documents(&[("1", "a"), ("2", "b")]);
    for data in
        [json!([]), json!([{"index": 1, "embedding": [1]}]), json!([{"index": 0, "embedding": [1, 2]}])]
    {
        fixture.set_fault_handler(move |_, _| Some(Response::json(json!({"data": data}))));
        assert_eq!(fixture.run_pipeline(&fixture.build_embedding_pipeline("m", 12)).failed, 1);
        assert_eq!(fixture.run_sql(VECTORS_QUERY), ["a|[97]", "b|null"]);
    }
}

fn assert_new_model_activates_only_when_complete(fixture: &DeriveFixture) {
    fixture.set_fault_handler(|_, texts| texts.contains(&"b".into()).then(|| Response::new(400, "")));
    assert_eq!(fixture.run_pipeline(&fixture.build_embedding_pipeline("m2", 12)).embedded, 1);
    assert_eq!(fixture.run_sql(VECTORS_QUERY), ["a|[97]", "b|[98]"]);
    fixture.set_fault_handler(|_, _| None);
    assert_eq!(fixture.run_pipeline(&fixture.build_embedding_pipeline("m2", 12)).embedded, 1);
    assert_eq!(fixture.run_sql(VECTORS_QUERY), ["a|[97,97]", "b|[98,98]"]);
    assert_eq!(fixture.run_sql("SELECT DISTINCT model FROM chunks"), ["m2"]);
}

#[test]
fn old_model_stays_active_until_new_model_is_complete() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[("1", "a"), ("2", "b")]);
    fixture.embed_pending_texts();
    assert_new_model_activates_only_when_complete(&fixture);
}

#[test]
#[ignore = "needs PostgreSQL with pgvector: run under scripts/with-postgres"]
fn new_model_inherits_index_and_grants() {
    let fixture = DeriveFixture::on_postgres();
    fixture.load_documents(&[("1", "a"), ("2", "b")]);
    fixture.embed_pending_texts();
    fixture.run_sql("CREATE INDEX ON vectors USING hnsw (embedding public.vector_cosine_ops); GRANT SELECT ON chunks TO PUBLIC");
    assert_new_model_activates_only_when_complete(&fixture);
    assert_eq!(fixture.run_sql("SELECT tablename FROM pg_indexes WHERE indexdef LIKE '%hnsw%'"), ["vectors"]);
    assert_eq!(fixture.run_sql("SELECT has_table_privilege('public', 'chunks', 'SELECT')"), ["t"]);
}

#[test]
fn estimate_matches_next_run() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[("1", "known")]);
    fixture.embed_pending_texts();
    fixture.load_documents(&[("1", "known"), ("2", "a new part\n\nknown"), ("3", "a new part")]);
    for (model, expected) in [("m", (1, 10)), ("m2", (2, 15))] {
        let estimate = fixture
            .open_mirror()
            .estimate_derived_work(&fixture.build_embedding_pipeline(model, 12), Estimate::default())
            .unwrap();
        let report = fixture.run_pipeline(&fixture.build_embedding_pipeline(model, 12));
        assert_eq!(
            [(estimate.chunks, estimate.characters), (report.embedded, report.characters)],
            [expected; 2]
        );
    }
}

#[test]
fn invalid_vector_fails_only_its_document() {
    for invalid_vector in ["[NaN]", "[null]", "null", "[]", "[1e999]", "[1, 2]"] {
        let fixture = DeriveFixture::new();
        fixture.set_fault_handler(move |_, texts| {
            let format_entry = |(index, text): (usize, &String)| {
                format!(
                    r#"{{"index":{index},"embedding":{}}}"#,
                    if text == "a" { invalid_vector } else { "[1]" }
                )
            };
            let entries: Vec<_> = texts.iter().enumerate().map(format_entry).collect();
            Some(Response::new(200, format!(r#"{{"data":[{}]}}"#, entries.join(","))))
        });
        fixture.load_documents(&[("1", "a"), ("2", "b"), ("3", "c")]);
        fixture.embed_pending_texts();
        assert_eq!(fixture.run_sql(VECTORS_QUERY), ["a|null", "b|[1]", "c|[1]"], "{invalid_vector}");
        assert_eq!(fixture.list_failure_subjects(), ["embeddings: 1"]);
    }
}
