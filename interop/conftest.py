"""Interoperability tests with third-party programs. A test is skipped if its program is not on PATH."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

BINARY = Path(os.environ.get("TRUESYNC_BINARY", "target/debug/truesync")).resolve()


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRUESYNC_DB", raising=False)


@pytest.fixture(scope="session")
def find_program():
    return lambda name: shutil.which(name) or pytest.skip(f"needs {name} on PATH")


@pytest.fixture(scope="session")
def binary_path():
    return BINARY


@pytest.fixture
def run_truesync():
    def run_command(*arguments, code=0, message=""):
        result = subprocess.run([BINARY, *arguments, "--json"], capture_output=True, text=True, check=False)
        assert result.returncode == code and message in result.stderr, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run_command


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition was not met within 60 seconds"
            time.sleep(0.05)
        return result

    return wait


@pytest.fixture
def start_server(wait_until):
    """Returns a function that starts `truesync serve` with `config` and returns its URL."""
    servers = []

    def start_process(config):
        Path("truesync.toml").write_text(config)
        with open("serve.log", "w") as log:
            servers.append(subprocess.Popen([BINARY, "serve", "--json", "--listen", "127.0.0.1:0"], stderr=log))
        log_path = Path("serve.log")
        lines = wait_until(lambda: [line for line in log_path.read_text().splitlines() if "address" in line])
        return "http://" + json.loads(lines[0])["address"]

    yield start_process
    for server in servers:
        server.kill()
        server.wait()
