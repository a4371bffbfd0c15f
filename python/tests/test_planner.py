import json
import pickle
from types import SimpleNamespace

import pytest
from helpers import (
    InjectedError,
    get_ids,
    make_document,
    make_page,
    make_terminal_page,
    make_tombstone,
    raise_injected_error,
)

from truesync import PlanError, PollPage, SyncMode, canonical_document_id
from truesync.connectors import connector_configuration_fingerprint
from truesync.sync import ManifestEntry, SyncState, apply_sync_plan, document_fingerprint, plan_sync, stream_sync


def plan_page(state, page, source_id="wiki", mode=SyncMode.FULL, scope="scope"):
    return plan_sync(state, page, source_id=source_id, mode=mode, configuration_fingerprint=scope)


@pytest.fixture
def state():
    return plan_page(SyncState(), make_terminal_page("ab", next_cursor="c1")).state


def make_transaction(calls, **overrides):
    methods = {"generation": 1, "upsert": calls.append, "delete": calls.append, "commit": calls.append}
    return SimpleNamespace(**methods | overrides)


def test_a_snapshot_deletes_what_it_omits(state):
    plan = plan_page(state, make_terminal_page("bc", next_cursor="c2"))
    assert (plan.upserts, plan.unchanged, get_ids(plan.deletes)) == ((make_document("c"),), ("wiki/b",), ["a"])
    assert plan.deletes[0].reason == "absent_from_complete_snapshot"
    assert (plan.expected_generation, plan.state.generation, plan.state.cursor) == (1, 2, "c2")
    assert list(state.manifest) == ["wiki/a", "wiki/b"]


def test_an_incremental_page_deletes_by_tombstone_only(state):
    assert plan_page(state, make_terminal_page(tombstones=[make_tombstone("b")]), mode="incremental").deletes == (
        make_tombstone("b"),
    )


def test_an_open_run_can_be_abandoned_or_rescoped(state):
    open_state = plan_page(state, make_page("a", next_checkpoint="p2", next_cursor="c2")).state
    assert (open_state.cursor, open_state.checkpoint, open_state.full_seen) == ("c1", "p2", {"wiki/a"})
    assert open_state.active_mode is SyncMode.FULL
    abandoned, rescoped = open_state.abandon(), open_state.rescope("new")
    assert (abandoned.cursor, abandoned.active_mode, abandoned.full_seen) == ("c1", None, set())
    assert (rescoped.cursor, rescoped.configuration_fingerprint, rescoped.manifest) == (None, "new", state.manifest)


INVALID_CALLS = {
    "source_mismatch": lambda state: plan_page(state, make_terminal_page(), source_id="other"),
    "configuration_changed": lambda state: plan_page(state, make_terminal_page(), scope="other"),
    "mode_mismatch": lambda state: plan_page(
        plan_page(state, make_page("a")).state, make_terminal_page(), mode="incremental"
    ),
    "foreign_source": lambda state: plan_page(state, PollPage(upserts=[make_document(source_id="other")])),
    "duplicate_upsert": lambda state: plan_page(state, make_page("aa")),
    "duplicate_tombstone": lambda state: plan_page(state, make_page(tombstones=[make_tombstone("a")] * 2)),
    "upsert_delete_overlap": lambda state: plan_page(state, make_page("a", tombstones=[make_tombstone("a")])),
    "invalid_unchanged": lambda state: plan_page(state, make_page(unchanged=["z"])),
    "invalid_value": lambda state: plan_page(state, make_terminal_page(), mode="sideways"),
    "page_after_terminal": lambda state: list(
        stream_sync([make_terminal_page(), make_terminal_page()], state, "wiki", "full", "scope")
    ),
}


@pytest.mark.parametrize("kind", INVALID_CALLS)
def test_plan_errors_have_a_kind(state, kind):
    with pytest.raises(ValueError) as caught:
        INVALID_CALLS[kind](state)
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (type(copied), copied.kind, str(copied)) == (PlanError, kind, str(caught.value))


def test_state_round_trips_as_json(state):
    open_state = plan_page(state, make_page("c", next_checkpoint="p2")).state
    assert SyncState.from_json(json.dumps(json.loads(open_state.to_json()))) == open_state


