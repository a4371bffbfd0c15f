import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timezone

import pytest
from helpers import get_ids, make_budget_records

from truesync import Caller, ConfigurationError, Principal


@pytest.fixture(autouse=True)
def documents(mirror):
    mirror.sync(make_budget_records(), name="wiki")


def search_ids(mirror, **options):
    return sorted(get_ids(mirror.search("budget", **options)))


def test_a_hit_is_a_typed_citation(mirror):
    (hit,) = mirror.search("lunch", principals=[])
    assert (hit.source_id, hit.external_id, hit.position, hit.chunk_id) == ("wiki", "open", 0, "wiki/open#0")
    assert (hit.title, hit.headings, hit.page) == ("Meals", ("Canteen",), None)
    assert (hit.source_url, hit.updated_at) == ("https://example.com/meals", datetime(2020, 1, 1, tzinfo=timezone.utc))
    assert "The lunch budget is fixed." in hit.text and hit.score > 0
    assert pickle.loads(pickle.dumps(hit)) == hit


@pytest.mark.parametrize(
    ("principals", "expected_ids"),
    [
        ([], ["open"]),
        (["user:bo"], ["open"]),
        ({"user:bo", "group:hr"}, ["open", "pay"]),
        ([Principal("group", "hr")], ["open", "pay"]),
        (Caller.OPERATOR, ["notes", "open"]),
        (Caller.UNRESTRICTED, ["notes", "open", "pay"]),
    ],
)
def test_search_and_get_document_apply_the_same_access(mirror, principals, expected_ids):
    assert search_ids(mirror, principals=principals) == expected_ids
    documents = [mirror.get_document("wiki", id_, principals=principals) for id_ in ("missing", "notes", "open", "pay")]
    assert get_ids(filter(None, documents)) == expected_ids
    assert mirror.get_document("missing", "open", principals=principals) is None


@pytest.mark.parametrize("principals", ["group:hr", "unrestricted", b"group:hr", None, [None], {"group:hr": False}])
def test_principals_of_another_type_are_rejected(mirror, principals):
    with pytest.raises(TypeError, match="principal"):
        mirror.search("budget", principals=principals)
    with pytest.raises(TypeError, match="principal"):
        mirror.get_document("wiki", "pay", principals=principals)


def test_principals_are_required(mirror):
    with pytest.raises(TypeError, match="principals"):
        mirror.search("budget")


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ({"since": "2025-01-01"}, ["pay"]),
        ({"since": date(2025, 1, 1)}, ["pay"]),
        ({"since": datetime(2025, 1, 1, 12, 30, 0, 5, tzinfo=timezone.utc)}, ["pay"]),
        ({"where": {"floor": 1, "team": "office"}}, ["open"]),
        ({"sources": "other"}, ["extra"]),
        ({"sources": iter(["wiki"]), "mode": "keyword"}, ["notes", "open", "pay"]),
    ],
)
def test_filters_apply(mirror, options, expected_ids):
    mirror.sync([{"id": "extra", "body": "Another budget.", "updated_at": "2020-01-01T00:00:00Z"}], name="other")
    assert search_ids(mirror, principals=Caller.UNRESTRICTED, **options) == expected_ids


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"principals": ["hr"]}, "KIND:IDENTIFIER"),
        ({"mode": "fuzzy"}, "mode"),
        ({"mode": "vector"}, "embeddings"),
        ({"limit": -1}, "limit"),
        ({"limit": 0}, "limit"),
        ({"since": "someday"}, "someday"),
        ({"model_name": "m"}, "embeddings="),
    ],
)
def test_an_invalid_argument_is_named(mirror, options, cause):
    with pytest.raises(ConfigurationError, match=cause):
        mirror.search("budget", **{"principals": [], **options})


def test_groups_are_expanded(mirror):
    mirror.sync_groups("staff", [("hr", "user:ann@example.com")])
    assert mirror.principals("user:ann@example.com") == ["user:ann@example.com", "group:hr"]
    assert mirror.principals([Principal("user", "bo"), "user:cy"]) == ["user:bo", "user:cy"]
    assert search_ids(mirror, principals=["user:ann@example.com"]) == ["open", "pay"]


def test_threads_search_as_different_callers(mirror):
    with ThreadPoolExecutor(4) as executor:
        results = executor.map(lambda principals: search_ids(mirror, principals=principals), [[], ["group:hr"]] * 20)
    assert list(results) == [["open"], ["open", "pay"]] * 20


def test_status_counts_the_documents_that_search_has_not_indexed(mirror):
    assert mirror.status("wiki").pending_chunks is None
    mirror.search("budget", principals=[])
    mirror.sync([{"id": "new", "body": "text"}], name="wiki", mode="incremental")
    assert (mirror.status("wiki").pending_chunks, mirror.status("wiki").pending_vectors) == (1, None)
    assert mirror.status()[0].pending_chunks == 1
