//! Writes, tokens, restrictions and deletes.

use truesync_core::{AclOrigin, DocumentAcl, KnowledgeDocument, Metadata, Principal};

use super::{Database, fixtures::*};
use crate::{Deletion, ManifestEntry, PageSize, Row, Store, StoredDocument, Write};

fn make_team_acl() -> DocumentAcl {
    DocumentAcl::restricted([Principal::new("group", SPECIAL_TEXT), Principal::new("user", "ann")])
}

/// Builds a write with every optional field if `has_optional_fields` is true, and otherwise with none.
fn make_document_write(row: Row, added: bool, has_optional_fields: bool) -> Write {
    let mut builder = KnowledgeDocument::builder(SOURCE, format!("{row} {SPECIAL_TEXT}")).body("NULL");
    if has_optional_fields {
        let metadata =
            serde_json::json!({"long key": [null, true, {"b": 1, "aa": ""}], SPECIAL_TEXT: SPECIAL_TEXT});
        builder = builder
            .title(SPECIAL_TEXT)
            .body(format!("{SPECIAL_TEXT}\t\r\n\\.\n").repeat(100))
            .revision("r'1")
            .provider_revision("\"etag\"")
            .updated_at(make_timestamp(row % 1000))
            .source_url("https://example.com/a?b='c'")
            .acl(make_team_acl())
            .metadata(Metadata::from_serialize(&metadata).unwrap());
    }
    Write {
        row,
        is_new: added,
        document: builder.build().unwrap(),
        token: make_token(row).filter(|_| has_optional_fields),
    }
}

fn assert_stored(store: &mut dyn Store, Write { row, document, token, .. }: &Write, generation: u64) {
    let id = document.external_id();
    let expected = StoredDocument {
        row: *row,
        source_id: SOURCE.into(),
        external_id: id.into(),
        generation,
        title: document.title().into(),
        revision: document.revision().into(),
        provider_revision: document.provider_revision().into(),
        content_digest: document.content_digest().to_string(),
        updated_at: document.updated_at().map(|instant| instant.to_string()),
        source_url: Some(document.source_url().to_owned()).filter(|url| !url.is_empty()),
        acl: serde_json::to_string(document.acl()).unwrap(),
        metadata: document.metadata().as_json().into(),
        body: document.body().into(),
    };
    let stored = store.get_document(SOURCE, id).unwrap().unwrap();
    assert_eq!(stored, expected);
    assert_eq!(stored.into_document().unwrap().fingerprint(), document.fingerprint());
    let entry = ManifestEntry {
        row: *row,
        fingerprint: Some(document.fingerprint()),
        token: *token,
        acl_origin: document.acl_origin(),
    };
    assert_eq!(store.get_manifest_entries(SOURCE, &[id]).unwrap(), [Some(entry)]);
}

/// Special characters round-trip exactly, and an update both sets and clears optional fields.
pub fn every_field_round_trips_in_small_and_large_batches(database: &Database) {
    let (store, mut generation) = (&mut *database.connect(), 0);
    for size in BATCH_SIZES {
        for added in [true, false] {
            let writes: Vec<_> = (size..size * 2)
                .map(|row| make_document_write(row, added, (row % 2 == 0) == added))
                .collect();
            commit_next(store, |commit| commit.writes = writes.clone());
            generation += 1;
            for write in &writes {
                assert_stored(store, write, generation);
            }
        }
    }
    assert_eq!(read_manifest(store, SOURCE).len() as Row, BATCH_SIZES.iter().sum::<Row>());
}