def test_state_of_another_version_is_rejected(state):
    with pytest.raises(PlanError):
        SyncState.from_json(json.dumps(json.loads(state.to_json()) | {"version": 999}))


def test_state_built_by_keyword_is_planned_against():
    entry = ManifestEntry(
        fingerprint=document_fingerprint(make_document()), revision="r", source_id="wiki", external_id="a"
    )
    plan = plan_page(SyncState(source_id="wiki", manifest={"wiki/a": entry}, generation=7), make_terminal_page("a"))
    assert (plan.unchanged, plan.expected_generation) == (("wiki/a",), 7)
    with pytest.raises(PlanError):
        SyncState(manifest={"wrong": entry})


def test_the_manifest_is_a_read_only_mapping(state):
    assert (len(state.manifest), state.manifest["wiki/a"].external_id, state.manifest.get("wiki/z")) == (2, "a", None)
    with pytest.raises(TypeError):
        del state.manifest["wiki/a"]


def test_stream_sync_is_lazy_and_carries_state():
    pages = iter([make_page("a"), make_page("b"), make_terminal_page("c")])
    plans = stream_sync(pages, SyncState(), source_id="wiki", mode="full")
    assert get_ids(next(plans).upserts) == ["a"]
    assert next(pages) == make_page("b")
    assert list(next(plans).state.manifest) == ["wiki/a", "wiki/c"]


def test_stream_sync_needs_a_page():
    with pytest.raises(PlanError):
        list(stream_sync([], SyncState(), "wiki", "full"))


def test_an_exception_from_pages_or_upserts_propagates():
    with pytest.raises(InjectedError):
        list(stream_sync(map(raise_injected_error, "a"), SyncState(), "wiki", "full"))
    with pytest.raises(InjectedError):
        PollPage(upserts=map(raise_injected_error, "a"))


@pytest.mark.parametrize("generation", [1, lambda: 1])
def test_apply_upserts_deletes_and_commits(state, generation):
    calls, plan = [], plan_page(state, make_terminal_page("bc"))
    apply_sync_plan(plan, transaction=make_transaction(calls, generation=generation))
    assert calls == [make_document("c"), plan.deletes[0], plan.state]


def test_apply_writes_nothing_at_another_generation(state):
    calls = []
    with pytest.raises(PlanError) as caught:
        apply_sync_plan(plan_page(state, make_terminal_page("bc")), make_transaction(calls, generation=2))
    assert (caught.value.kind, calls) == ("generation_mismatch", [])


@pytest.mark.parametrize("method", ["generation", "upsert", "delete", "commit"])
def test_an_exception_in_a_transaction_propagates(state, method):
    calls, plan = [], plan_page(state, make_terminal_page("bc"))
    with pytest.raises(InjectedError):
        apply_sync_plan(plan, make_transaction(calls, **{method: raise_injected_error}))
    assert plan.state not in calls


def test_an_async_transaction_is_rejected(state):
    async def upsert(_):
        pass

    with pytest.raises(TypeError, match="async"):
        apply_sync_plan(plan_page(state, make_terminal_page("c")), make_transaction([], upsert=upsert))


def test_a_configuration_fingerprint_depends_only_on_content():
    fingerprint = connector_configuration_fingerprint
    assert fingerprint({"a": 1, "b": 2}) == fingerprint('{"b": 2, "a": 1}') != fingerprint({"a": 1, "b": 3})


def test_a_replayed_terminal_page_deletes_nothing_even_from_a_saved_state():
    terminal_page = make_terminal_page("b", next_cursor="c1")
    state = plan_page(plan_page(SyncState(), make_page("a", next_checkpoint="2")).state, terminal_page).state
    for restored in (state, SyncState.from_json(state.to_json()), pickle.loads(pickle.dumps(state))):
        replay = plan_page(restored, terminal_page)
        assert (list(replay.deletes), len(replay.warnings)) == ([], 1)
    assert get_ids(plan_page(state, make_terminal_page("b", next_cursor="c2")).deletes) == ["a"]


def test_whitespace_around_a_source_id_or_fingerprint_is_ignored(state):
    assert not plan_page(state, make_terminal_page("ab", next_cursor="c2"), source_id=" wiki\n", scope="scope ").upserts
    assert (
        canonical_document_id(" wiki ", "a") == canonical_document_id("wiki", "a") != canonical_document_id("wiki", "b")
    )
