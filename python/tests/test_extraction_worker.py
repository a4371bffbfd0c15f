"""PDF, Office and HTML files are parsed in worker processes that never run the host program."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from helpers import get_bodies

import truesync

PACKAGE_DIRECTORY = Path(truesync.__file__).parent
EXPECTED_BODIES = {"page.html": "# Refunds"}

# It has no `__main__` guard, so a second run would append a second line to `runs`.
SYNC_SCRIPT = """
import os, sys, warnings
warnings.simplefilter("ignore")
print("run", file=open("runs", "a"), flush=True)
{setup}
from truesync import Mirror
mirror = Mirror()
for failure in mirror.sync("docs").failures:
    print(failure)
{epilogue}
"""

LIST_WORKERS_SCRIPT = """
import glob
def list_workers():
    paths = glob.glob("/proc/[0-9]*/status")
    return [os.path.dirname(path) for path in paths if f"PPid:\\t{os.getpid()}\\n" in read_text(path)]
def read_text(path):
    try:
        return open(path).read()
    except OSError:
        return ""
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(autouse=True)
def html_file(isolated_environment):
    Path("docs").mkdir()
    Path("docs/page.html").write_text("<h1>Refunds</h1>")


@pytest.fixture(params=["preloaded", "imported"])
def package_root(request, tmp_path):
    """The directory that contains the package. `LD_PRELOAD` cannot name a path that contains a space."""
    if request.param == "preloaded":
        return PACKAGE_DIRECTORY.parent
    shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "site packages/truesync")
    return tmp_path / "site packages"


def run_sync(package_root, setup="", epilogue="", interpreter=sys.executable, **variables):
    Path("host.py").write_text(SYNC_SCRIPT.format(setup=setup, epilogue=epilogue))
    environment = {**os.environ, "PYTHONPATH": str(package_root), **variables}
    result = subprocess.run([interpreter, "host.py"], env=environment, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    assert Path("runs").read_text() == "run\n"
    return result.stdout


def test_the_command_extracts_files(mirror):
    subprocess.run([Path(sysconfig.get_path("scripts"), "truesync"), "sync", "docs"], check=True)
    assert get_bodies(mirror, "docs") == EXPECTED_BODIES


@pytest.mark.parametrize(
    "setup",
    [
        "",
        "sys.executable = ''",
        "sys.executable = None",
        "sys.executable = '/usr/bin/uwsgi'",
        "sys.base_exec_prefix = '/nonexistent'",
        "os.environ['PYTHONHOME'] = sys.base_prefix",
    ],
)
def test_a_script_extracts_files_and_runs_once(mirror, package_root, setup):
    Path("importlib.py").write_text("raise SystemExit('imported from the working directory')")
    assert run_sync(package_root, setup=f"del sys.path[0]\n{setup}") == ""
    assert get_bodies(mirror, "docs") == EXPECTED_BODIES


def test_a_script_in_a_virtual_environment_with_a_copied_interpreter_extracts_files(mirror, package_root):
    venv.create("environment", symlinks=False)
    assert run_sync(package_root, interpreter="environment/bin/python") == ""
    assert get_bodies(mirror, "docs") == EXPECTED_BODIES


def test_a_frozen_application_is_not_run_again_and_the_failure_is_not_cached(mirror):
    # Nothing is cached for a file whose timestamps are recent.
    setup = "import time; time.sleep(2.5); sys.frozen = True; sys.base_exec_prefix = '/nonexistent'"
    assert "has no worker program" in run_sync(PACKAGE_DIRECTORY.parent, setup=setup)
    assert mirror.sync("docs").added == 1


@linux_only
def test_a_worker_inherits_no_secret_or_descriptor(package_root):
    setup = LIST_WORKERS_SCRIPT + "os.set_inheritable(os.open('inherited', os.O_CREAT), True)"
    epilogue = """
[worker] = list_workers()
print(read_text(f"{worker}/environ"), *map(os.readlink, glob.glob(f"{worker}/fd/*")))
"""
    output = run_sync(package_root, setup=setup, epilogue=epilogue, API_TOKEN="hunter2")
    assert "TRUESYNC_EXTRACT_WORKER=1" in output and "socket:" in output
    assert "hunter2" not in output and "/inherited" not in output and "truesync.db" not in output


@linux_only
def test_a_forked_host_starts_its_own_worker_and_leaves_the_parents_running(mirror):
    epilogue = """
[worker] = list_workers()
if (child := os.fork()) == 0:
    report = mirror.sync("docs", name="child")
    os._exit(0 if (report.added, len(list_workers())) == (1, 1) else 1)
assert os.waitpid(child, 0)[1] == 0
assert os.path.exists(f"{worker}/exe")
assert mirror.sync("docs", name="parent").added == 1
"""
    run_sync(PACKAGE_DIRECTORY.parent, setup=LIST_WORKERS_SCRIPT, epilogue=epilogue)
    assert get_bodies(mirror, "child") == get_bodies(mirror, "parent") == EXPECTED_BODIES


@linux_only
def test_a_worker_that_was_killed_while_idle_is_replaced(mirror):
    epilogue = """
import signal
worker_pid = int(os.path.basename(list_workers()[0]))
os.kill(worker_pid, signal.SIGINT)
os.waitid(os.P_PID, worker_pid, os.WEXITED | os.WNOWAIT)
assert mirror.sync("docs", name="second").added == 1
"""
    run_sync(PACKAGE_DIRECTORY.parent, setup=LIST_WORKERS_SCRIPT, epilogue=epilogue)
    assert get_bodies(mirror, "second") == EXPECTED_BODIES
