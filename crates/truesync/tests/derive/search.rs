//! Ranking, filters and citations.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;
use truesync::{
    Caller, DocumentAcl, ErrorKind, KnowledgeDocument, Metadata, Principal,
    derive::Pipeline,
    search::{MAX_LIMIT, MAX_QUERY_BYTES, SearchMode, SearchQuery, parse_since},
};

use crate::{fixture::build_document, search_fixture::*};

test_on_both_stores!(
    rare_terms_outweigh_common_ones,
    words_are_found_in_any_script,
    a_query_is_never_syntax,
    a_hit_has_its_citation,
    filters_select_by_source_date_and_metadata,
    a_caller_who_reads_little_gets_the_best_readable_passages,
    repeated_searches_return_the_same_ranking,
    a_shared_text_is_returned_only_for_readable_documents,
    a_forbidden_document_looks_like_a_missing_one,
    the_default_mode_falls_back_to_keywords,
    invalid_queries_are_rejected,
);

fn build_group_caller(name: &str) -> Caller {
    Caller::Named(vec![Principal::new("group", name)])
}

fn build_group_acl(name: &str) -> DocumentAcl {
    DocumentAcl::restricted([Principal::new("group", name)])
}

fn rare_terms_outweigh_common_ones(fixture: &SearchFixture) {
    fixture.sync_bodies(&[
        ("a", "policy policy policy"),
        ("b", "refund terms"),
        ("c", "policy terms"),
        ("d", "policy"),
        ("e", "other"),
    ]);
    assert_eq!(fixture.find_ids("the refunds policy"), ["b", "a", "d", "c"]);
}

fn words_are_found_in_any_script(fixture: &SearchFixture) {
    let documents = [
        ("french", "Le RÉSUMÉ est prêt", "resume"),
        ("german", "Die Straße", "STRASSE"),
        ("greek", "Πολιτική επιστροφών", "ΠΟΛΙΤΙΚΗ"),
        ("russian", "Возврат товара", "возврат"),
        ("chinese", "退款期限为三十天", "退款"),
        ("japanese", "東京の出張規程について", "出張"),
        ("hindi", "धनवापसी नीति", "नीति"),
    ];
    fixture.sync_bodies(&documents.map(|(id, body, _)| (id, body)));
    for (id, _, query) in documents {
        assert_eq!(fixture.find_ids(query), [id], "{query}");
    }
}

fn a_query_is_never_syntax(fixture: &SearchFixture) {
    fixture.sync_bodies(&[("a", "refund"), ("b", "window")]);
    for query in [
        "\"refund",
        "refund NOT",
        "NEAR(refund",
        "refund:*",
        "'; refund --",
        "!refund",
        "refund\\",
        "refund\0",
    ] {
        assert_eq!(fixture.find_ids(query), ["a"], "{query}");
    }
    for query in ["", " ", "?", "*", "'"] {
        assert_eq!(fixture.find_ids(query), [""; 0], "{query}");
    }
}

fn a_hit_has_its_citation(fixture: &SearchFixture) {
    let first_page = "# Booking\n\n## Trains\n\nBook trains early.\n\n";
    let document = KnowledgeDocument::builder("wiki", "travel.pdf")
        .title("Travel policy")
        .body(format!("{first_page}Second class is reimbursed."))
        .source_url("https://example.com/travel.pdf")
        .updated_at_text("2026-01-31T09:30:00Z")
        .unwrap()
        .metadata(Metadata::from_serialize(&json!({"page_offsets": [0, first_page.len()]})).unwrap());
    fixture.sync("wiki", vec![document.build().unwrap()]);
    let results =
        fixture.try_search(&SearchQuery::new("reimbursed", Caller::Operator), &Pipeline::default()).unwrap();
    let expected = json!([{
        "source_id": "wiki", "external_id": "travel.pdf", "position": 1, "title": "Travel policy",
        "headings": ["Booking", "Trains"], "page": 2, "source_url": "https://example.com/travel.pdf",
        "updated_at": "2026-01-31T09:30:00Z", "text": "Second class is reimbursed.", "score": results.hits[0].score,
    }]);
    assert_eq!(json!(results.hits), expected);
    let query = "SELECT title, page, source_url FROM chunks WHERE position = 1 AND headings ->> 1 = 'Trains'";
    assert_eq!(fixture.base.run_sql(query), ["Travel policy|2|https://example.com/travel.pdf"]);
}

