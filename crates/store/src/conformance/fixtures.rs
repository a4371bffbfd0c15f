//! Test data, and helpers that write and read it.

use jiff::Timestamp;
use truesync_core::KnowledgeDocument;

use crate::{Commit, Delete, Failure, FailureKind, PageSize, Row, Store, Token, Write};

pub const SOURCE: &str = "wiki";
/// One size below and one above the threshold at which a store may switch to bulk loading.
pub const BATCH_SIZES: [Row; 2] = [3, 250];
pub const UNLIMITED_PAGE: PageSize = PageSize { max_rows: 10_000, max_bytes: 1 << 30 };
pub const SPECIAL_TEXT: &str = "it's \"odd\" \\N \\ %_ {a,b} $1; -- é e\u{301} 日本 🦀";

/// Returns a distinct timestamp for each `generation`, with millisecond precision.
pub fn make_timestamp(generation: u64) -> Timestamp {
    Timestamp::from_millisecond(1_700_000_000_123 + 1000 * generation.cast_signed()).unwrap()
}

pub fn make_empty_commit(generation: u64) -> Commit {
    let (at, state) = (make_timestamp(generation), format!("state {generation}"));
    Commit { expected_generation: generation - 1, timestamp: at, state, ..Commit::default() }
}

/// Commits the next generation of [`SOURCE`], after `configure` has modified the empty commit.
pub fn commit_next(store: &mut dyn Store, configure: impl FnOnce(&mut Commit)) {
    let mut commit = make_empty_commit(store.get_source_state(SOURCE).unwrap().generation + 1);
    configure(&mut commit);
    store.apply_commit(SOURCE, &commit).unwrap();
}

pub fn make_token(row: Row) -> Option<Token> {
    Some(u128::from(row).to_le_bytes())
}

pub fn make_insert_for_source(source: &str, row: Row, id: &str, body: &str) -> Write {
    let document = KnowledgeDocument::builder(source, id).body(body).build().unwrap();
    Write { row, is_new: true, document, token: make_token(row) }
}

pub fn make_insert(row: Row, id: &str) -> Write {
    make_insert_for_source(SOURCE, row, id, "ten bytes.")
}

pub fn make_delete(row: Option<Row>, id: &str, reason: &'static str) -> Delete {
    Delete { row, external_id: id.to_owned(), reason: reason.into() }
}

pub fn make_failure(kind: FailureKind, subject: &str, reason: &str) -> Failure {
    Failure { kind, subject: subject.to_owned(), reason: reason.to_owned() }
}

pub fn put_hints(store: &mut dyn Store, source: &str, hints: &[(&str, &str)]) {
    let hints: Vec<_> = hints.iter().map(|&(key, content)| (key.to_owned(), content.to_owned())).collect();
    store.put_hints(source, &hints).unwrap();
}

pub fn read_manifest(store: &mut dyn Store, source: &str) -> Vec<(Row, Option<Token>)> {
    let mut entries = Vec::new();
    store.scan_manifest(source, &mut |row, token| entries.push((row, token))).unwrap();
    entries
}

/// Formats all readable data of `source`, except its state, for comparison.
pub fn dump_source(store: &mut dyn Store, source: &str) -> String {
    let (rows, ids) = ([1, 2, 3, 4, 5], ["a", "b", "c", "d", "e", "gone"]);
    let parts = [
        format!("{:?}", read_manifest(store, source)),
        format!("{:?}", store.get_manifest_entries(source, &ids).unwrap()),
        format!("{:?}", rows.map(|row| store.get_external_ids(source, &[row]).unwrap())),
        format!("{:?}", rows.map(|row| store.get_content_digests(source, &[row]).unwrap())),
        format!("{:?}", rows.map(|row| store.get_acls(source, &[row]).unwrap())),
        format!("{:?}", ids.map(|id| store.get_document(source, id).unwrap())),
        format!("{:?}", ids.map(|id| store.get_deletion(source, id).unwrap())),
        format!("{:?}", store.list_documents(source, "", true, UNLIMITED_PAGE).unwrap()),
        format!("{:?}", store.list_changed(source, (0, 0), u64::MAX, UNLIMITED_PAGE).unwrap()),
        format!("{:?}", store.list_deleted(source, (0, ""), u64::MAX, UNLIMITED_PAGE).unwrap()),
        format!("{:?}", store.scan_for_verification(source, 0, UNLIMITED_PAGE).unwrap()),
        format!("{:?}", store.list_orphan_ids(source).unwrap()),
        format!("{:?}", store.list_failures(source).unwrap()),
        format!("{:?}", store.list_pending_hints(source, usize::MAX).unwrap()),
    ];
    parts.join("\n")
}
