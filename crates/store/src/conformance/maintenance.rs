//! The optional maintenance operations.

use super::{Database, fixtures::*};

/// Both succeed on an intact database while another connection is open.
pub fn maintenance_changes_no_data(database: &Database) {
    let (mut writer, mut reader) = (database.connect(), database.connect());
    commit_next(&mut *writer, |commit| commit.writes = vec![make_insert(1, "a"), make_insert(2, "b")]);
    commit_next(&mut *writer, |commit| commit.deletes = vec![make_delete(Some(2), "b", "test")]);
    let before = dump_source(&mut *reader, SOURCE);
    writer.truncate_log().unwrap();
    writer.check_integrity().unwrap();
    assert_eq!(dump_source(&mut *reader, SOURCE), before);
}
