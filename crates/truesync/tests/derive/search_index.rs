//! How the keyword index and the chunks follow documents and settings.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use truesync::{Caller, DocumentAcl, KnowledgeDocument, SyncOptions, derive::Pipeline, search::SearchMode};
use truesync_testkit::scratch::create_database_from;

use crate::{
    fixture::{DeriveFixture, build_document},
    search_fixture::*,
};

test_on_both_stores!(
    a_search_follows_edits_titles_and_deletes,
    a_search_chunks_with_the_stored_settings,
    old_chunks_serve_until_the_new_ones_have_vectors,
    a_new_model_and_its_chunks_become_active_together,
    a_rename_embeds_nothing,
    a_status_counts_the_pending_work,
    a_search_does_not_wait_for_derived_work,
);

const TWO_PARAGRAPHS: &str = "alpha beta gamma\n\ndelta epsilon zeta";

fn build_titled_document(id: &str, title: &str, body: &str) -> KnowledgeDocument {
    KnowledgeDocument::builder("wiki", id).title(title).body(body).build().unwrap()
}

fn a_search_follows_edits_titles_and_deletes(fixture: &SearchFixture) {
    fixture.sync(
        "wiki",
        vec![build_titled_document("a", "Walrus", ""), build_titled_document("b", "", "walrus tusks")],
    );
    assert_eq!(fixture.find_ids("walrus"), ["a", "b"]);
    fixture.sync(
        "wiki",
        vec![build_titled_document("a", "Penguin", ""), build_titled_document("c", "", "seal")],
    );
    assert_eq!(["walrus", "penguin", "seal"].map(|text| fixture.find_ids(text).concat()), ["", "a", "c"]);
    fixture.pool.remove("wiki", &SyncOptions::default()).unwrap();
    assert_eq!(fixture.find_ids("penguin"), [""; 0]);
    assert_eq!(fixture.base.run_sql("SELECT count(*) FROM vector_gc_queue"), ["0"]);
}

fn a_search_chunks_with_the_stored_settings(fixture: &SearchFixture) {
    fixture.sync_bodies(&[("a", TWO_PARAGRAPHS)]);
    let pipeline = fixture.base.open_pipeline("chunks.size = 20");
    assert_eq!(fixture.base.run_pipeline(&pipeline).chunked, 1);
    fixture.sync_bodies(&[("a", TWO_PARAGRAPHS), ("b", TWO_PARAGRAPHS)]);
    assert_eq!(
        fixture.list_texts("alpha", SearchMode::Keyword, &Pipeline::default()),
        ["alpha beta gamma"; 2]
    );
    assert_eq!(fixture.base.run_pipeline(&pipeline).chunked, 0);
}

fn old_chunks_serve_until_the_new_ones_have_vectors(fixture: &SearchFixture) {
    fixture.sync_bodies(&[("a", TWO_PARAGRAPHS)]);
    let embedder = WordEmbedder::new(64);
    assert_eq!(fixture.base.run_pipeline(&fixture.build_pipeline(100, &embedder)).embedded, 1);
    let pipeline = fixture.build_pipeline(20, &embedder);
    embedder.is_down.store(true, Relaxed);
    assert_eq!(fixture.base.run_pipeline(&pipeline).failed, 1);
    embedder.is_down.store(false, Relaxed);
    assert_eq!(fixture.base.run_sql("SELECT text FROM chunks WHERE embedding IS NOT NULL"), [TWO_PARAGRAPHS]);
    for mode in MODES {
        assert_eq!(fixture.list_texts("alpha", mode, &pipeline), [TWO_PARAGRAPHS]);
    }
    assert_eq!(fixture.base.run_pipeline(&pipeline).embedded, 2);
    for mode in MODES {
        assert_eq!(fixture.list_texts("alpha", mode, &pipeline)[0], "alpha beta gamma");
    }
    assert_eq!(fixture.base.run_sql("SELECT count(*) FROM vectors"), ["2"]);
}

