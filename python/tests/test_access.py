import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from truesync import BrokeOff, ConfigurationError, DocumentACL, Principal, SyncWarning

HR = DocumentACL("restricted", [Principal("group", "hr")])


def list_memberships():
    with closing(sqlite3.connect("truesync.db")) as connection:
        query = "SELECT member_principal, group_principal, expires_at IS NOT NULL FROM memberships ORDER BY 1"
        return connection.execute(query).fetchall()


@pytest.mark.parametrize("acl", ["group:hr", ["group:hr"], {Principal("group", "hr")}, HR])
def test_acl_takes_the_short_form(mirror, source_directory, acl):
    mirror.sync(source_directory, acl="public", acl_by_path={"b.md": acl})
    assert [document.acl for document in mirror.documents("docs")] == [DocumentACL("public"), HR]
    mirror.sync([{"id": "a", "body": "x"}], name="feed", acl=acl)
    assert mirror.get("feed", "a").acl == HR


def test_a_misspelled_acl_is_an_error(mirror, source_directory):
    with pytest.raises(ConfigurationError, match="pubilc"):
        mirror.sync(source_directory, acl="pubilc")


def test_acl_field_applies_to_records_and_loader_documents(mirror):
    records = [
        {"id": "a", "body": "x", "readers": {"hr"}},
        SimpleNamespace(id="b", page_content="x", metadata={"readers": "hr"}),
        {"id": "c", "body": "x", "readers": float("nan")},
        {"id": "d", "body": "x"},
    ]
    mirror.sync(records, name="feed", acl="public", acl_field="readers")
    nobody = DocumentACL("restricted")
    assert [document.acl for document in mirror.documents("feed")] == [HR, HR, nobody, nobody]


def test_sync_groups_takes_rows_or_a_path(mirror, tmp_path):
    rows = [("hr", "Ann@example.com"), {"group": "all", "member": Principal("group", "hr")}]
    assert mirror.sync_groups("staff", rows).added == 2
    assert list_memberships() == [("group:hr", "group:all", 0), ("user:ann@example.com", "group:hr", 0)]
    (tmp_path / "members.csv").write_text("group,member\nhr,ann@example.com\n")
    assert mirror.sync_groups("staff", tmp_path / "members.csv").deleted == 1
    assert mirror.status("staff").memberships == 1
    assert mirror.sync_groups("staff", []).deleted == 1


def test_sync_groups_passes_keywords_to_a_provider(mirror, monkeypatch):
    monkeypatch.delenv("DIRECTORY_TOKEN", raising=False)
    with pytest.raises(BrokeOff, match="DIRECTORY_TOKEN"):
        mirror.sync_groups("staff", "google:", token_env="DIRECTORY_TOKEN")


def test_rows_that_raise_or_are_invalid_start_the_expiry(mirror):
    def generate_rows():
        yield ("hr", "user:bo")
        raise TimeoutError

    mirror.sync_groups("staff", [("hr", "user:ann")])
    with pytest.raises(TimeoutError):
        mirror.sync_groups("staff", generate_rows())
    assert list_memberships() == [("user:ann", "group:hr", 1)]
    assert "TimeoutError" in mirror.status("staff").last_error
    with pytest.warns(SyncWarning, match="line 1"):
        mirror.sync_groups("staff", [{"team": "hr"}])
    assert list_memberships() == [("user:ann", "group:hr", 1)]
