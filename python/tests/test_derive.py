import pickle
import sqlite3
from contextlib import closing

import pytest
from helpers import make_records

from truesync import PlanError, Step, SyncWarning
from truesync.dependencies import Derivation, Receipt, plan_dependency_updates


def query_rows(query):
    with closing(sqlite3.connect("truesync.db")) as database:
        return database.execute(query).fetchall()


def test_a_function_runs_once_for_each_version_of_a_document(mirror):
    mirror.sync(make_records("ab"), name="wiki")
    steps = [Step("uppercase", "1", lambda document: document.body.upper())]
    assert mirror.derive(steps=steps, dry_run=True).outputs == 2
    first_report = mirror.derive(chunks={"size": 100}, steps=steps)
    assert (first_report.chunked, first_report.outputs, mirror.derive(steps=steps).outputs) == (2, 2, 0)
    assert query_rows("SELECT output FROM outputs ORDER BY 1") == [("TEXT OF A",), ("TEXT OF B",)]


def test_an_exception_fails_one_document_and_is_shown_but_not_stored(mirror):
    mirror.sync(make_records("ab"), name="wiki")
    with pytest.warns(SyncWarning, match="KeyError: 'b'"):
        report = mirror.derive(steps=[Step("lookup", "1", lambda document: {"a": "found"}[document.external_id])])
    assert (report.outputs, report.failed) == (1, 1)
    assert "'b'" not in mirror.failures("wiki")[0].reason


def test_an_interrupt_propagates(mirror):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    mirror.sync(make_records("ab"), name="wiki")
    with pytest.raises(KeyboardInterrupt):
        mirror.derive(steps=[Step("stop", "1", raise_interrupt)])


def test_a_graph_is_built_by_planning_until_all_is_reused():
    graph = [Derivation(output="b", inputs=["a"], version="1"), Derivation(output="a", inputs=["s"], version="1")]
    receipts, rounds = [], []
    for _ in range(3):
        plan = plan_dependency_updates({"s": "1"}, graph, receipts)
        rounds.append([update.action for update in plan.updates])
        rebuilt = [update for update in plan.updates if update.action == "rebuild"]
        receipts += [
            Receipt(output=update.output, inputs=update.inputs, version="1", fingerprint="x") for update in rebuilt
        ]
    assert rounds == [["rebuild", "wait"], ["reuse", "rebuild"], ["reuse", "reuse"]]
    assert pickle.loads(pickle.dumps((plan, receipts))) == (plan, receipts)


def test_a_cycle_is_rejected():
    with pytest.raises(PlanError) as caught:
        plan_dependency_updates({}, [Derivation(output="a", inputs=["a"], version="1")])
    assert caught.value.kind == "dependency_cycle"
