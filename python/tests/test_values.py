import copy
import json
import pickle
from datetime import datetime, timedelta, timezone

import pytest
from helpers import make_document, make_page, make_tombstone

from truesync import ChangeHint, DocumentACL, KnowledgeDocument, PlanError, PollPage, Principal, SyncMode
from truesync.sync import ManifestEntry, SyncState, document_fingerprint, plan_sync

ENG, ANN = Principal("group", "eng"), Principal("user", "ann")
VALUE_FACTORIES = {
    "principal": lambda text: Principal(kind="user", identifier=text),
    "acl": lambda text: DocumentACL(visibility="restricted", principals=[ENG, Principal("user", text)]),
    "document": lambda text: make_document(
        text, title="T", updated_at="2024-01-02T03:04:05.123456789Z", metadata={"n": [2**70, 1.5, None]}
    ),
    "tombstone": make_tombstone,
    "page": lambda text: make_page(text, tombstones=[make_tombstone("z")], unchanged=["u"], next_cursor="c"),
    "hint": lambda text: ChangeHint(provider="p", aggregate_key=text, event_type="e", metadata={"k": 1}),
    "entry": lambda text: ManifestEntry(fingerprint="f", revision="r", source_id="wiki", external_id=text),
    "state": lambda text: plan_sync(SyncState(), make_page(text, next_checkpoint="2"), "wiki", "full").state,
    "plan": lambda text: plan_sync(SyncState(), make_page(text, next_cursor="c"), "wiki", "full"),
}
parametrize_values = pytest.mark.parametrize("make_value", VALUE_FACTORIES.values(), ids=VALUE_FACTORIES)


@parametrize_values
def test_values_are_immutable(make_value):
    value = make_value("a")
    for name in (*value.__match_args__, "other"):
        with pytest.raises(AttributeError):
            setattr(value, name, None)


@parametrize_values
def test_values_compare_and_hash_by_content(make_value):
    assert make_value("a") == make_value("a") != make_value("b")
    assert make_value("a") != "a"
    assert len({make_value("a"), make_value("a"), make_value("b")}) == 2


@parametrize_values
def test_values_survive_pickle_and_copy(make_value):
    value = make_value("a")
    assert pickle.loads(pickle.dumps(value)) == copy.deepcopy(value) == value


@parametrize_values
def test_values_are_rebuilt_from_their_fields(make_value):
    value = make_value("a")
    assert type(value)(**{name: getattr(value, name) for name in value.__match_args__}) == value


def test_a_document_takes_keywords_only():
    with pytest.raises(TypeError):
        KnowledgeDocument("wiki", "a", "title", "body")


def test_defaults_and_derived_fields():
    document = make_document("a/b c")
    assert document.revision == document.provider_revision == document.content_digest
    assert document.document_id == make_tombstone("a/b c").document_id == "wiki/a%2Fb%20c"
    assert (document.updated_at, document.metadata, document.acl.visibility) == (None, {}, "connector_scope")


def test_sequences_are_tuples():
    poll_page = make_page("ab", tombstones=[make_tombstone("c")], unchanged=["d"])
    assert (poll_page.upserts, poll_page.tombstones, poll_page.unchanged) == (
        (make_document("a"), make_document("b")),
        (make_tombstone("c"),),
        ("d",),
    )
    assert DocumentACL("restricted", [ANN, ENG, ANN]).principals == (ENG, ANN)


def test_metadata_is_a_read_only_copy():
    metadata = {"tags": ["x"]}
    document = make_document(metadata=metadata)
    metadata["tags"].append("y")
    document.metadata["tags"].append("z")
    with pytest.raises(TypeError):
        document.metadata["new"] = 1
    assert json.dumps(document.metadata) == '{"tags": ["x"]}'


def test_repr_shows_what_is_set_and_stays_short():
    assert repr(make_tombstone("a")) == "Tombstone(source_id='wiki', external_id='a', reason='provider_deleted')"
    assert repr(make_page("abcdefg")) == "PollPage(upserts=<7 items>)"
    assert len(repr(make_document(body="x" * 10_000))) < 600


@pytest.mark.parametrize("number", [2**53, 2**64, -(2**100)])
def test_big_integers_are_exact(number):
    first, second = make_document(metadata={"n": number}), make_document(metadata={"n": number + 1})
    assert second.metadata["n"] == number + 1
    assert document_fingerprint(first) != document_fingerprint(second)


def test_key_order_does_not_change_the_fingerprint():
    assert document_fingerprint(make_document(metadata={"a": 1, "b": 2})) == document_fingerprint(
        make_document(metadata={"b": 2, "a": 1})
    )


def test_times_are_instants():
    utc_plus_two = datetime(2024, 1, 1, 14, tzinfo=timezone(timedelta(hours=2)))
    assert make_document(updated_at=utc_plus_two) == make_document(updated_at="2024-01-01T12:00:00Z")
    assert make_document(updated_at=utc_plus_two).updated_at.startswith("2024-01-01T12:00:00")


@pytest.mark.parametrize(
    "fields",
    [{"external_id": " "}, {"revision": ""}, {"updated_at": datetime(2024, 1, 1)}, {"metadata": {"n": float("nan")}}],
)
def test_invalid_values_are_rejected(fields):
    with pytest.raises(PlanError) as caught:
        make_document(**fields)
    assert caught.value.kind == "invalid_value"


def test_invalid_types_are_rejected():
    with pytest.raises(TypeError, match="no JSON form"):
        make_document(metadata={"x": object()})
    with pytest.raises(TypeError, match="not one string"):
        PollPage(unchanged="abc")


def test_mode_is_a_string_enum():
    assert SyncMode("full") is SyncMode.FULL
    assert SyncMode.STREAM == f"{SyncMode.STREAM}" == "stream"
