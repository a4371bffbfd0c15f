"""Messages name Python's keywords and methods, never a flag or a command."""

import http.server
import pickle
import re
import threading
import warnings
from pathlib import Path

import pytest
from helpers import make_document, make_records

from truesync import (
    BrokeOff,
    ConfigurationError,
    CursorExpired,
    Mirror,
    PlanError,
    PollPage,
    SearchWarning,
    SyncWarning,
    TruesyncError,
    errors,
)

COMMAND_LINE_PATTERN = re.compile(r"--[a-z][a-z]|`truesync |::")


def sync_file(mirror, name, content):
    Path("files").mkdir()
    Path("files", name).write_bytes(content)
    mirror.sync("files" if name.endswith(".txt") else f"files/{name}")


def open_other_file(_):
    Path("other.db").write_text("not a database" * 100)
    Mirror("other.db")


def read_deleted_database(mirror):
    mirror.close()
    Path("truesync.db").unlink()
    mirror.status()


def write_deleted_database(mirror):
    Path("truesync.db").unlink()
    mirror.sync(make_records("b"), name="wiki")


def change_scope(mirror):
    sync_file(mirror, "a.txt", b"alpha")
    mirror.sync("files", include="*.md")


def raise_cursor_expired(_):
    raise CursorExpired


def poll_other_source(_):
    yield PollPage(upserts=[make_document(source_id="other")], snapshot_complete=True)


def search_with_another_model(mirror):
    mirror.derive(embeddings=embed_texts, model_name="stored")
    with warnings.catch_warnings():
        warnings.simplefilter("error", SearchWarning)
        mirror.search("a", principals=[], embeddings=embed_texts, model_name="other")


def embed_texts(texts):
    return [[1.0, len(text)] for text in texts]


CASES = [
    (ConfigurationError, "pass another db to Mirror()", lambda _: Mirror("missing/a.db")),
    (ConfigurationError, "pass another db to Mirror()", open_other_file),
    (ConfigurationError, "Mirror.sync() first", read_deleted_database),
    (ConfigurationError, "name=", lambda mirror: mirror.sync("-")),
    (ConfigurationError, "name=", lambda mirror: mirror.sync([], name="")),
    (ConfigurationError, "neither a directory", lambda mirror: mirror.sync("/dev/null")),
    (ConfigurationError, "Mirror.status()", lambda mirror: mirror.failures("unknown")),
    (ConfigurationError, "since=0", lambda mirror: mirror.changes("wiki", since=10**6)),
    (ConfigurationError, "rescope=True", change_scope),
    (TruesyncError, "run again", write_deleted_database),
    (BrokeOff, "expired", lambda mirror: mirror.sync(raise_cursor_expired, name="connector")),
    (PlanError, "other", lambda mirror: mirror.sync(poll_other_source, name="connector")),
    (SyncWarning, "`id_field`", lambda mirror: mirror.sync([{"body": "text"}], name="records")),
    (SyncWarning, "`body_field`", lambda mirror: mirror.sync([{"id": "a"}], name="records")),
    (SyncWarning, "`id_field`", lambda mirror: sync_file(mirror, "a.csv", b"one,two\n1,2\n")),
    (SyncWarning, "`encoding`", lambda mirror: sync_file(mirror, "a.txt", b"caf\xe9")),
    (SearchWarning, "`embeddings`", search_with_another_model),
    (SyncWarning, "allow_deletes=1", lambda mirror: mirror.sync([], name="wiki")),
]


@pytest.mark.parametrize(("error_class", "expected_text", "action"), CASES)
def test_a_message_names_the_next_step_and_no_flag(mirror, error_class, expected_text, action):
    mirror.sync(make_records("a"), name="wiki")
    with pytest.raises(error_class) as raised:
        action(mirror)
    assert expected_text in str(raised.value)
    assert not COMMAND_LINE_PATTERN.search(str(raised.value))


def test_the_cases_cover_every_class_that_truesync_raises():
    classes = {value for value in vars(errors).values() if isinstance(value, type) and issubclass(value, Exception)}
    assert {error_class for error_class, _, _ in CASES} == classes - {CursorExpired}


class RateLimitHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(429)
        self.send_header("Retry-After", "3600")
        self.send_header("Content-Length", "0")
        self.end_headers()


def test_broke_off_has_the_delay_of_a_rate_limit(mirror):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), RateLimitHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(BrokeOff) as raised:
            mirror.sync("github:o/r", base_url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    assert raised.value.retry_after == pytest.approx(3600, abs=60)
    assert pickle.loads(pickle.dumps(raised.value)).retry_after == raised.value.retry_after

    with pytest.raises(BrokeOff) as raised:
        mirror.sync(raise_cursor_expired, name="connector")
    assert raised.value.retry_after is None
