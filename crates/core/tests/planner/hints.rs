//! Coalescing, hydrating and checking change hints.

use std::cell::Cell;

use truesync_core::*;

use crate::support::*;

fn make_event_hint(provider: &str, key: &str, event_type: &str) -> ChangeHint {
    ChangeHint {
        provider: provider.into(),
        aggregate_key: key.into(),
        event_type: event_type.into(),
        ..ChangeHint::default()
    }
}

fn make_document_hint(id: &str, revision: Option<&str>) -> ChangeHint {
    ChangeHint {
        external_id: Some(id.into()),
        revision: revision.map(Into::into),
        ..make_event_hint("p", id, "edit")
    }
}

fn make_delete_hint(id: &str) -> ChangeHint {
    ChangeHint { deleted: true, ..make_document_hint(id, None) }
}

fn list_issues(hint: &ChangeHint, pages: &[PollPage]) -> Vec<String> {
    let format_issue = |issue: HintIssue| format!("{} {}", issue.kind.as_str(), issue.external_id.unwrap());
    validate_hint_hydration(hint, pages).into_iter().map(format_issue).collect()
}

#[test]
fn the_last_hint_of_a_key_replaces_the_first_at_its_index() {
    let hints =
        [make_event_hint("p", "z", "1"), make_event_hint("p", "a", "2"), make_event_hint("p", "z", "3")];
    assert_eq!(coalesce_hints(&hints), [&hints[2], &hints[1]]);
}

#[test]
fn hints_coalesce_only_when_provider_and_key_are_both_equal() {
    let hints = [
        make_event_hint("p", "a", ""),
        make_event_hint("q", "a", ""),
        make_event_hint("p:", "a", ""),
        make_event_hint("p", ":a", ""),
    ];
    assert_eq!(coalesce_hints(hints.clone()), hints);
}

#[test]
fn hydration_yields_every_page_of_each_coalesced_hint() {
    let hints = [
        make_event_hint("p", "z", "old"),
        make_event_hint("p", "a", "only"),
        make_event_hint("p", "z", "new"),
    ];
    let pages: Vec<_> =
        hydrate_hints(hints, |hint| [make_page(&[&hint.aggregate_key]), make_page(&[&hint.event_type])])
            .collect();
    assert_eq!(pages, ["z", "new", "a", "only"].map(|id| make_page(&[id])));
}

#[test]
fn hints_are_hydrated_lazily() {
    let call_count = Cell::new(0);
    let mut pages = hydrate_hints([make_document_hint("a", None), make_document_hint("b", None)], |_| {
        call_count.set(call_count.get() + 1);
        [make_page(&[]), make_page(&[])]
    });
    assert_eq!(call_count.get(), 0);
    for expected in [1, 1, 2, 2] {
        pages.next().unwrap();
        assert_eq!(call_count.get(), expected);
    }
}

#[test]
fn a_hint_that_the_source_confirms_on_any_page_has_no_issues() {
    assert_eq!(list_issues(&make_document_hint("a", Some("1")), &[make_page(&[]), make_page(&["a"])]), EMPTY);
    assert_eq!(
        list_issues(&make_delete_hint("a"), &[make_page(&[]).with_tombstones(&["a"]), make_page(&[])]),
        EMPTY
    );
}

#[test]
fn an_older_and_a_newer_revision_are_the_same_mismatch() {
    for revision in ["0", "2"] {
        assert_eq!(
            list_issues(&make_document_hint("a", Some(revision)), &[make_page(&["a"])]),
            ["revision_mismatch a"]
        );
    }
}

#[test]
fn a_hinted_revision_is_compared_with_the_provider_revision() {
    let pages = [make_page(&[]).with_upsert(make_builder("a").provider_revision("etag"))];
    assert_eq!(list_issues(&make_document_hint("a", Some("etag")), &pages), EMPTY);
    assert_eq!(list_issues(&make_document_hint("a", Some("1")), &pages), ["revision_mismatch a"]);
}

#[test]
fn other_documents_and_tombstones_are_reported_by_id_alone() {
    assert_eq!(
        list_issues(&make_document_hint("a", Some("2")), &[make_page(&["b"]).with_tombstones(&["c"])]),
        ["external_id_mismatch b", "external_id_mismatch c"]
    );
}

#[test]
fn an_upsert_for_a_delete_hint_is_reported() {
    assert_eq!(
        list_issues(&make_delete_hint("a"), &[make_page(&["a"])]),
        ["deleted_hint_returned_upsert a", "deleted_hint_missing_tombstone a"]
    );
}

#[test]
fn the_tombstone_of_another_document_does_not_confirm_a_delete() {
    assert_eq!(
        list_issues(&make_delete_hint("a"), &[make_page(&[]).with_tombstones(&["b"])]),
        ["external_id_mismatch b", "deleted_hint_missing_tombstone a"]
    );
}

#[test]
fn hydration_with_no_upsert_and_no_tombstone_is_reported() {
    for pages in [vec![], vec![make_page(&[])], vec![make_page(&[]).with_unchanged(&["a"])]] {
        assert_eq!(list_issues(&make_document_hint("a", None), &pages), ["hydration_returned_no_change a"]);
    }
}

#[test]
fn a_hint_with_no_revision_or_no_id_skips_that_check_only() {
    assert_eq!(
        list_issues(&make_document_hint("a", None), &[make_page(&["a", "b"])]),
        ["external_id_mismatch b"]
    );
    let hint_without_id = ChangeHint { external_id: None, ..make_document_hint("a", Some("2")) };
    assert_eq!(list_issues(&hint_without_id, &[make_page(&["b"])]), ["revision_mismatch b"]);
}

#[test]
fn custom_comparisons_get_the_hinted_value_first() {
    let issues = validate_hint_hydration_with(
        &make_document_hint("page:a", Some("v1")),
        &[make_page(&["a"])],
        |hinted, fetched| Ok::<_, ()>(hinted.strip_prefix('v') == Some(fetched)),
        |hinted, fetched| Ok(hinted.strip_prefix("page:") == Some(fetched)),
    );
    assert_eq!(issues, Ok(vec![]));
}

#[test]
fn the_error_of_a_custom_comparison_is_returned() {
    let (hint, pages) = (make_document_hint("a", Some("1")), [make_page(&["a"])]);
    assert_eq!(
        validate_hint_hydration_with(&hint, &pages, |_, _| Err("revision"), |_, _| Ok(true)),
        Err("revision")
    );
    assert_eq!(validate_hint_hydration_with(&hint, &pages, |_, _| Ok(true), |_, _| Err("id")), Err("id"));
}
