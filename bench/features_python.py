"""Times `Mirror` for features.py: features_python.py DATABASE FEED CHANGED_FEED HALF_FEED."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from truesync import Mirror

T = TypeVar("T")


def time_call(label: str, function: Callable[[], T]) -> T:
    started = time.perf_counter()
    result = function()
    print(f"Python, {label:26} {time.perf_counter() - started:8.4f} s", flush=True)
    return result


def read_dicts(path: str) -> Iterator[dict[str, Any]]:
    with Path(path).open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def main(database: str, feed: str, changed: str, half: str) -> None:
    mirror, first_record = Mirror(database), next(read_dicts(feed))
    count = time_call("parsing the dicts alone", lambda: sum(1 for _ in read_dicts(feed)))
    assert time_call("first load of dicts", lambda: mirror.sync(read_dicts(feed), name="feed")).added == count
    report = time_call("same dicts", lambda: mirror.sync(read_dicts(feed), name="feed"))
    assert report.unchanged == count
    time_call(
        "one-record sync", lambda: mirror.sync([{**first_record, "body": "new"}], name="feed", mode="incremental")
    )
    time_call("status", mirror.status)
    assert time_call("get", lambda: mirror.get("feed", first_record["id"]))
    assert len(time_call("changes, few", lambda: list(mirror.changes("feed", report.generation)))) == 1
    assert time_call("changes, all", lambda: sum(1 for _ in mirror.changes("feed"))) == count
    assert time_call("documents", lambda: sum(1 for _ in mirror.documents("feed"))) == count
    assert not time_call("verify", lambda: mirror.verify("feed")).damaged
    assert time_call("all changed", lambda: mirror.sync(changed, name="feed")).updated == count
    assert time_call("nothing changed", lambda: mirror.sync(changed, name="feed")).unchanged == count
    assert time_call("half deleted", lambda: mirror.sync(half, name="feed", allow_deletes=count)).deleted == count // 2
    time_call("remove the other half", lambda: mirror.remove("feed"))


if __name__ == "__main__":
    main(*sys.argv[1:])
