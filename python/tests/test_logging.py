"""The engine's events reach the logger `truesync`."""

import logging
import os
import threading

import pytest
from helpers import InjectedError, make_records, raise_injected_error


def test_events_are_logged_on_the_calling_thread_at_the_level_of_the_logger(mirror, caplog):
    mirror.sync(make_records("a"), name="wiki")
    assert caplog.records == []
    with caplog.at_level(logging.INFO, "truesync"):
        mirror.sync(make_records("ab"), name="wiki")
    assert any(message.startswith('sync finished source="wiki"') for message in caplog.messages)
    origins = {(record.name, record.levelno, record.thread) for record in caplog.records}
    assert origins == {("truesync", logging.INFO, threading.get_ident())}


def test_an_exception_from_logging_propagates_and_leaves_the_mirror_usable(mirror, caplog, monkeypatch):
    with caplog.at_level(logging.INFO, "truesync"), monkeypatch.context() as patch:
        patch.setattr(logging.getLogger("truesync"), "filters", [raise_injected_error])
        with pytest.raises(InjectedError):
            mirror.sync(make_records("a"), name="wiki")
    assert mirror.sync(make_records("a"), name="wiki").complete


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_during_a_run_logs_only_its_own_events(mirror, caplog):
    def generate_items():
        if (child := os.fork()) == 0:
            exit_code = 1
            try:
                caplog.clear()
                mirror.sync(make_records("b"), name="child")
                exit_code = 0 if 'source="child"' in caplog.text and 'source="wiki"' not in caplog.text else 2
            finally:
                os._exit(exit_code)
        assert os.waitpid(child, 0)[1] == 0
        yield from make_records("a")

    with caplog.at_level(logging.DEBUG, "truesync"):
        assert mirror.sync(generate_items(), name="wiki").added == 1
