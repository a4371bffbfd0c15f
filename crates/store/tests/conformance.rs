//! The conformance suite, on each store of this crate.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used)]

use std::sync::atomic::{AtomicUsize, Ordering};

use truesync_core::{Digest, DocumentAcl, Timestamp};
use truesync_store::*;

fn create_sqlite_database() -> impl Fn() -> Result<SqliteStore> {
    let directory = tempfile::tempdir().unwrap();
    move || SqliteStore::open(&directory.path().join("mirror.db"), Access::Create)
}

/// The database is removed together with the temporary server.
fn create_postgres_database() -> impl Fn() -> Result<PostgresStore> {
    static DATABASE_COUNT: AtomicUsize = AtomicUsize::new(0);
    let server_url = std::env::var("TRUESYNC_TEST_POSTGRES").expect("run under scripts/with-postgres");
    let name = format!("store_{}_{}", std::process::id(), DATABASE_COUNT.fetch_add(1, Ordering::Relaxed));
    let mut client = postgres::Client::connect(&server_url, postgres::NoTls).unwrap();
    client.batch_execute(&format!("CREATE DATABASE {name}")).unwrap();
    let url = PostgresUrl::parse(&format!("{}/{name}", server_url.rsplit_once('/').unwrap().0)).unwrap();
    move || PostgresStore::open(&url, Access::Create)
}

/// A custom store that implements only the required methods, and so has no derived data.
struct MinimalStore(SqliteStore);

macro_rules! delegate {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        $(fn $name(&mut self, $($argument: $type),*) -> Result<$output> { self.0.$name($($argument),*) })*
    };
}

impl Ledger for MinimalStore {
    delegate! {
        get_source_state(source: &str) -> StoredSourceState;
        scan_manifest(source: &str, visit: &mut dyn FnMut(Row, Option<Token>)) -> ();
        get_manifest_entries(source: &str, ids: &[&str]) -> Vec<Option<ManifestEntry>>;
        get_external_ids(source: &str, rows: &[Row]) -> Vec<(Row, String)>;
        get_content_digests(source: &str, rows: &[Row]) -> Vec<(Row, Digest)>;
        get_acls(source: &str, rows: &[Row]) -> Vec<(Row, DocumentAcl)>;
        scan_for_verification(source: &str, start_row: Row, size: PageSize) -> Vec<VerificationRow>;
        scan_failures(source: &str, visit: &mut dyn FnMut(RecordedFailure)) -> ();
        list_cached_extraction_results(source: &str) -> Vec<CachedExtractionResult>;
        list_pending_hints(source: &str, limit: usize) -> Vec<StoredHint>;
        scan_connector_state(source: &str, key_prefix: &str, visit: &mut dyn FnMut(&str, &str)) -> ();
        apply_commit(source: &str, commit: &Commit) -> ();
    }
}

impl Store for MinimalStore {
    delegate! {
        try_lock_source(source: &str) -> bool;
        unlock_source(source: &str) -> ();
        list_sources() -> Vec<SourceSummary>;
        get_document(source: &str, id: &str) -> Option<StoredDocument>;
        get_deletion(source: &str, id: &str) -> Option<Deletion>;
        list_documents(source: &str, after: &str, include_bodies: bool, size: PageSize) -> Vec<StoredDocument>;
        list_changed(source: &str, after: (u64, Row), until: u64, size: PageSize) -> Vec<StoredDocument>;
        list_deleted(source: &str, after: (u64, &str), until: u64, size: PageSize) -> Vec<Deletion>;
        list_orphan_ids(source: &str) -> Vec<String>;
        put_hints(source: &str, hints: &[(String, String)]) -> ();
        count_pending_hints(source: &str) -> u64;
        remove_source(source: &str, deleted_at: Timestamp) -> ();
        purge_source(source: &str) -> ();
        get_feed_bounds(source: &str) -> FeedBounds;
        has_feed_commit(source: &str, commit: FeedCommit) -> bool;
    }
}

fn create_minimal_database() -> impl Fn() -> Result<MinimalStore> {
    let connect = create_sqlite_database();
    move || connect().map(MinimalStore)
}

conformance_tests!(mod without_derived_data = create_minimal_database());
conformance_tests!(mod on_sqlite = create_sqlite_database());
conformance_tests!(#[ignore = "needs PostgreSQL: run under scripts/with-postgres"] mod on_postgres = create_postgres_database());