fn filters_select_by_source_date_and_metadata(fixture: &SearchFixture) {
    let build = |source, id, date, metadata| {
        let builder = KnowledgeDocument::builder(source, id).body("refund").updated_at_text(date).unwrap();
        builder.metadata(Metadata::from_serialize(&metadata).unwrap()).build().unwrap()
    };
    fixture.sync(
        "one",
        vec![
            build(
                "one",
                "a",
                "2025-12-31T23:59:59Z",
                json!({"team": "sales", "year": 2025, "tags": ["x", "y"]}),
            ),
            build(
                "one",
                "b",
                "2026-01-01T00:00:00Z",
                json!({"team": "support", "draft": true, "tags": ["y"]}),
            ),
        ],
    );
    fixture.sync("two", vec![build("two", "c", "", json!({"team": "sales"}))]);
    let pipeline = fixture.build_pipeline(100, &WordEmbedder::new(8));
    assert_eq!(fixture.base.run_pipeline(&pipeline).failed, 0);
    for mode in MODES {
        let find_ids = |sources: &[&str], since: Option<&str>, metadata: &[(&str, &str)]| {
            let mut query = build_query("refund", Caller::Operator, mode);
            query.sources = sources.iter().map(ToString::to_string).collect();
            query.since = since.map(|text| parse_since(text).unwrap());
            query.metadata =
                metadata.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
            fixture.list_ids(&query, &pipeline).concat()
        };
        assert_eq!(find_ids(&[], None, &[]), "abc");
        assert_eq!(find_ids(&["two"], None, &[]), "c");
        assert_eq!(find_ids(&[], Some("2026-01-01"), &[]), "b");
        assert_eq!(find_ids(&[], Some("2026-01-01T00:00:00+01:00"), &[]), "ab");
        assert_eq!(find_ids(&["one"], None, &[("team", "sales")]), "a");
        assert_eq!(find_ids(&[], None, &[("tags", "y"), ("draft", "true")]), "b");
        assert_eq!(find_ids(&[], None, &[("year", "2025")]), "a");
        assert_eq!(find_ids(&[], None, &[("missing", "")]), "");
    }
}

/// The expected results are the unfiltered ranking without the forbidden documents. Repeats use the caches.
fn a_caller_who_reads_little_gets_the_best_readable_passages(fixture: &SearchFixture) {
    const DOCUMENT_COUNT: usize = 4000;
    let mut rng = fastrand::Rng::with_seed(7);
    let is_readable = |id: &String| id.ends_with("007");
    let mut documents = Vec::new();
    for id in (0..DOCUMENT_COUNT).map(|number| format!("{number:04}")) {
        let words: Vec<_> = (0..rng.usize(5..30)).map(|_| format!("w{}", rng.u8(..50))).collect();
        let (group, salary_count) = if is_readable(&id) { ("few", 1) } else { ("many", rng.usize(2..9)) };
        let body = "salary ".repeat(salary_count) + &words.join(" ");
        documents.push(build_document("wiki", &id, &body, build_group_acl(group)));
    }
    fixture.sync("wiki", documents);
    let pipeline = fixture.build_pipeline(500, &WordEmbedder::new(32));
    assert_eq!(fixture.base.run_pipeline(&pipeline).failed, 0);
    for mode in MODES {
        let mut query = build_query("salary w1", Caller::Unrestricted, mode);
        query.limit = DOCUMENT_COUNT;
        let mut expected = fixture.list_ids(&query, &pipeline);
        assert_eq!(expected.len(), DOCUMENT_COUNT);
        expected.retain(is_readable);
        (query.caller, query.limit) = (build_group_caller("few"), 3);
        for _ in 0..4 {
            let actual = fixture.list_ids(&query, &pipeline);
            assert!(actual.len() == 3 && actual.iter().all(is_readable), "{mode}: {actual:?}");
            // Fusion uses the ranks among the readable passages, which differ from the unfiltered ones.
            assert!(
                mode == SearchMode::Hybrid || actual == expected[..3],
                "{mode}: {actual:?}, {expected:?}"
            );
        }
    }
}

/// `Mirror::search` keeps no cache, and the pool builds its index in memory after a few searches.
fn repeated_searches_return_the_same_ranking(fixture: &SearchFixture) {
    let mut rng = fastrand::Rng::with_seed(11);
    let mut build = |number: usize| {
        let words: Vec<_> = (0..rng.usize(20..60)).map(|_| format!("w{}", rng.u8(..20))).collect();
        let builder = KnowledgeDocument::builder("wiki", number.to_string()).body(words.join(" "));
        let metadata = Metadata::from_serialize(&json!({"is_even": number.is_multiple_of(2)})).unwrap();
        builder.acl(build_group_acl(&(number % 3).to_string())).metadata(metadata).build().unwrap()
    };
    fixture.sync("wiki", (0..90).map(&mut build).collect());
    let pipeline = fixture.build_pipeline(500, &WordEmbedder::new(32));
    assert_eq!(fixture.base.run_pipeline(&pipeline).failed, 0);
    for (mode, metadata) in MODES
        .into_iter()
        .flat_map(|mode| [(mode, vec![]), (mode, vec![("is_even".to_owned(), "true".to_owned())])])
    {
        let mut query = build_query("w1 w2 w2 w3", build_group_caller("1"), mode);
        query.metadata = metadata;
        let expected =
            fixture.base.open_mirror().search(&query, &pipeline, &Default::default()).unwrap().hits;
        assert_eq!(expected.len(), 10);
        for _ in 0..5 {
            let actual = fixture.try_search(&query, &pipeline).unwrap().hits;
            assert_eq!(actual.len(), expected.len());
            for (actual, expected) in actual.iter().zip(&expected) {
                assert!(
                    actual.text == expected.text && (actual.score - expected.score).abs() < 1e-4,
                    "{mode}: {actual:?}, {expected:?}"
                );
            }
        }
    }
}

