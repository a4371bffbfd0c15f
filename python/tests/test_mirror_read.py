import pytest
from helpers import get_ids, make_records

from truesync import ConfigurationError, Mirror, TruesyncError


def test_documents_and_changes_span_many_pages(mirror):
    names = [f"{number:04}" for number in range(2500)]
    mirror.sync(make_records(reversed(names)), name="wiki")
    assert get_ids(mirror.documents("wiki")) == sorted(get_ids(mirror.changes("wiki"))) == names


def test_changes_resume_from_a_saved_generation(mirror):
    mirror.sync(make_records("abc"), name="wiki")
    since = mirror.changes("wiki").generation
    mirror.sync(make_records("bcd"), name="wiki")
    changes = mirror.changes("wiki", since=since)
    deleted, added = sorted(changes, key=lambda change: change.external_id)
    assert (deleted.op, deleted.document, deleted.reason) == ("delete", None, "absent_from_complete_snapshot")
    assert deleted.deleted_at.tzinfo is not None
    assert (added.op, added.document.body) == ("upsert", "text of d")
    assert (mirror.last_change("wiki", "a"), mirror.get("wiki", "a"), mirror.get("wiki", "z")) == (deleted, None, None)
    assert list(mirror.changes("wiki", since=changes.generation)) == []


def test_status_and_verify_from_another_mirror(mirror):
    report = mirror.sync(make_records("ab"), name="wiki")
    with Mirror() as other:
        (status,), verified = other.status(), other.verify("wiki")
    assert (status.source, status.documents, status.generation, status.last_error) == (
        "wiki",
        2,
        report.generation,
        None,
    )
    assert status.last_success.tzinfo is not None
    assert (verified.checked, verified.damaged) == (2, {})


def test_remove_drops_one_source(mirror):
    mirror.sync(make_records("a"), name="wiki")
    mirror.sync(make_records("a"), name="other")
    mirror.close()
    mirror.remove("wiki")
    assert [status.source for status in mirror.status()] == ["other"]


@pytest.mark.parametrize("method", ["documents", "changes", "failures", "status", "verify", "remove"])
def test_an_unknown_source_is_an_error(mirror, method):
    with pytest.raises(TruesyncError, match="wikki"):
        getattr(mirror, method)("wikki")


def test_a_position_stays_valid_after_remove_until_purge(mirror):
    mirror.sync(make_records("ab"), name="wiki")
    position = mirror.changes("wiki").position
    assert list(mirror.changes("wiki", since=position)) == []
    mirror.remove("wiki")
    assert [change.reason for change in mirror.changes("wiki", since=position)] == ["source_removed"] * 2
    mirror.remove("wiki", purge=True)
    for unknown_position in (position, 999, -1, "latest"):
        with pytest.raises(ConfigurationError, match="position"):
            mirror.changes("wiki", since=unknown_position)
