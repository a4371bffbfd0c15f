"""Benchmarks truesync and the tools in peers/, and verifies every store. Needs peers/requirements.txt."""

import argparse
import json
import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import chart
import corpus
import duckdb
from measure import MTIME_MARGIN_SECONDS, Cost, compute_checksum, measure_command

PHASES = {"First load": 0, "Nothing changed": 0, "1% changed": 1}
PEERS = {
    "CocoIndex": ["with_cocoindex"],
    "CocoIndex, buckets": ["with_cocoindex", "buckets"],
    "dlt": ["with_dlt"],
    "LangChain": ["with_langchain"],
    "LlamaIndex": ["with_llamaindex"],
}


def read_stored_documents(state: Path) -> Iterator[tuple[str, str]]:
    if (state / "store.json").exists():
        for name, node in json.loads((state / "store.json").read_bytes())["docstore/data"].items():
            yield name, node["__data__"]["text_resource"]["text"]
    elif (state / "store.duckdb").exists():
        with duckdb.connect(state / "store.duckdb") as connection:
            yield from connection.execute("SELECT external_id, body FROM mirror.documents").fetchall()
    else:
        with closing(sqlite3.connect(state / "store.db")) as database:
            yield from database.execute("SELECT external_id, body FROM documents")


def measure_tools(binary: Path, source: Path, count: int) -> dict[str, dict[str, Cost]]:
    is_directory = not source.suffix
    write = corpus.write_directory if is_directory else corpus.write_jsonl
    # The bucket variant is faster only for JSON lines.
    tools = ["truesync", *(name for name in PEERS if not (is_directory and "buckets" in name))]
    costs: dict[str, dict[str, Cost]] = {}
    written_revision, expected_checksum = None, 0
    for phase, revision in PHASES.items():
        if revision != written_revision:
            write(source, count, revision)
            written_revision, expected_checksum = revision, compute_checksum(corpus.read_documents(source))
            time.sleep(MTIME_MARGIN_SECONDS)
        for tool in tools:
            state = source.parent / tool
            state.mkdir(exist_ok=True)
            if tool in PEERS:
                module, *variant = PEERS[tool]
                cost = measure_command([sys.executable, "-m", f"peers.{module}", source, state, *variant])
            else:
                cost = measure_command([binary, "sync", source, "--db", state / "store.db"])
            if compute_checksum(read_stored_documents(state)) != expected_checksum:
                raise SystemExit(f"{tool}: its store differs from the source")
            costs.setdefault(phase, {})[tool] = cost
            print(f"{phase:16} {tool:20} {cost.seconds:7.2f} s {cost.peak_mib:5.0f} MiB", flush=True)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    parser.add_argument("--chart", type=Path, help="where to write an SVG of the times")
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path(__file__).parent)
    panels = {}
    for label, name in [("JSON lines", "feed.jsonl"), ("files", "docs")]:
        with tempfile.TemporaryDirectory() as temp_directory:
            costs = measure_tools(arguments.binary.resolve(), Path(temp_directory, name), arguments.count)
        for phase, by_tool in costs.items():
            fastest = min(by_tool.keys() & PEERS, key=lambda tool: by_tool[tool].seconds)
            truesync_cost, peer_cost = by_tool["truesync"], by_tool[fastest]
            speedup = peer_cost.seconds / truesync_cost.seconds
            memory_ratio = truesync_cost.peak_mib / peer_cost.peak_mib
            print(f"{label}, {phase}: {speedup:.1f} x {fastest}, in {memory_ratio:.0%} of its memory")
            bars: dict[str, float] = {}
            for tool, cost in by_tool.items():
                product = tool.split(",")[0]
                bars[product] = min(cost.seconds, bars.get(product, cost.seconds))
            panels[f"{arguments.count:,} {label}: {phase.lower()}"] = bars
    if arguments.chart:
        arguments.chart.write_text(chart.render_svg(panels, column_count=len(PHASES)))


if __name__ == "__main__":
    main()
