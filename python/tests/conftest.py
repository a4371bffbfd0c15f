import warnings

import pytest

from truesync import Mirror, SyncWarning


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Runs each test in its own directory, and turns an unexpected SyncWarning into an error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRUESYNC_DB", raising=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error", SyncWarning)
        yield


@pytest.fixture
def mirror(tmp_path):
    with Mirror(tmp_path / "truesync.db") as mirror:
        yield mirror


@pytest.fixture
def source_directory(tmp_path):
    root = tmp_path / "docs"
    root.mkdir()
    (root / "a.txt").write_text("alpha")
    (root / "b.md").write_text("beta")
    return root
