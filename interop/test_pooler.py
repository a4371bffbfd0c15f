"""Tests with PgBouncer."""

import os
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

POSTGRES_URL = os.environ.get("TRUESYNC_TEST_POSTGRES", "")

pytestmark = pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL: run under scripts/with-postgres")


def run_query(url, statement):
    return subprocess.run(["psql", "-XqAtc", statement, url], capture_output=True, text=True, check=False).stdout


@pytest.fixture
def url(request, find_program, wait_until):
    """A new database behind PgBouncer, whose pool mode is the parameter."""
    name = f"pooled_{uuid.uuid4().hex}"
    run_query(POSTGRES_URL, f"CREATE DATABASE {name}")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.NamedTemporaryFile("w", suffix=".ini", dir="/tmp") as config:
        config.write(
            f"[databases]\n* = host=127.0.0.1 port={urlsplit(POSTGRES_URL).port} user=truesync\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {request.param}\n"
        )
        config.flush()
        os.chmod(config.name, 0o644)
        # PgBouncer refuses to run as root.
        user_options = ["--user", "nobody"] if os.getuid() == 0 else []
        with subprocess.Popen([find_program("pgbouncer"), "--quiet", *user_options, config.name]) as pooler:
            pooled_url = f"postgres://truesync@127.0.0.1:{port}/{name}"
            wait_until(lambda: run_query(pooled_url, "SELECT 1"))
            Path("feed.jsonl").write_text('{"id": "a", "body": "alpha"}')
            yield pooled_url
            pooler.kill()


@pytest.mark.parametrize("url", ["session"], indirect=True)
def test_session_mode_works(url, run_truesync):
    assert [run_truesync("sync", "feed.jsonl", "--db", url)[0]["added"] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("url", ["transaction"], indirect=True)
def test_transaction_mode_error_names_pgbouncer_and_leaves_no_session_state(url, run_truesync):
    run_truesync("sync", "feed.jsonl", "--db", url, code=2, message="PgBouncer")
    assert run_query(url, "SHOW enable_seqscan") == "on\n"
    assert run_query(url, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "0\n"
