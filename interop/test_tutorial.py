"""Runs docs/tutorial.md verbatim, and compares the output that it shows."""

import os
import re
import subprocess
from pathlib import Path

import pytest

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()


def run_shell(script, binary_path):
    environment = {**os.environ, "PATH": f"{binary_path.parent}:{os.environ['PATH']}"}
    output = subprocess.check_output(["sh", "-ec", script], env=environment, text=True)
    return re.sub(r"\d{4}-\d\d-\d\d", "2026-01-31", output.replace(Path.cwd().as_uri(), "file:///srv"))


@pytest.mark.skipif(os.environ.get("HF_HUB_OFFLINE") == "1", reason="needs the Hugging Face hub")
def test_the_tutorial_prints_what_it_shows(binary_path, capsys):
    for language, block in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL, re.S):
        if language == "sh":
            run_shell(block, binary_path)
        elif language == "console":
            for step in block.split("$ ")[1:]:
                command, _, expected_output = step.partition("\n")
                assert run_shell(command, binary_path) == expected_output
        else:
            exec(block, {})
    assert capsys.readouterr().out.startswith("Salary bands file:///")
