//! A new scope is refused until it is accepted, and then reconciled.

use crate::fixture::*;

fn set_space(fixture: &mut EngineFixture, space: &str) {
    fixture.source.description.scope.insert("space".to_owned(), space.into());
}

#[test]
fn a_changed_setting_is_refused_by_name_before_any_listing() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    let before = fixture.get_status();
    set_space(&mut fixture, "ENG");
    let error = fixture.try_sync([]).unwrap_err();
    assert!(
        matches!(&error, Error::ScopeChanged { changes, .. } if changes.starts_with("space ")),
        "{error}"
    );
    assert!(fixture.format_requests().is_empty());
    let status = fixture.get_status();
    assert!(status.last_error.is_some_and(|message| message.contains("space was not set")));
    assert_eq!((status.document_count, status.last_success), (before.document_count, before.last_success));
}

#[test]
fn rescope_drops_cursor_and_checkpoint_and_keeps_documents_for_a_snapshot_to_reconcile() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1"), send_document("b", "1")]);
    fixture.sync_expecting_error([send_checkpoint("p1"), Step::Fail]);
    set_space(&mut fixture, "ENG");
    fixture.options.rescope = true;
    fixture.sync_expecting_error([Step::Fail]);
    assert_eq!(fixture.format_requests(), ["full"]);
    assert_eq!(fixture.list_bodies(), ["a=1", "b=1"]);
    fixture.options.rescope = false;
    let report = fixture.sync([send_document("b", "1"), send_document("c", "1")]);
    assert_eq!((report.added, report.unchanged, report.deleted), (1, 1, 1));
}

#[test]
fn rescope_does_not_approve_a_mass_deletion() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..20));
    set_space(&mut fixture, "ENG");
    fixture.options.rescope = true;
    assert_eq!(fixture.sync([send_document("b", "1")]).held, 20);
}