/// A database's JSON type may reformat numbers, which must not change the metadata that is read back.
pub fn numbers_in_metadata_keep_their_fingerprint(database: &Database) {
    let store = &mut *database.connect();
    let numbers = "9007199254740993 -9223372036854775808 18446744073709551615 123456789012345678901234567890 \
                   0.1 1.0 1.50 -0.0 1e2 1e21 1.5e300 1e-7 5e-324";
    for (row, number) in (1..).zip(numbers.split(' ')) {
        let metadata = Metadata::parse(&format!(r#"{{"n":{number}}}"#)).unwrap();
        let document =
            KnowledgeDocument::builder(SOURCE, number).body("text").metadata(metadata).build().unwrap();
        let write = Write { row, is_new: true, document, token: None };
        commit_next(store, |commit| commit.writes = vec![write.clone()]);
        assert_stored(store, &write, row);
    }
}

/// Lookups work for the minimum and maximum row id, and `get_manifest_entries` preserves the order of `ids`.
pub fn lookups_skip_missing_rows(database: &Database) {
    const MAX_ROW: Row = (1 << 40) - 1;
    let (store, last) = (&mut *database.connect(), make_document_write(MAX_ROW, true, true));
    commit_next(store, |commit| commit.writes = vec![last.clone(), make_insert(0, "a"), make_insert(7, "b")]);
    assert_eq!(read_manifest(store, SOURCE), [0, 7, MAX_ROW].map(|row| (row, make_token(row))));
    let entries = store.get_manifest_entries(SOURCE, &["b", "A", "a", "b"]).unwrap();
    let rows: Vec<_> = entries.iter().map(|entry| entry.map(|entry| entry.row)).collect();
    assert_eq!(rows, [Some(7), None, Some(0), Some(7)]);
    assert_eq!(store.get_manifest_entries(SOURCE, &[]).unwrap(), []);
    assert_eq!(store.get_external_ids(SOURCE, &[0, 3]).unwrap(), [(0, "a".to_owned())]);
    assert_eq!(
        store.get_content_digests(SOURCE, &[3, MAX_ROW]).unwrap(),
        [(MAX_ROW, last.document.content_digest())]
    );
    assert_eq!(store.get_acls(SOURCE, &[3, MAX_ROW]).unwrap(), [(MAX_ROW, make_team_acl())]);
}

/// A missing row is omitted, and a time keeps its microseconds.
pub fn provenance_is_read_by_row(database: &Database) {
    let store = &mut *database.connect();
    let mut writes = vec![make_insert(0, "a"), make_insert(1, "b"), make_insert(7, "c")];
    let fields = [("", ""), ("2026-01-31T09:30:00.000001Z", "file:///a b"), ("0001-01-01T00:00:00Z", "")];
    for (write, (updated_at, url)) in writes.iter_mut().zip(fields) {
        let builder = write.document.clone().into_builder().source_url(url);
        write.document = builder.updated_at_text(updated_at).unwrap().build().unwrap();
    }
    commit_next(store, |commit| commit.writes = writes.clone());
    let expected: Vec<_> = writes
        .iter()
        .map(|write| (write.row, crate::StoredProvenance::from_document(&write.document)))
        .collect();
    let mut actual = store.get_provenance(SOURCE, &[7, 3, 1, 0]).unwrap();
    actual.sort_by_key(|(row, _)| *row);
    assert_eq!(actual, expected);
}

/// The document keeps its generation, so it does not appear in the change feed.
pub fn a_new_token_changes_nothing_else(database: &Database) {
    let store = &mut *database.connect();
    commit_next(store, |commit| {
        commit.writes = vec![make_insert(1, "a"), make_insert(2, "b"), make_insert(3, "c")]
    });
    commit_next(store, |commit| commit.tokens = vec![(1, make_token(9)), (2, None)]);
    for write in [
        Write { token: make_token(9), ..make_insert(1, "a") },
        Write { token: None, ..make_insert(2, "b") },
        make_insert(3, "c"),
    ] {
        assert_stored(store, &write, 1);
    }
}

/// Each document gets its own ACL and the new generation; its entry's fingerprint and token are cleared.
pub fn a_restriction_keeps_content_and_clears_fingerprint_and_token(database: &Database) {
    let store = &mut *database.connect();
    commit_next(store, |commit| {
        commit.writes = vec![make_insert(1, "a"), make_insert(2, "b"), make_insert(3, "c")]
    });
    let before = store.list_documents(SOURCE, "", true, UNLIMITED_PAGE).unwrap();
    let restrictions = [(1, make_team_acl()), (2, DocumentAcl::nobody())];
    commit_next(store, |commit| commit.restrictions = restrictions.to_vec());
    for (old, (row, acl)) in before.into_iter().zip(restrictions) {
        let expected = StoredDocument { generation: 2, acl: serde_json::to_string(&acl).unwrap(), ..old };
        let id = &expected.external_id;
        assert_eq!(store.get_document(SOURCE, id).unwrap().unwrap(), expected);
        let entry = store.get_manifest_entries(SOURCE, &[id]).unwrap()[0].unwrap();
        assert_eq!((entry.row, entry.fingerprint, entry.token), (row, None, None));
        assert_eq!(store.get_acls(SOURCE, &[row]).unwrap(), [(row, acl)]);
    }
    assert_stored(store, &make_insert(3, "c"), 1);
}

/// A delete is recorded with or without a document, and a second one changes nothing.
pub fn a_repeated_delete_keeps_the_first_deletion_record(database: &Database) {
    let store = &mut *database.connect();
    commit_next(store, |commit| commit.writes = vec![make_insert(1, SPECIAL_TEXT), make_insert(2, "kept")]);
    commit_next(store, |commit| {
        commit.deletes =
            vec![make_delete(Some(1), SPECIAL_TEXT, "first"), make_delete(None, "never", "first")]
    });
    commit_next(store, |commit| {
        commit.deletes = vec![make_delete(None, SPECIAL_TEXT, "again"), make_delete(None, "never", "again")]
    });
    for id in [SPECIAL_TEXT, "never"] {
        let (source_id, external_id, reason) = (SOURCE.into(), id.into(), "first".into());
        let expected =
            Deletion { source_id, external_id, generation: 2, reason, deleted_at: make_timestamp(2) };
        assert_eq!(store.get_deletion(SOURCE, id).unwrap(), Some(expected));
        assert_eq!(store.get_document(SOURCE, id).unwrap(), None);
        assert_eq!(store.get_manifest_entries(SOURCE, &[id]).unwrap(), [None]);
    }
    assert_eq!(read_manifest(store, SOURCE), [(2, make_token(2))]);
    assert_stored(store, &make_insert(2, "kept"), 1);
}

/// Adding a deleted id under a new row removes its deletion record, and no other.
pub fn adding_a_deleted_id_removes_its_deletion_record(database: &Database) {
    let store = &mut *database.connect();
    commit_next(store, |commit| commit.deletes = vec![make_delete(None, "retained", "removed")]);
    for size in BATCH_SIZES {
        let generate_ids = || (size..size * 2).map(|row| (row, format!("d{row}")));
        commit_next(store, |commit| {
            commit.writes = generate_ids().map(|(row, id)| make_insert(row, &id)).collect()
        });
        commit_next(store, |commit| {
            commit.deletes = generate_ids().map(|(row, id)| make_delete(Some(row), &id, "removed")).collect()
        });
        assert_eq!(
            store.list_deleted(SOURCE, (0, ""), u64::MAX, UNLIMITED_PAGE).unwrap().len() as Row,
            size + 1
        );
        commit_next(store, |commit| {
            commit.writes = generate_ids().map(|(row, id)| make_insert(row + 1000, &id)).collect()
        });
        let remaining = store.list_deleted(SOURCE, (0, ""), u64::MAX, UNLIMITED_PAGE).unwrap();
        assert_eq!(remaining.iter().map(|deletion| &deletion.external_id).collect::<Vec<_>>(), ["retained"]);
        let generation = store.get_source_state(SOURCE).unwrap().generation;
        for (row, id) in generate_ids() {
            assert_stored(store, &make_insert(row + 1000, &id), generation);
        }
    }
}

/// Covers both small and bulk writes.
pub fn acl_origin_is_stored_and_updated_independently(database: &Database) {
    let store = &mut *database.connect();
    let mut next_row = 0;
    for batch_size in BATCH_SIZES {
        let rows = next_row..next_row + batch_size;
        let make_write = |row: Row| {
            let write = make_insert(row, &row.to_string());
            Write { document: write.document.with_acl(DocumentAcl::public(), AclOrigin::Document), ..write }
        };
        commit_next(store, |commit| commit.writes = rows.map(make_write).collect());
        commit_next(store, |commit| commit.acl_origins = vec![(next_row, AclOrigin::Narrowed)]);
        commit_next(store, |commit| commit.tokens = vec![(next_row + 1, None)]);
        let entries = store
            .scan_for_verification(SOURCE, next_row, PageSize { max_rows: 2, ..UNLIMITED_PAGE })
            .unwrap();
        let origins: Vec<_> = entries.iter().map(|row| row.entry.acl_origin).collect();
        assert_eq!(origins, [AclOrigin::Narrowed, AclOrigin::Document]);
        assert_eq!(
            store.get_manifest_entries(SOURCE, &[&next_row.to_string()]).unwrap(),
            [Some(entries[0].entry)]
        );
        next_row += batch_size;
    }
}