fn a_shared_text_is_returned_only_for_readable_documents(fixture: &SearchFixture) {
    let pipeline = fixture.build_pipeline(100, &WordEmbedder::new(8));
    for (first_group, second_group) in [("hr", "eng"), ("eng", "hr"), ("hr", "hr")] {
        let documents = [("a", first_group), ("b", second_group)];
        fixture.sync(
            "wiki",
            documents.map(|(id, group)| build_document("wiki", id, "pay", build_group_acl(group))).into(),
        );
        assert_eq!(fixture.base.run_pipeline(&pipeline).failed, 0);
        for (mode, caller_group) in
            MODES.iter().flat_map(|mode| ["eng", "hr", "eng"].map(|group| (*mode, group)))
        {
            let expected: String =
                documents.iter().filter(|(_, group)| *group == caller_group).map(|(id, _)| *id).collect();
            assert_eq!(
                fixture
                    .list_ids(&build_query("pay", build_group_caller(caller_group), mode), &pipeline)
                    .concat(),
                expected
            );
        }
    }
}

fn a_forbidden_document_looks_like_a_missing_one(fixture: &SearchFixture) {
    fixture.sync("wiki", vec![build_document("wiki", "pay", "bands", build_group_acl("hr"))]);
    let get_body = |source, id, group| {
        fixture
            .pool
            .get_readable_document(source, id, &build_group_caller(group))
            .unwrap()
            .map(|document| document.body)
    };
    assert_eq!(get_body("wiki", "pay", "hr").as_deref(), Some("bands"));
    for (source, id, group) in
        [("wiki", "pay", "eng"), ("wiki", "other", "hr"), ("other", "pay", "hr"), ("\0", "\0", "hr")]
    {
        assert_eq!(get_body(source, id, group), None);
    }
}

fn the_default_mode_falls_back_to_keywords(fixture: &SearchFixture) {
    fixture.sync_bodies(&[("a", "refund")]);
    let embedder = WordEmbedder::new(8);
    let pipeline = fixture.build_pipeline(100, &embedder);
    let get_outcome = |pipeline| {
        let results = fixture.try_search(&SearchQuery::new("refund", Caller::Operator), pipeline).unwrap();
        (results.mode, results.hits.len(), results.warnings.len())
    };
    assert_eq!(get_outcome(&pipeline), (SearchMode::Keyword, 1, 0));
    assert_eq!(fixture.base.run_pipeline(&pipeline).embedded, 1);
    assert_eq!(get_outcome(&pipeline), (SearchMode::Hybrid, 1, 0));
    let (empty_pipeline, other_pipeline) =
        (Pipeline::default(), fixture.build_pipeline(100, &WordEmbedder::new(9)));
    embedder.is_down.store(true, Relaxed);
    for pipeline in [&pipeline, &empty_pipeline, &other_pipeline] {
        assert_eq!(get_outcome(pipeline), (SearchMode::Keyword, 1, 1));
        assert!(
            fixture
                .try_search(&build_query("refund", Caller::Operator, SearchMode::Hybrid), pipeline)
                .is_err()
        );
    }
    let mut query = build_query("", Caller::Operator, SearchMode::Vector);
    query.vector = Some(embedder.compute_vector("refund"));
    assert_eq!(fixture.list_ids(&query, &empty_pipeline), ["a"]);
    query.vector = Some(vec![1.0]);
    assert_eq!(fixture.try_search(&query, &empty_pipeline).unwrap_err().get_kind(), ErrorKind::Configuration);
}

fn invalid_queries_are_rejected(fixture: &SearchFixture) {
    fixture.sync_bodies(&[("a", "refund")]);
    let get_message = |modify: fn(&mut SearchQuery)| {
        let mut query = SearchQuery::new("refund", Caller::Operator);
        modify(&mut query);
        fixture.try_search(&query, &Pipeline::default()).unwrap_err().to_string()
    };
    assert!(get_message(|query| query.limit = 0).contains("`limit`"));
    assert!(get_message(|query| query.limit = MAX_LIMIT + 1).contains("`limit`"));
    assert!(get_message(|query| query.text = "x".repeat(MAX_QUERY_BYTES + 1)).contains("shorten"));
    assert!(get_message(|query| query.sources = vec!["wki".to_owned()]).contains("wki"));
    assert!(get_message(|query| query.mode = Some(SearchMode::Vector)).contains("[derive.embeddings]"));
    assert!(parse_since("31/01/2026").unwrap_err().to_string().contains("2026-01-31"));
}
