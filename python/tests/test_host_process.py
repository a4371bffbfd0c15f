"""A Mirror shares its process with another copy of SQLite, and with forks."""

import os
import signal
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing

import pytest
from helpers import get_bodies, make_records

from truesync import Mirror, TruesyncError

POSTGRES_URL = os.environ.get("TRUESYNC_TEST_POSTGRES", "")
ROUND_COUNT = 25

# Each process appends one document per run, so a lost commit is a missing id.
STRESS_SCRIPT = """
import faulthandler, os, sqlite3, subprocess, sys, threading
from truesync import Mirror
faulthandler.dump_traceback_later(120, exit=True)
round_count = int(sys.argv[1])
mirror = Mirror()
is_done = threading.Event()

def append_document(target, name, external_id):
    assert target.sync([{"id": external_id, "body": "x" * 5000}], name=name, mode="incremental").added == 1

def read_once():
    connection = sqlite3.connect("truesync.db", timeout=60)
    connection.execute("SELECT count(*) FROM documents").fetchone()
    connection.close()
    open("truesync.db", "rb").close()

def repeat_until_done(action):
    for number in range(10**9):
        if is_done.is_set():
            return
        action(number)

def generate_items(number):
    yield {"id": f"{number}a", "body": "x"}
    read_once()
    if (child := os.fork()) == 0:
        append_document(mirror if number % 2 else Mirror(), "forked", number)
        mirror.close()
        os._exit(0)
    command = [sys.executable, "-m", "truesync", "sync", "-", "--name", "other"]
    subprocess.run(command, input=f'{{"id": {number}, "body": "x"}}', text=True, check=True, stdout=subprocess.DEVNULL)
    assert os.waitpid(child, 0)[1] == 0
    yield {"id": f"{number}b", "body": "x"}

written = []
def write_once(number):
    append_document(mirror, "threaded", number)
    written.append(number)

threads = [threading.Thread(target=repeat_until_done, args=[action]) for action in (lambda _: read_once(), write_once)]
for thread in threads:
    thread.start()
try:
    for number in range(round_count):
        mirror.sync(generate_items(number), name="main", mode="incremental")
finally:
    is_done.set()
    for thread in threads:
        thread.join()
print(len(written), flush=True)
os._exit(0)
"""

LOCK_HOLDER_SCRIPT = """
import os, signal, sys, time
from truesync import Mirror
def generate_items():
    if (child := os.fork()) == 0:
        os.close(1)
        time.sleep(600)
    print(child, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
    yield
Mirror(sys.argv[1]).sync(generate_items(), name="wiki")
"""


def test_no_commit_is_lost_with_sqlite3_readers_forks_and_a_second_process():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", STRESS_SCRIPT, str(ROUND_COUNT)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    with closing(sqlite3.connect("truesync.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        counts = dict(connection.execute("SELECT source_id, count(*) FROM documents GROUP BY 1"))
    assert counts == {
        "main": 2 * ROUND_COUNT,
        "forked": ROUND_COUNT,
        "other": ROUND_COUNT,
        "threaded": int(result.stdout),
    }


@pytest.mark.parametrize(
    "store", ["sqlite", pytest.param("postgres", marks=pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL"))]
)
def test_the_lock_is_released_when_its_holder_is_killed_despite_a_forked_child(store):
    database = "truesync.db"
    if store == "postgres":
        name = f"fork_{uuid.uuid4().hex}"
        subprocess.run(["psql", "-Xq", "-c", f"CREATE DATABASE {name}", POSTGRES_URL], check=True)
        database = f"{POSTGRES_URL.rpartition('/')[0]}/{name}"
    holder = subprocess.run([sys.executable, "-c", LOCK_HOLDER_SCRIPT, database], stdout=subprocess.PIPE, check=False)
    try:
        command = [sys.executable, "-m", "truesync", "sync", "-", "--name", "wiki", "--db", database]
        subprocess.run(command, input=b'{"id": "a", "body": "x"}', check=True, timeout=60)
    finally:
        os.kill(int(holder.stdout), signal.SIGKILL)
    with Mirror(database) as mirror:
        assert get_bodies(mirror) == {"a": "x"}


def test_a_deleted_file_fails_one_call_and_is_then_created_again(mirror):
    mirror.sync(make_records("a"), name="wiki")
    os.remove("truesync.db")
    with pytest.raises(TruesyncError, match="deleted or replaced"):
        mirror.sync(make_records("ab"), name="wiki")
    assert mirror.sync(make_records("ab"), name="wiki").added == 2
