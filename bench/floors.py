"""Compares `truesync sync` with a bare insert and a stat of every file, on generated data."""

import argparse
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import corpus
from measure import MTIME_MARGIN_SECONDS, Cost, aggregate_costs, compute_checksum, measure_command

ROUND_COUNT = 3


def measure_phases(binary: Path, kind: str, count: int, temp_directory: Path) -> dict[str, Cost]:
    source, write = (
        (temp_directory / "docs", corpus.write_directory)
        if kind == "folder"
        else (temp_directory / "feed.jsonl", corpus.write_jsonl)
    )
    state = temp_directory / "state"
    sync: list[str | Path] = [binary, "sync", source, "--db", state / "truesync.db"]
    costs: dict[str, list[Cost]] = defaultdict(list)
    write(source, count, 0)
    time.sleep(MTIME_MARGIN_SECONDS)
    for _ in range(ROUND_COUNT):
        shutil.rmtree(state, ignore_errors=True)
        state.mkdir()
        bare_insert = Path(__file__).with_name("bare_insert.py")
        costs["insert"].append(measure_command([sys.executable, bare_insert, source, state / "bare.db"]))
        costs["first load"].append(measure_command(sync))
    for _ in range(ROUND_COUNT):
        if kind == "folder":
            costs["find"].append(measure_command(["find", source, "-type", "f", "-printf", "%s %T@\n"]))
        costs["nothing changed"].append(measure_command(sync))
    for revision in range(1, ROUND_COUNT + 1):
        write(source, count, revision)
        costs["1% changed"].append(measure_command(sync))
    with closing(sqlite3.connect(state / "truesync.db")) as database:
        if compute_checksum(database.execute("SELECT external_id, body FROM documents")) != compute_checksum(
            corpus.read_documents(source)
        ):
            raise SystemExit("the database differs from the source")
    return {phase: aggregate_costs(samples) for phase, samples in costs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["folder", "jsonl"])
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        costs = measure_phases(arguments.binary.resolve(), arguments.kind, arguments.count, Path(temp_directory))
    for phase, cost in costs.items():
        baseline = "find" if "find" in costs and "changed" in phase else "insert"
        ratio = f"{cost.seconds / costs[baseline].seconds:5.2f} x {baseline}" if phase not in ("find", "insert") else ""
        print(f"{phase:16} {cost.seconds:7.3f} s {cost.peak_mib:5.0f} MiB  {ratio}")


if __name__ == "__main__":
    main()
