import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from helpers import get_bodies, make_records

PRELUDE = """
import faulthandler, itertools, signal, sys, threading
from truesync import Mirror
faulthandler.dump_traceback_later(30, exit=True)
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@contextmanager
def start_python(script):
    """Runs `script` in a child process that exits after 30 seconds if it hangs."""
    command = [sys.executable, "-u", "-c", PRELUDE + script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def hold_source_lock(mirror):
    """Holds the lock of the source `wiki`."""
    started, release = threading.Event(), threading.Event()

    def generate_items():
        started.set()
        release.wait()
        yield from make_records("a")

    with ThreadPoolExecutor() as pool:
        future = pool.submit(mirror.sync, generate_items(), name="wiki")
        try:
            assert started.wait(30)
            yield
        finally:
            release.set()
        future.result()


def interrupt_child(child):
    child.send_signal(signal.SIGINT)
    assert child.stdout.read().endswith("KeyboardInterrupt\n")


def test_threads_share_a_mirror(mirror):
    with ThreadPoolExecutor(6) as pool:
        reports = list(pool.map(lambda name: mirror.sync(make_records(range(200)), name=name), "aabbcc"))
    assert sorted(report.added for report in reports) == [0, 0, 0, 200, 200, 200]
    assert [status.documents for status in mirror.status()] == [200] * 3


def test_a_generator_may_read_the_same_mirror(mirror):
    def generate_uppercase_records():
        for document in mirror.documents("wiki"):
            yield {"id": document.external_id, "body": document.body.upper()}

    mirror.sync(make_records(range(300)), name="wiki")
    assert mirror.sync(generate_uppercase_records(), name="wiki").updated == 300
    assert get_bodies(mirror)["7"] == "TEXT OF 7"


def test_the_gil_is_released_during_a_run(mirror):
    """The run blocks in Rust on stdin, which only another Python thread can close."""
    script = """
import os
reader, writer = os.pipe()
os.dup2(reader, 0)
def write_records():
    with open(writer, "w") as pipe:
        for number in range(2000):
            print('{"id": %d, "body": "%s"}' % (number, "x" * 200), file=pipe)
threading.Thread(target=write_records).start()
print(Mirror().sync("-", name="wiki").added)
"""
    with start_python(script) as child:
        assert child.stdout.read() == "2000\n"


def test_ctrl_c_stops_a_run_and_deletes_nothing(mirror):
    script = """
def generate_records():
    for number in itertools.count():
        if number == 1000:
            print("running")
        yield {"id": number, "body": "x"}
Mirror().sync(generate_records(), name="wiki")
"""
    mirror.sync(make_records("a"), name="wiki")
    with start_python(script) as child:
        assert child.stdout.readline() == "running\n"
        interrupt_child(child)
    assert mirror.get("wiki", "a") is not None


def test_ctrl_c_stops_the_wait_for_a_lock(mirror):
    with hold_source_lock(mirror), start_python("Mirror().sync([{'id': 'b', 'body': 'x'}], name='wiki')") as child:
        assert "waiting" in child.stdout.readline()
        interrupt_child(child)
    assert list(get_bodies(mirror)) == ["a"]