/// The new model has a token limit, so it needs other chunks.
fn a_new_model_and_its_chunks_become_active_together(fixture: &SearchFixture) {
    fixture.sync_bodies(&[("a", TWO_PARAGRAPHS)]);
    let old_pipeline = fixture.build_pipeline(100, &WordEmbedder::new(2));
    assert_eq!(fixture.base.run_pipeline(&old_pipeline).embedded, 1);
    let embedder = Arc::new(WordEmbedder {
        dimensions: 3,
        max_tokens: Some(4),
        is_down: true.into(),
        ..WordEmbedder::default()
    });
    let new_pipeline = fixture.build_pipeline(100, &embedder);
    let list_models = || fixture.base.run_sql("SELECT model FROM chunks WHERE embedding IS NOT NULL");
    assert_eq!(fixture.base.run_pipeline(&new_pipeline).failed, 1);
    assert_eq!(list_models(), ["words/2"]);
    embedder.is_down.store(false, Relaxed);
    assert_eq!(fixture.base.run_pipeline(&new_pipeline).failed, 0);
    assert_eq!(list_models(), ["words/3"; 2]);
}

fn a_rename_embeds_nothing(fixture: &SearchFixture) {
    let pipeline = fixture.build_pipeline(100, &WordEmbedder::new(8));
    for (name, title, expected_count) in
        [("walrus.md", "walrus.md", 1), ("penguin.md", "penguin.md", 0), ("penguin.md", "Seals", 1)]
    {
        fixture.sync("wiki", vec![build_titled_document(&format!("docs/{name}"), title, "text")]);
        assert_eq!(fixture.base.run_pipeline(&pipeline).embedded, expected_count, "{title}");
        let query = build_query(title.trim_suffix(".md"), Caller::Operator, SearchMode::Keyword);
        assert_eq!(fixture.list_ids(&query, &pipeline), [format!("docs/{name}")]);
    }
}

fn a_status_counts_the_pending_work(fixture: &SearchFixture) {
    let get_counts = || {
        let status = fixture.base.open_mirror().get_status("wiki").unwrap();
        (status.pending_chunks, status.pending_vectors)
    };
    let embedder = WordEmbedder::new(8);
    let pipeline = fixture.build_pipeline(20, &embedder);
    fixture.sync_bodies(&[("a", "first")]);
    assert_eq!(get_counts(), (None, None));
    assert_eq!(fixture.base.run_pipeline(&pipeline).failed, 0);
    fixture.sync_bodies(&[("a", "first"), ("b", TWO_PARAGRAPHS)]);
    assert_eq!(get_counts(), (Some(1), Some(0)));
    for (is_down, expected_count) in [(true, 2), (false, 0)] {
        embedder.is_down.store(is_down, Relaxed);
        assert_eq!(fixture.base.run_pipeline(&pipeline).failed, u64::from(is_down));
        assert_eq!(get_counts(), (Some(0), Some(expected_count)));
    }
}

/// The custom step runs while its run holds the lock on derived work.
fn a_search_does_not_wait_for_derived_work(fixture: &SearchFixture) {
    fixture.sync_bodies(&[("a", "walrus")]);
    let pool = fixture.pool.clone();
    let step = truesync::derive::Step::new("search", "1", move |_| {
        let query = build_query("walrus", Caller::Operator, SearchMode::Keyword);
        Ok(pool.search(&query, &Pipeline::default(), &SyncOptions::default()).unwrap().hits[0]
            .external_id
            .clone())
    });
    assert_eq!(fixture.base.run_pipeline(&Pipeline::default().with_step(step).unwrap()).failed, 0);
    assert_eq!(fixture.base.run_sql("SELECT output FROM outputs"), ["a"]);
}

