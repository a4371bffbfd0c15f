"""Times derived work: chunking, embedding against a slow server, and a sync in which nothing has changed."""

import argparse
import functools
import json
import os
import resource
import tempfile
from pathlib import Path

import corpus
from measure import aggregate_costs, measure_command
from slow_server import SlowServer

DIMENSIONS = 384


@functools.cache
def build_response(count: int) -> bytes:
    vector = [round(0.001 * index - 0.2, 8) for index in range(DIMENSIONS)]
    return json.dumps({"data": [{"index": index, "embedding": vector} for index in range(count)]}).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    parser.add_argument("--concurrency", type=int, default=16)
    parser.add_argument("--db", default="truesync.db")
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    truesync = [arguments.binary.resolve(), "--db", arguments.db]
    server = SlowServer(lambda _, body: build_response(len(json.loads(body)["input"])))
    with tempfile.TemporaryDirectory() as temp_directory:
        os.chdir(temp_directory)
        corpus.write_jsonl(Path("feed.jsonl"), arguments.count)
        Path("chunks.toml").write_text("[derive.chunks]")
        settings = f"url = '{server.url}', model = 'm', concurrency = {arguments.concurrency}"
        Path("both.toml").write_text(f"derive.embeddings = {{ {settings} }}")
        sync = [*truesync, "sync", "feed.jsonl"]
        measure_command(sync)

        cpu_seconds_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        cost = measure_command([*truesync, "derive", "--config", "chunks.toml"])
        cores = (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_seconds_before) / cost.seconds
        print(f"chunking   {cost.seconds:6.2f} s {cost.peak_mib:4.0f} MiB, {cores:.1f} cores busy")
        cost = measure_command([*truesync, "derive", "--config", "both.toml"])
        usage = server.get_utilization(arguments.concurrency, cost.seconds)
        print(f"embedding  {cost.seconds:6.2f} s {cost.peak_mib:4.0f} MiB, {usage:.0%} of what the concurrency allows")
        request_count = len(server.request_intervals)
        without_derive, with_derive = [], []
        for _ in range(15):
            without_derive.append(measure_command(sync))
            with_derive.append(measure_command([*sync, "--config", "both.toml"]))
        ratio = aggregate_costs(with_derive).seconds / aggregate_costs(without_derive).seconds
        new_request_count = len(server.request_intervals) - request_count
        print(f"unchanged  {ratio:.2f} x the time without derived work, {new_request_count} requests")


if __name__ == "__main__":
    main()
