import os
import subprocess
import sys
from pathlib import Path


def test_the_stubs_match_the_module():
    environment = {**os.environ, "MYPYPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", "mypy.stubtest", "truesync"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