/// One delete of 3,000 is erased in place, and 100 by a rewrite of the index.
#[test]
fn the_terms_of_deleted_documents_are_erased_from_the_file() {
    let fixture = SearchFixture::new(DeriveFixture::new());
    // Terms share a prefix with their neighbour in the index, so the distinctive part comes last.
    let format_term = |number: usize| format!("{number:04}{}{number:04}", 987_654_321);
    for first_number in [0, 1, 101] {
        let build = |number: usize| {
            build_document("wiki", &number.to_string(), &format_term(number), DocumentAcl::public())
        };
        fixture.sync("wiki", (first_number..3000).map(build).collect());
        if first_number == 0 {
            assert_eq!(fixture.find_ids(&format_term(0)), ["0"]);
        }
        let read_file =
            |suffix| std::fs::read(format!("{}{suffix}", fixture.base.database_location)).unwrap_or_default();
        let bytes = ["", "-wal"].map(read_file).concat();
        let contains_term =
            |number: usize| memchr::memmem::find(&bytes, &format_term(number).as_bytes()[4..]).is_some();
        assert!(contains_term(first_number) && !(0..first_number).any(contains_term), "{first_number}");
    }
    assert_eq!(fixture.base.run_sql("PRAGMA integrity_check"), ["ok"]);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn a_large_table_of_vectors_gets_an_index_that_hides_no_result() {
    let fixture = SearchFixture::new(DeriveFixture::on_postgres());
    let mut rng = fastrand::Rng::with_seed(3);
    let mut build = |number: usize| {
        let words: Vec<_> = (0..12).map(|_| format!("w{}", rng.u8(..))).collect();
        let acl = if number.is_multiple_of(2000) { DocumentAcl::public() } else { DocumentAcl::nobody() };
        build_document("wiki", &number.to_string(), &words.join(" "), acl)
    };
    fixture.sync("wiki", (0..20_001).map(&mut build).collect());
    let pipeline = fixture.build_pipeline(100, &WordEmbedder::new(16));
    assert_eq!(fixture.base.run_pipeline(&pipeline).failed, 0);
    assert_eq!(
        fixture.base.run_sql("SELECT tablename FROM pg_indexes WHERE indexdef LIKE '%hnsw%'"),
        ["vectors"]
    );
    assert_eq!(
        fixture.list_ids(&build_query("w1 w2", Caller::Operator, SearchMode::Vector), &pipeline).len(),
        10
    );
}

/// HNSW supports at most 2,000 dimensions, and an index on `halfvec` names its length.
#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn an_index_that_a_new_model_cannot_have_does_not_block_it() {
    let fixture = SearchFixture::new(DeriveFixture::on_postgres());
    fixture.sync_bodies(&[("a", "walrus")]);
    assert_eq!(fixture.base.run_pipeline(&fixture.build_pipeline(100, &WordEmbedder::new(8))).failed, 0);
    for (index_key, next_dimensions) in [
        ("embedding public.vector_cosine_ops", 3072),
        ("(embedding::public.vector::public.halfvec(3072)) public.halfvec_cosine_ops", 1024),
    ] {
        fixture.base.run_sql(&format!("CREATE INDEX ON vectors USING hnsw ({index_key})"));
        let pipeline = fixture.build_pipeline(100, &WordEmbedder::new(next_dimensions));
        assert_eq!(fixture.base.run_pipeline(&pipeline).failed, 0);
        assert_eq!(fixture.list_texts("walrus", SearchMode::Vector, &pipeline), ["walrus"]);
    }
}

/// `template0` lacks the extension.
#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn vectors_are_searched_where_pgvector_cannot_be_created() {
    // Only a superuser can create it, only in some schema, and only if nothing else fails.
    for (role, obstacle) in
        [("truesync@", ""), ("truesync@", "DROP SCHEMA public"), ("admin@", "CREATE TABLE public.vector ()")]
    {
        let database_location = create_database_from("template0").replace("truesync@", role);
        let fixture = SearchFixture::new(DeriveFixture { database_location, ..DeriveFixture::new() });
        fixture.base.run_sql(obstacle);
        fixture.sync_bodies(&[("a", "walrus"), ("b", "penguin")]);
        let pipeline = fixture.build_pipeline(100, &WordEmbedder::new(64));
        assert_eq!(fixture.base.run_pipeline(&pipeline).failed, 0);
        assert_eq!(fixture.base.run_sql("SELECT DISTINCT pg_typeof(embedding) FROM vectors"), ["real[]"]);
        for _ in 0..3 {
            assert_eq!(fixture.list_texts("penguin", SearchMode::Vector, &pipeline), ["penguin", "walrus"]);
        }
    }
}
