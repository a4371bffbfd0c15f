"""Times every command and feature on worst-case data. For PostgreSQL, run it under scripts/with-postgres."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import stress_data
from measure import MTIME_MARGIN_SECONDS, aggregate_costs, measure_command

BENCH_DIRECTORY = Path(__file__).parent
FAST_COMMAND_ROUNDS = 7


@dataclass
class Bench:
    binary: Path
    count: int
    data: Path
    database: str

    def ensure_data(self, name: str, write: Callable[[Path], None]) -> Path:
        """Returns the path of `name`, calling `write` only once: generating data is slower than syncing it."""
        path, marker_file = self.data / name, self.data / f"{name}.done"
        if not marker_file.exists():
            write(path)
            marker_file.touch()
            time.sleep(MTIME_MARGIN_SECONDS if path.is_dir() else 0)
        return path

    def ensure_feed(self, revision: int = 1, step: int = 1) -> Path:
        rows = stress_data.generate_records(self.count, revision, step)
        return self.ensure_data(
            f"{self.count}-{revision}-{step}.jsonl", lambda path: stress_data.write_jsonl(path, rows)
        )

    def reset_database(self) -> None:
        if "://" in self.database:
            drop = "SET client_min_messages = warning; DROP SCHEMA IF EXISTS truesync CASCADE"
            subprocess.run(["psql", "-Xq", self.database, "-c", drop], check=True)
        else:
            Path(self.database).unlink(missing_ok=True)

    def build_command(self, *arguments: str | Path) -> list[str | Path]:
        return [self.binary, *arguments, "--db", self.database]

    def time_command(self, label: str, *arguments: str | Path, rounds: int = 1) -> None:
        wal_path = Path(self.database + "-wal")
        cost = aggregate_costs(
            [measure_command(self.build_command(*arguments), watched=wal_path) for _ in range(rounds)]
        )
        wal_size = f"{cost.watched_mib:6.0f} MiB of log" if cost.watched_mib >= 1 else ""
        print(f"{label:34} {cost.seconds:8.3f} s {cost.peak_mib:5.0f} MiB {wal_size}", flush=True)

    def get_status(self) -> dict[str, int]:
        status: dict[str, int] = json.loads(subprocess.check_output(self.build_command("status", "--json")))
        return status

    def load_twice(self, label: str, source: Path, count: int) -> None:
        self.reset_database()
        self.time_command(f"{label}, first load", "sync", source, "--name", "feed")
        self.time_command(f"{label}, nothing changed", "sync", source, "--name", "feed")
        assert self.get_status()["documents"] == count


def measure_load(bench: Bench) -> None:
    bench.load_twice("JSON lines", bench.ensure_feed(), bench.count)


def measure_ordered_load(bench: Bench) -> None:
    path = bench.ensure_data(
        f"{bench.count}-ordered.jsonl", lambda path: stress_data.write_in_order(path, bench.ensure_feed())
    )
    bench.load_twice("ids in order", path, bench.count)


def measure_reads(bench: Bench) -> None:
    """Requires the group `load` to run first."""
    one_record_feed, generation = bench.data / "one.jsonl", str(bench.get_status()["generation"])
    record = next(stress_data.generate_records(1, revision=3))
    stress_data.write_jsonl(one_record_feed, [record])
    bench.time_command("one-record sync", "sync", one_record_feed, "--name", "feed", "--mode", "incremental")
    bench.time_command("status", "status", rounds=FAST_COMMAND_ROUNDS)
    bench.time_command("show", "show", "feed", record["id"], rounds=FAST_COMMAND_ROUNDS)
    bench.time_command("failures", "failures", rounds=FAST_COMMAND_ROUNDS)
    bench.time_command("changes, few", "changes", "feed", "--since", generation, rounds=FAST_COMMAND_ROUNDS)
    bench.time_command("changes, all", "changes", "feed", "--since", "0")
    bench.time_command("ls", "ls")
    bench.time_command("verify", "verify")


def measure_writes(bench: Bench) -> None:
    """Requires the group `load` to run first."""
    changed, half = bench.ensure_feed(revision=2), bench.ensure_feed(revision=2, step=2)
    bench.time_command("all changed, dry run", "sync", changed, "--name", "feed", "--dry-run")
    bench.time_command("all changed", "sync", changed, "--name", "feed")
    bench.time_command("half deleted", "sync", half, "--name", "feed", "--allow-deletes", str(bench.count))
    assert bench.get_status()["documents"] == bench.count // 2
    bench.time_command("remove the other half", "remove", "feed", "--yes")


def measure_chunking(bench: Bench, label: str = "derive chunks") -> None:
    """Requires the group `load` to run first."""
    config = bench.data / "chunks.toml"
    config.write_text("[derive.chunks]\nsize = 1200\n")
    bench.time_command(label, "derive", "--config", config)
    bench.time_command(f"{label}, up to date", "derive", "--config", config)


def measure_csv(bench: Bench) -> None:
    path = bench.ensure_data(
        f"{bench.count}.csv", lambda path: stress_data.write_csv(path, stress_data.generate_records(bench.count))
    )
    bench.load_twice("CSV", path, bench.count)


def measure_directories(bench: Bench) -> None:
    flat = bench.ensure_data(f"{bench.count}-flat", lambda path: stress_data.write_directory(path, bench.count, 0))
    bench.load_twice("flat folder", flat, bench.count)
    deep = bench.ensure_data(f"{bench.count}-deep", lambda path: stress_data.write_directory(path, bench.count, 12))
    bench.load_twice("deep folder", deep, bench.count)


def measure_large_files(bench: Bench) -> None:
    bench.load_twice(
        "20 files of 20 MB", bench.ensure_data("huge", lambda path: stress_data.write_large_files(path, 20)), 20
    )
    measure_chunking(bench, "20 files of 20 MB, chunks")


def measure_many_sources(bench: Bench) -> None:
    config = bench.ensure_data("sources", lambda path: stress_data.write_sources(path, 1000)) / "truesync.toml"
    bench.reset_database()
    bench.time_command("1,000 sources, first load", "sync", "--config", config)
    bench.time_command("1,000 sources, nothing changed", "sync", "--config", config)
    bench.time_command("1,000 sources, status", "status", "--config", config, rounds=FAST_COMMAND_ROUNDS)


def measure_rust_api(bench: Bench) -> None:
    """Needs `cargo build --release --workspace --examples`."""
    run_api_benchmark(bench, bench.binary.parent / "examples/timings")


def measure_python_api(bench: Bench) -> None:
    """Needs the package installed."""
    run_api_benchmark(bench, sys.executable, BENCH_DIRECTORY / "features_python.py")


def run_api_benchmark(bench: Bench, *program: str | Path) -> None:
    bench.reset_database()
    subprocess.run(
        [*program, bench.database, bench.ensure_feed(), bench.ensure_feed(2), bench.ensure_feed(2, 2)], check=True
    )


GROUPS: dict[str, Callable[[Bench], None]] = {
    "load": measure_load,
    "ordered": measure_ordered_load,
    "reads": measure_reads,
    "writes": measure_writes,
    "chunking": measure_chunking,
    "table": measure_csv,
    "folders": measure_directories,
    "huge": measure_large_files,
    "sources": measure_many_sources,
    "rust": measure_rust_api,
    "python": measure_python_api,
}
DEFAULT_GROUPS = ["load", "reads", "writes", "load", "chunking", "table", "folders", "huge", "sources"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a scratch directory, which later runs reuse")
    parser.add_argument("count", type=int)
    parser.add_argument("groups", nargs="*", default=DEFAULT_GROUPS, help=", ".join(GROUPS))
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    arguments.data.mkdir(exist_ok=True)
    database = os.environ.get("TRUESYNC_TEST_POSTGRES", str(arguments.data / "truesync.db"))
    for name in arguments.groups:
        GROUPS[name](Bench(arguments.binary.resolve(), arguments.count, arguments.data.resolve(), database))
