import os
import subprocess
import traceback
import uuid

import pytest
from helpers import get_bodies, get_counts, get_ids, make_records

from truesync import Mirror, TruesyncError

POSTGRES_URL = os.environ.get("TRUESYNC_TEST_POSTGRES", "")
PASSWORD = "scratch-only"

pytestmark = pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL: run under scripts/with-postgres")


@pytest.fixture
def url():
    """The URL of a new database, which is deleted with the temporary server."""
    name = f"python_{uuid.uuid4().hex}"
    subprocess.run(["psql", "-Xq", "-c", f"CREATE DATABASE {name}", POSTGRES_URL], check=True)
    return f"{POSTGRES_URL.rpartition('/')[0]}/{name}"


def with_password(url, password):
    return url.replace("truesync@", f"guarded:{password}@")


def test_a_sync_is_read_back_by_another_mirror(url, tmp_path):
    with Mirror(url) as mirror:
        first = mirror.sync(make_records("abc"), name="wiki")
        second = mirror.sync(make_records("bcd"), name="wiki")
    assert (get_counts(first), get_counts(second)) == ({"added": 3}, {"added": 1, "unchanged": 2, "deleted": 1})
    with Mirror(url) as other:
        assert get_bodies(other) == {external_id: f"text of {external_id}" for external_id in "bcd"}
        assert sorted(get_ids(other.changes("wiki", since=first.generation))) == ["a", "d"]
        assert (other.get("wiki", "a"), other.last_change("wiki", "a").op) == (None, "delete")
        assert (other.status("wiki").documents, other.verify("wiki").damaged) == (3, {})
    assert list(tmp_path.iterdir()) == []


def test_a_mirror_does_not_show_its_password(url):
    with Mirror(with_password(url, PASSWORD)) as mirror:
        report = mirror.sync(make_records("a"), name="wiki")
        assert report.added == 1
        assert PASSWORD not in f"{mirror} {mirror!r} {report!r} {mirror.status()!r}"


@pytest.mark.parametrize(("query", "cause"), [("", "authentication failed"), ("?sslmode=sometimes", "sslmode")])
def test_an_error_does_not_show_the_password(url, query, cause):
    invalid_url = with_password(url, "hunter2") + query
    with pytest.raises(TruesyncError, match=cause) as raised, Mirror(invalid_url) as mirror:
        mirror.sync(make_records("a"), name="wiki")
    assert "hunter2" not in "".join(traceback.format_exception(raised.type, raised.value, raised.tb))
