import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from helpers import (
    InjectedError,
    get_bodies,
    get_counts,
    make_document,
    make_page,
    make_records,
    make_terminal_page,
    make_tombstone,
)

from truesync import ConfigurationError, DocumentACL, Failed, PlanError, Principal, SyncWarning


def test_a_directory_is_synced(mirror, source_directory):
    assert get_counts(mirror.sync(source_directory)) == {"added": 2}
    (source_directory / "a.txt").write_text("altered")
    (source_directory / "b.md").unlink()
    assert get_counts(mirror.sync(str(source_directory))) == {"updated": 1, "deleted": 1}
    assert get_bodies(mirror, "docs") == {"a.txt": "altered"}


def test_a_changed_scope_needs_rescope(mirror, source_directory):
    mirror.sync(source_directory)
    with pytest.raises(ConfigurationError, match="include"):
        mirror.sync(source_directory, include="*.md")
    assert get_counts(mirror.sync(source_directory, include="*.md", rescope=True)) == {"unchanged": 1, "deleted": 1}


def test_a_file_with_other_field_names(mirror):
    Path("faq.jsonl").write_text('{"key": 1, "answer": "yes"}\n')
    mirror.sync("faq.jsonl", id_field="key", body_field="answer")
    assert get_bodies(mirror, "faq") == {"1": "yes"}


def test_knowledge_documents_round_trip(mirror):
    acl = DocumentACL("restricted", [Principal("group", "eng")])
    document = make_document(
        title="T", revision="7", acl=acl, updated_at="2024-01-01T00:00:00Z", metadata={"n": 2**70 + 1}
    )
    mirror.sync([document], name="wiki")
    assert mirror.get("wiki", "a") == document
    assert get_counts(mirror.sync([document], name="wiki")) == {"unchanged": 1}


def test_dicts_are_records(mirror):
    mirror.sync([{"ID": 7, "text": "x", "day": date(2024, 1, 2), "n": float("nan")}], name="wiki")
    assert mirror.get("wiki", "7").metadata == {"day": "2024-01-02", "n": None}


def test_a_default_acl_is_for_documents_without_one(mirror):
    items = [*make_records("a"), {"id": "b", "body": "x", "acl": DocumentACL("public")}]
    mirror.sync(items, name="wiki", acl=DocumentACL("restricted"))
    assert [document.acl.visibility for document in mirror.documents("wiki")] == ["restricted", "public"]


def test_incremental_deletes_by_tombstone_only(mirror):
    mirror.sync(make_records("abc"), name="wiki")
    mirror.sync([make_tombstone("a"), {"id": "b", "deleted": True}], name="wiki", mode="incremental")
    assert list(get_bodies(mirror)) == ["c"]


def test_a_dry_run_writes_nothing(mirror):
    mirror.sync(make_records("ab"), name="wiki")
    assert get_counts(mirror.sync(make_records("bc"), name="wiki", dry_run=True)) == {
        "added": 1,
        "unchanged": 1,
        "deleted": 1,
    }
    assert list(get_bodies(mirror)) == ["a", "b"]


@pytest.mark.parametrize("error", [InjectedError("secret"), KeyboardInterrupt()])
def test_an_iterator_that_raises_deletes_nothing(mirror, error):
    def generate_then_raise():
        yield from make_records("c")
        raise error

    mirror.sync(make_records("ab"), name="wiki")
    with pytest.raises(type(error)) as caught:
        mirror.sync(generate_then_raise(), name="wiki")
    assert caught.value is error
    assert list(get_bodies(mirror)) == ["a", "b", "c"]
    assert "secret" not in mirror.status("wiki").last_error


@pytest.mark.parametrize(
    ("pages", "kind"), [([make_page("a")], "no_terminal_page"), ([make_terminal_page("a")] * 2, "page_after_terminal")]
)
def test_pages_must_end_with_the_terminal_one(mirror, pages, kind):
    mirror.sync([make_terminal_page("ab")], name="wiki")
    with pytest.raises(PlanError) as caught:
        mirror.sync(pages, name="wiki")
    assert (caught.value.kind, list(get_bodies(mirror))) == (kind, ["a", "b"])


def test_held_deletes_warn_until_approved(mirror):
    mirror.sync(make_records(range(20)), name="wiki")
    with pytest.warns(SyncWarning, match="allow_deletes=19") as caught:
        assert mirror.sync(make_records([0]), name="wiki").needs_attention
    assert (caught[0].filename, mirror.status("wiki").held, len(get_bodies(mirror))) == (__file__, 19, 20)
    assert mirror.sync(make_records([0]), name="wiki", allow_deletes=19).deleted == 19


@pytest.mark.parametrize("item", [Failed("a", "timed out"), {"id": "a", "body": "new", "x": object()}])
def test_a_failure_warns_and_keeps_the_last_good_version(mirror, item):
    mirror.sync(make_records("a"), name="wiki")
    with pytest.warns(SyncWarning, match="timed out|no JSON form"):
        report = mirror.sync([item], name="wiki")
    assert [(failure.kind, failure.subject) for failure in report.failures] == [("document", "a")]
    assert (mirror.failures("wiki"), get_bodies(mirror)) == (report.failures, {"a": "text of a"})
    mirror.sync(make_records("a"), name="wiki")
    assert mirror.failures("wiki") == ()


def test_an_item_without_an_id_stops_deletes(mirror):
    mirror.sync(make_records("ab"), name="wiki")
    with pytest.warns(SyncWarning, match="incomplete"):
        mirror.sync([*make_records("a"), {"body": "whose?"}], name="wiki")
    assert list(get_bodies(mirror)) == ["a", "b"]


@pytest.mark.parametrize("settings", [{}, {"name": "wiki", "mode": "sideways"}, {"name": "wiki", "incldue": "*"}])
def test_invalid_settings_write_nothing(mirror, settings):
    with pytest.raises(ConfigurationError):
        mirror.sync(make_records("a"), **settings)
    assert mirror.status() == ()


@pytest.mark.parametrize("source", [{"id": "a"}, 7, ["text"]])
def test_invalid_types_are_rejected(mirror, source):
    with pytest.raises(TypeError, match="cannot sync"):
        mirror.sync(source, name="wiki")


def test_a_sqlite_cursor_is_read_on_its_own_thread(mirror):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        mirror.sync(connection.execute("select 1 as id, 'one' as body union select 2, 'two'"), name="wiki")
    assert get_bodies(mirror) == {"1": "one", "2": "two"}


def test_an_acl_is_stored_and_applies_even_if_the_source_is_missing(mirror, source_directory):
    mirror.sync(source_directory, acl={"visibility": "public"})
    assert mirror.sync(source_directory, checksum=True).unchanged == 2
    assert mirror.get("docs", "a.txt").acl.visibility == "public"
    with pytest.raises(ConfigurationError):
        mirror.sync(source_directory / "missing", name="docs", acl={"visibility": "restricted"})
    assert mirror.get("docs", "a.txt").acl.visibility == "restricted"


def test_a_report_names_credential_files_and_the_cause_of_a_hold(mirror, source_directory):
    (source_directory / "id_rsa").write_text("secret")
    assert mirror.sync(source_directory).credential_files == ("id_rsa",)
    with pytest.warns(SyncWarning, match="the listing is empty"):
        mirror.sync(make_records("a"), name="wiki")
        assert mirror.sync([], name="wiki").held_reason == mirror.status("wiki").held_reason is not None
