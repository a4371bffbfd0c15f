"""Compares `Mirror.sync` of dicts with LangChain's `index()`, both into SQLite. Needs langchain-classic."""

import argparse
import tempfile
import time
from collections.abc import Callable

import corpus
import langchain_index

from truesync import Mirror


def sync_with_langchain(records: list[dict[str, str]], directory: str) -> None:
    langchain_index.index_documents(((record["id"], record["body"]) for record in records), directory)


def sync_with_truesync(records: list[dict[str, str]], directory: str) -> None:
    with Mirror(f"{directory}/truesync.db") as mirror:
        report = mirror.sync(records, name="bench")
    assert report.added + report.unchanged == len(records)


def time_sync(
    sync: Callable[[list[dict[str, str]], str], None], records: list[dict[str, str]], directory: str
) -> float:
    started = time.perf_counter()
    sync(records, directory)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    records = [{"id": name, "body": body} for name, body in corpus.generate_documents(parser.parse_args().count, 1000)]
    with tempfile.TemporaryDirectory() as directory:
        for phase in ("first load", "re-sync"):
            truesync_seconds, langchain_seconds = (
                time_sync(sync, records, directory) for sync in (sync_with_truesync, sync_with_langchain)
            )
            speedup = langchain_seconds / truesync_seconds
            print(
                f"{phase}: truesync {truesync_seconds:.2f} s, LangChain {langchain_seconds:.2f} s, {speedup:.0f} times"
            )
