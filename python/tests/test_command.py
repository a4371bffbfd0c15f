import json
import subprocess
import sys
import sysconfig
from pathlib import Path

from helpers import get_bodies

import truesync

COMMAND = Path(sysconfig.get_path("scripts"), "truesync")


def run_command(*command, stdin=""):
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def test_the_command_and_the_library_share_a_database(mirror, source_directory):
    result = run_command(COMMAND, "sync", source_directory, "--json")
    assert (result.returncode, json.loads(result.stdout)["added"]) == (0, 2)
    assert mirror.sync(source_directory).unchanged == 2


def test_stdin_and_exit_codes_pass_through(mirror):
    assert (
        run_command(COMMAND, "sync", "-", "--name", "wiki", stdin='{"id":"a","body":"x"}\nnot json\n').returncode == 3
    )
    assert get_bodies(mirror) == {"a": "x"}
    usage_error = run_command(COMMAND, "--nonsense")
    assert (usage_error.returncode, usage_error.stdout, "--nonsense" in usage_error.stderr) == (2, "", True)


def test_the_module_runs_as_the_command():
    assert run_command(sys.executable, "-m", "truesync", "--version").stdout == f"truesync {truesync.__version__}\n"
    assert "Usage: truesync" in run_command(sys.executable, "-m", "truesync", "--help").stdout
