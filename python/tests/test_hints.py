import pytest
from helpers import InjectedError, make_document, make_page, make_tombstone, raise_injected_error

from truesync import ChangeHint, PollPage
from truesync.connectors import hydrate_hints, validate_hint_hydration

FETCHED_PAGES = [PollPage(upserts=[make_document("a", revision="2")])]


def make_hint(key="a", **fields):
    return ChangeHint(provider="wiki", aggregate_key=key, event_type="changed", **fields)


def test_the_last_hint_of_each_key_is_hydrated_lazily():
    hydrated_hints = []

    def hydrate(hint):
        hydrated_hints.append(hint)
        return [make_page(hint.aggregate_key)]

    pages = hydrate_hints([make_hint("a"), make_hint("b"), make_hint("a", revision="2")], hydrate=hydrate)
    assert hydrated_hints == []
    assert (next(pages), hydrated_hints) == (make_page("a"), [make_hint("a", revision="2")])
    assert list(pages) == [make_page("b")]


@pytest.mark.parametrize(
    ("fields", "pages", "expected_kinds"),
    [
        ({"revision": "2", "external_id": "a"}, FETCHED_PAGES, set()),
        ({"revision": "1"}, FETCHED_PAGES, {"revision_mismatch"}),
        ({"external_id": "b"}, FETCHED_PAGES, {"external_id_mismatch"}),
        ({"deleted": True}, FETCHED_PAGES, {"deleted_hint_returned_upsert", "deleted_hint_missing_tombstone"}),
        ({"deleted": True}, [make_page(tombstones=[make_tombstone("a")])], set()),
        ({}, [], {"hydration_returned_no_change"}),
    ],
)
def test_differences_are_reported(fields, pages, expected_kinds):
    assert {issue.kind for issue in validate_hint_hydration(make_hint(**fields), iter(pages))} == expected_kinds


def test_a_callback_gets_the_hinted_value_first():
    issues = validate_hint_hydration(
        make_hint(revision="1"), FETCHED_PAGES, revision_matches=lambda *pair: pair == ("1", "2")
    )
    assert issues == ()


def test_an_exception_in_a_callback_propagates():
    with pytest.raises(InjectedError):
        list(hydrate_hints([make_hint()], hydrate=raise_injected_error))
    for callback in ("revision_matches", "external_id_matches"):
        with pytest.raises(InjectedError):
            validate_hint_hydration(
                make_hint(external_id="a", revision="2"), FETCHED_PAGES, **{callback: raise_injected_error}
            )
