//! The order and size of paged reads.

use truesync_core::{Digest, DocumentAcl, Principal};

use super::{Database, fixtures::*};
use crate::{PageSize, Row, StoredDocument, Write};

const TWO_ROWS: PageSize = PageSize { max_rows: 2, ..UNLIMITED_PAGE };
/// Sorted by UTF-8 bytes, which differs from both locale order and UTF-16 order.
const IDS: [&str; 10] = ["10", "9", "B", "_", "a", "a b", "ab", "é", "\u{ff5e}", "🦀"];

fn collect_ids(page: &[StoredDocument]) -> Vec<&str> {
    page.iter().map(|document| &*document.external_id).collect()
}

/// A page can start after any id, and `include_bodies` affects only the bodies.
pub fn documents_page_in_bytewise_order(database: &Database) {
    let store = &mut *database.connect();
    commit_next(store, |commit| {
        commit.writes = (1..).zip(IDS.iter().rev()).map(|(row, id)| make_insert(row, id)).collect()
    });
    let mut after = "";
    for expected in IDS.chunks(2) {
        let mut page = store.list_documents(SOURCE, after, true, TWO_ROWS).unwrap();
        assert_eq!(collect_ids(&page), expected);
        for document in &mut page {
            document.body.clear();
        }
        assert_eq!(store.list_documents(SOURCE, after, false, TWO_ROWS).unwrap(), page);
        after = expected[1];
    }
    assert_eq!(store.list_documents(SOURCE, after, true, TWO_ROWS).unwrap(), []);
    assert_eq!(collect_ids(&store.list_documents(SOURCE, "C", true, TWO_ROWS).unwrap()), ["_", "a"]);
}

/// Body size is measured in bytes, and a page has at least one row regardless of its limits.
pub fn a_page_ends_with_the_row_that_exceeds_max_bytes(database: &Database) {
    let store = &mut *database.connect();
    commit_next(store, |commit| {
        commit.writes =
            (1..).zip(IDS).map(|(row, id)| make_insert_for_source(SOURCE, row, id, "ééééé")).collect()
    });
    for (size, expected) in [
        (PageSize { max_rows: 9, max_bytes: 0 }, 1),
        (PageSize { max_rows: 9, max_bytes: 9 }, 1),
        (PageSize { max_rows: 9, max_bytes: 10 }, 2),
        (PageSize { max_rows: 9, max_bytes: 25 }, 3),
        (PageSize { max_rows: 2, max_bytes: 25 }, 2),
        (PageSize { max_rows: 0, max_bytes: 25 }, 1),
    ] {
        let lengths = [
            store.list_documents(SOURCE, "", true, size).unwrap().len(),
            store.list_changed(SOURCE, (0, 0), 1, size).unwrap().len(),
            store.scan_for_verification(SOURCE, 0, size).unwrap().len(),
        ];
        assert_eq!(lengths, [expected; 3], "{size:?}");
    }
}

/// A document appears once, at the generation of its last change.
pub fn changes_page_by_generation_and_row(database: &Database) {
    let store = &mut *database.connect();
    commit_next(store, |commit| {
        commit.writes =
            vec![make_insert(4, "a"), make_insert(3, "b"), make_insert(2, "c"), make_insert(1, "d")]
    });
    commit_next(store, |commit| {
        commit.writes = vec![make_insert(5, "e"), Write { is_new: false, ..make_insert(1, "d") }]
    });
    let mut read_page =
        |after, until| collect_ids(&store.list_changed(SOURCE, after, until, TWO_ROWS).unwrap()).concat();
    assert_eq!(
        [read_page((0, 0), 2), read_page((1, 3), 2), read_page((2, 1), 2), read_page((2, 5), 2)],
        ["cb", "ad", "e", ""]
    );
    assert_eq!(
        [read_page((1, 3), 1), read_page((2, 0), 1), read_page((1, u64::MAX), u64::MAX)],
        ["a", "", "de"]
    );
    assert_eq!(read_page((u64::MAX, u64::MAX), u64::MAX), "");
}

/// Within a generation, ids are in bytewise order.
pub fn deletions_page_by_generation_and_id(database: &Database) {
    let store = &mut *database.connect();
    for ids in [["é", "a", "Z"], ["b", "_", "A"]] {
        commit_next(store, |commit| commit.deletes = ids.map(|id| make_delete(None, id, "removed")).into());
    }
    let mut read_page = |after, until| -> String {
        let deletions = store.list_deleted(SOURCE, after, until, TWO_ROWS).unwrap();
        deletions.into_iter().map(|deletion| deletion.external_id).collect()
    };
    assert_eq!(
        [read_page((0, ""), 2), read_page((1, "a"), 2), read_page((2, "A"), 2), read_page((2, "b"), 2)],
        ["Za", "éA", "_b", ""]
    );
    assert_eq!(
        [read_page((1, "a"), 1), read_page((2, ""), 1), read_page((2, ""), u64::MAX)],
        ["é", "", "A_"]
    );
}

/// The scan starts at `start_row` and agrees with the other reads, and commits leave no orphan documents.
pub fn verification_scan_pages_by_row(database: &Database) {
    let store = &mut *database.connect();
    commit_next(store, |commit| {
        commit.writes =
            vec![make_insert(9, "a"), make_insert(5, "b"), make_insert(2, "c"), make_insert(0, "d")]
    });
    commit_next(store, |commit| commit.deletes = vec![make_delete(Some(2), "c", "removed")]);
    for (start_row, expected) in [(0, "db"), (5, "ba"), (6, "a"), (10, "")] {
        let page = store.scan_for_verification(SOURCE, start_row, TWO_ROWS).unwrap();
        assert_eq!(page.iter().map(|row| &*row.external_id).collect::<String>(), expected);
        for row in page {
            assert_eq!(store.get_manifest_entries(SOURCE, &[&row.external_id]).unwrap(), [Some(row.entry)]);
            assert_eq!(store.get_document(SOURCE, &row.external_id).unwrap(), row.document);
        }
    }
    assert_eq!(store.list_orphan_ids(SOURCE).unwrap(), [""; 0]);
}

/// With a limit on bodies only, a page of large ACLs could use gigabytes of memory.
pub fn a_page_of_large_acls_ends_early(database: &Database) {
    let store = &mut *database.connect();
    let make_principal = |index: u32| Principal::new("user", Digest::of(&index.to_string()).to_string());
    let acl = DocumentAcl::restricted((0..5000).map(make_principal));
    let make_write = |row: Row| {
        let write = make_insert(row, &row.to_string());
        Write { document: write.document.narrow_acl(&acl), ..write }
    };
    commit_next(store, |commit| commit.writes = (0..25).map(make_write).collect());
    assert!((1..25).contains(&store.list_documents(SOURCE, "", false, UNLIMITED_PAGE).unwrap().len()));
}
