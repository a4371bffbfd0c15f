import pytest
from helpers import InjectedError, get_bodies, get_counts, make_document, make_page, make_terminal_page, make_tombstone

from truesync import ConfigurationError, CursorExpired, Failed, PlanError, PollRequest, SyncMode, SyncWarning

FULL_REQUEST = PollRequest(SyncMode.FULL)


class ScriptedConnector:
    """Each poll yields the next list's items, and raises those that are exceptions."""

    def __init__(self, *polls, **attributes):
        self.polls, self.requests = iter(polls), []
        vars(self).update(attributes)

    def poll(self, request):
        self.requests.append(request)
        for item in next(self.polls):
            if isinstance(item, Exception):
                raise item
            yield item


def test_the_saved_cursor_is_passed_to_the_next_poll(mirror):
    connector = ScriptedConnector(
        [make_terminal_page("ab", next_cursor="c1")],
        [make_terminal_page("c", tombstones=[make_tombstone("a")], next_cursor="c2")],
        [make_terminal_page()],
    )
    for _ in range(3):
        mirror.sync(connector, name="wiki")
    assert connector.requests == [
        FULL_REQUEST,
        PollRequest(SyncMode.INCREMENTAL, "c1"),
        PollRequest(SyncMode.INCREMENTAL, "c2"),
    ]
    assert list(get_bodies(mirror)) == ["b", "c"]


def test_a_resumed_snapshot_keeps_its_seen_set(mirror):
    connector = ScriptedConnector(
        [make_terminal_page("abz")], [make_page("a", next_checkpoint="p2"), InjectedError()], [make_terminal_page("b")]
    )
    mirror.sync(connector, name="wiki")
    with pytest.raises(InjectedError):
        mirror.sync(connector, name="wiki")
    assert list(get_bodies(mirror)) == ["a", "b", "z"]
    mirror.sync(connector, name="wiki")
    assert connector.requests[-1] == PollRequest(SyncMode.FULL, checkpoint="p2")
    assert list(get_bodies(mirror)) == ["a", "b"]


def test_an_expired_cursor_triggers_a_snapshot(mirror):
    connector = ScriptedConnector(
        [make_terminal_page("ab", next_cursor="c1")], [CursorExpired()], [make_terminal_page("a", next_cursor="c2")]
    )
    mirror.sync(connector, name="wiki")
    assert get_counts(mirror.sync(connector, name="wiki")) == {"unchanged": 1, "deleted": 1}
    assert connector.requests[-1] == FULL_REQUEST


def test_the_cursor_can_be_taken_before_a_snapshot(mirror):
    connector = ScriptedConnector([make_terminal_page("a")], [make_terminal_page()], cursor_now=lambda: "before")
    mirror.sync(connector, name="wiki")
    mirror.sync(connector, name="wiki")
    assert connector.requests[-1].cursor == "before"


def test_fetch_confirms_each_absence(mirror):
    fetch_results = {"b": make_document("b"), "c": None, "d": Failed("d", "timed out")}
    connector = ScriptedConnector(
        [make_terminal_page("abcd")], [make_terminal_page("a")], fetch=fetch_results.__getitem__
    )
    mirror.sync(connector, name="wiki")
    with pytest.warns(SyncWarning, match="timed out"):
        mirror.sync(connector, name="wiki")
    assert list(get_bodies(mirror)) == ["a", "b", "d"]


def test_fetch_retries_a_failure_without_a_snapshot(mirror):
    connector = ScriptedConnector(
        [Failed("b", "timed out"), make_terminal_page("a", next_cursor="c1")],
        [make_terminal_page(next_cursor="c2")],
        fetch=make_document,
    )
    with pytest.warns(SyncWarning):
        mirror.sync(connector, name="wiki")
    assert mirror.sync(connector, name="wiki").mode is SyncMode.INCREMENTAL
    assert (list(get_bodies(mirror)), mirror.failures("wiki")) == (["a", "b"], ())


def test_a_changed_scope_needs_rescope(mirror):
    mirror.sync(ScriptedConnector([make_terminal_page("ab", next_cursor="c1")], scope={"space": "ENG"}), name="wiki")
    rescoped_connector = ScriptedConnector([make_terminal_page("a")], scope={"space": "OPS"})
    with pytest.raises(ConfigurationError, match="scope"):
        mirror.sync(rescoped_connector, name="wiki")
    assert mirror.sync(rescoped_connector, name="wiki", rescope=True).deleted == 1
    assert rescoped_connector.requests == [FULL_REQUEST]


def test_a_function_that_stops_early_deletes_nothing(mirror):
    mirror.sync(lambda _: [make_terminal_page("ab")], name="wiki")
    with pytest.raises(PlanError, match="snapshot_complete"):
        mirror.sync(lambda _: [make_document("a")], name="wiki")
    assert list(get_bodies(mirror)) == ["a", "b"]
