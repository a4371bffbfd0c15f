"""Compares `truesync sync` into PostgreSQL with psql's \\copy. Run it under scripts/with-postgres."""

import argparse
import csv
import os
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

import corpus
from delay_proxy import DelayProxy
from measure import Cost, aggregate_costs, compute_checksum, measure_command

ROUND_COUNT = 3
RESET_SQL = """DROP SCHEMA IF EXISTS truesync CASCADE; DROP TABLE IF EXISTS bare;
CREATE TABLE bare (id text PRIMARY KEY, title text, body text)"""


def build_psql_command(url: str, statement: str) -> list[str | Path]:
    return ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", url, "-c", statement]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    url = os.environ["TRUESYNC_TEST_POSTGRES"]
    port = urlsplit(url).port or 5432
    proxy = DelayProxy(port, 0.005)
    costs: dict[str, list[Cost]] = defaultdict(list)
    round_trips: dict[str, int] = {}
    with tempfile.TemporaryDirectory() as temp_directory:
        feed, rows = Path(temp_directory, "feed.jsonl"), Path(temp_directory, "rows.csv")
        corpus.write_jsonl(feed, arguments.count)
        with rows.open("w", encoding="utf-8", newline="") as out:
            csv.writer(out).writerows((name, name, body) for name, body in corpus.read_documents(feed))
        for label, address in [("", url), (", 5 ms away", url.replace(f":{port}/", f":{proxy.port}/"))] * ROUND_COUNT:
            measure_command(build_psql_command(url, RESET_SQL))
            costs["copy"].append(measure_command(build_psql_command(url, f"\\copy bare FROM '{rows}' CSV")))
            for phase, revision in [("first load", 0), ("nothing changed", 0), ("1% changed", 1)]:
                corpus.write_jsonl(feed, arguments.count, revision)
                proxy.round_trip_count = 0
                costs[phase + label].append(measure_command([arguments.binary, "sync", feed, "--db", address]))
                round_trips[phase + label] = proxy.round_trip_count
        subprocess.run(
            build_psql_command(url, f"\\copy (SELECT external_id, body FROM truesync.documents) TO '{rows}' CSV"),
            check=True,
        )
        with rows.open(encoding="utf-8", newline="") as stored:
            stored_checksum = compute_checksum((name, body) for name, body in csv.reader(stored))
            if stored_checksum != compute_checksum(corpus.read_documents(feed)):
                raise SystemExit("the database differs from the source")
    baseline_seconds = aggregate_costs(costs["copy"]).seconds
    for phase, samples in costs.items():
        seconds = aggregate_costs(samples).seconds
        trips = f"{round_trips[phase]:4} round trips" if round_trips.get(phase) else ""
        print(f"{phase:28} {seconds:7.3f} s {seconds / baseline_seconds:5.2f} x copy  {trips}")


if __name__ == "__main__":
    main()
