"""Times hybrid search with an ACL filter beside LanceDB, and the command's keyword search beside its `status`.

DIRECTORY has enough real text for the chunks. Needs peers/requirements.txt and the truesync package.
"""

import argparse
import json
import os
import random
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy
import search_workload
from peers.with_lancedb import VECTOR_INDEXES, LanceTable
from search_workload import Caller, Chunk, Query, Vectors

from truesync import Mirror

LIMIT = 10
READABLE_FRACTIONS = {"user:broad@example.com": 0.3, "user:narrow@example.com": 0.001}
# A sentence must find the document that it was taken from at least this often.
MIN_HIT_RATE = 0.7

# Each hit is an external id and a position.
Hits = list[tuple[str, int]]
Search = Callable[[Query, Caller, str, int], Hits]


@dataclass(frozen=True)
class Workload:
    """The queries of one kind, `short` or `long`, for one caller."""

    label: str
    kind: str
    caller: Caller
    queries: list[Query]
    warm_up_queries: list[Query]


def run_command(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {result.stderr[-2000:]}")
    return result.stdout


def time_command(*command: str | Path) -> float:
    started = time.perf_counter()
    run_command(*command)
    return time.perf_counter() - started


def write_records(binary: Path, directory: Path, chunk_count: int) -> None:
    """Writes records.jsonl: a random sample of the documents in `directory` with about `chunk_count` chunks."""
    Path("chunks.toml").write_text("[derive.chunks]")
    run_command(binary, "sync", directory, "--config", "chunks.toml", "--db", "all.db")
    with closing(sqlite3.connect("all.db")) as database, open("records.jsonl", "w") as records:
        counts = dict(database.execute("SELECT external_id, count(*) FROM chunks GROUP BY external_id"))
        if sum(counts.values()) < chunk_count:
            raise SystemExit(f"{directory} has {sum(counts.values()):,} chunks, fewer than --chunks {chunk_count}")
        documents = database.execute("SELECT external_id, title, body FROM documents ORDER BY external_id").fetchall()
        random.Random(0).shuffle(documents)
        for external_id, title, body in documents:
            if 0 < counts.get(external_id, 0) <= chunk_count:
                chunk_count -= counts[external_id]
                groups = [group.removeprefix("group:") for group in search_workload.choose_groups(external_id)]
                principals = [{"kind": "group", "identifier": group} for group in groups]
                acl = {"visibility": "restricted", "principals": principals}
                print(json.dumps({"id": external_id, "title": title, "body": body, "acl": acl}), file=records)


def read_chunks() -> tuple[list[Chunk], Vectors]:
    with closing(sqlite3.connect("truesync.db")) as database:
        rows = database.execute("SELECT external_id, position, text, acl, embedding FROM chunks ORDER BY 1, 2")
        chunks, embeddings = [], []
        for external_id, position, text, acl, embedding in rows:
            if len(embedding or b"") != 4 * search_workload.DIMENSIONS:
                raise SystemExit(f"truesync: chunk {position} of {external_id} has no vector of the expected length")
            groups = [f"{item['kind']}:{item['identifier']}" for item in json.loads(acl)["principals"]]
            chunks.append(Chunk(external_id, position, text, groups))
            embeddings.append(embedding)
    return chunks, numpy.frombuffer(b"".join(embeddings), numpy.float32).reshape(len(chunks), -1)


def sync_memberships(binary: Path, callers: list[Caller]) -> None:
    rows = [f"{group.removeprefix('group:')},{caller.principal}\n" for caller in callers for group in caller.groups]
    Path("members.csv").write_text("".join(["group,member\n", *rows]))
    Path("groups.toml").write_text('[groups.staff]\nfrom = "members.csv"')
    run_command(binary, "sync", "--config", "groups.toml", "--db", "truesync.db")


def create_workloads(callers: list[Caller], chunks: list[Chunk], query_count: int) -> list[Workload]:
    workloads = []
    for caller in callers:
        readable_chunks = [chunks[index] for index in caller.chunk_indexes]
        for kind, sample in search_workload.sample_queries(readable_chunks, 2 * query_count).items():
            queries, warm_up_queries = sample[::2], sample[1::2]
            label = f"{len(readable_chunks) / len(chunks):6.1%} readable, {len(queries):3} {kind:5} queries"
            workloads.append(Workload(label, kind, caller, queries, warm_up_queries))
    return workloads


def verify_results(tool: str, workload: Workload, results: list[Hits], chunks: list[Chunk]) -> float:
    """Returns how often a query found the document that it is from. Exits if that is rare, or on an ACL violation."""
    readable_ids = {chunks[index].external_id for index in workload.caller.chunk_indexes}
    hit_count = 0
    for query, hits in zip(workload.queries, results, strict=True):
        external_ids = {external_id for external_id, _ in hits}
        if not external_ids <= readable_ids:
            raise SystemExit(f"{tool}: {query.text!r} returned a document that {workload.caller.principal} cannot read")
        hit_count += query.external_id in external_ids
    hit_rate = hit_count / len(results)
    if hit_count == 0 or (workload.kind == "long" and hit_rate < MIN_HIT_RATE):
        raise SystemExit(f"{tool}: only {hit_rate:.0%} found their document, with {workload.label.strip()}")
    return hit_rate


def compute_recall(search: Search, workload: Workload, chunks: list[Chunk], vectors: Vectors) -> float:
    """Returns the share of the exact nearest neighbors that vector search returns. A tie counts as a match."""
    indexes = workload.caller.chunk_indexes
    rows = {(chunks[index].external_id, chunks[index].position): row for row, index in enumerate(indexes)}
    readable_vectors, match_count = vectors[indexes], 0
    for query in workload.queries:
        similarities = readable_vectors @ numpy.array(query.vector, numpy.float32)
        threshold = numpy.sort(similarities)[-LIMIT] - 1e-6
        hits = search(query, workload.caller, "vector", LIMIT)
        match_count += sum(bool(similarities[rows[hit]] >= threshold) for hit in hits)
    return match_count / (LIMIT * len(workload.queries))


def measure_hybrid(tool: str, search: Search, workload: Workload, chunks: list[Chunk], vectors: Vectors) -> float:
    """Returns the median seconds of a hybrid query. The warm-up uses other queries, so that no result is cached."""
    for queries in (workload.warm_up_queries, workload.queries):
        durations, results = [], []
        for query in queries:
            started = time.perf_counter()
            results.append(search(query, workload.caller, "hybrid", LIMIT))
            durations.append(time.perf_counter() - started)
    hit_rate = verify_results(tool, workload, results, chunks)
    full_page_rate = statistics.mean(len(hits) == LIMIT for hits in results)
    recall, seconds = compute_recall(search, workload, chunks, vectors), statistics.median(durations)
    print(
        f"{workload.label}  {tool:19} {1000 * seconds:6.1f} ms (slowest {1000 * max(durations):6.1f}), "
        f"vector recall {recall:4.0%}, hit rate {hit_rate:4.0%}, full pages {full_page_rate:4.0%}",
        flush=True,
    )
    return seconds


def search_mirror(mirror: Mirror, query: Query, caller: Caller, mode: str, limit: int) -> Hits:
    hits = mirror.search(
        query.text,
        principals=[caller.principal],
        vector=query.vector,
        mode="hybrid" if mode == "hybrid" else "vector",
        limit=limit,
    )
    return [(hit.external_id, hit.position) for hit in hits]


def measure_keyword_command(binary: Path, workload: Workload, chunks: list[Chunk]) -> None:
    """Alternates `search` with `status`. Does not use GNU time, whose own start-up would lower the ratio."""
    options = ["--mode", "keyword", *(["--as", workload.caller.principal] if workload.caller.groups else ["--all"])]
    results, search_durations, status_durations = [], [], []
    for query in workload.queries:
        # This run is also the warm-up.
        lines = run_command(binary, "search", query.text, *options, "--json").splitlines()
        results.append([(hit["external_id"], hit["position"]) for hit in map(json.loads, lines)])
        search_durations.append(time_command(binary, "search", query.text, *options))
        status_durations.append(time_command(binary, "status"))
    hit_rate = verify_results("truesync search", workload, results, chunks)
    search_seconds, status_seconds = statistics.median(search_durations), statistics.median(status_durations)
    print(
        f"{workload.label}  keyword command {1000 * search_seconds:6.1f} ms "
        f"(slowest {1000 * max(search_durations):6.1f}), status {1000 * status_seconds:.1f} ms, "
        f"ratio {search_seconds / status_seconds:.1f}, hit rate {hit_rate:.0%}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=40, help="the number of queries of each kind, for each caller")
    parser.add_argument("--lancedb", nargs="*", choices=VECTOR_INDEXES, default=list(VECTOR_INDEXES))
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    binary, directory = arguments.binary.resolve(), arguments.directory.resolve()
    os.environ.pop("TRUESYNC_DB", None)
    with tempfile.TemporaryDirectory() as temp_directory:
        os.chdir(temp_directory)
        write_records(binary, directory, arguments.chunks)
        with Mirror("truesync.db") as mirror:
            mirror.sync("records.jsonl")
            mirror.derive(embeddings=search_workload.embed_texts, model_name="random-projection")
            chunks, vectors = read_chunks()
            print(f"{len(chunks):,} chunks with vectors, {len({chunk.text for chunk in chunks}):,} distinct texts")
            callers = [search_workload.create_caller(name, chunks, share) for name, share in READABLE_FRACTIONS.items()]
            sync_memberships(binary, callers)
            workloads = create_workloads(callers, chunks, arguments.queries)
            search = partial(search_mirror, mirror)
            truesync_seconds = [measure_hybrid("truesync", search, item, chunks, vectors) for item in workloads]
        operator = Caller("", [], list(range(len(chunks))))
        for workload in [*create_workloads([operator], chunks, arguments.queries), *workloads]:
            measure_keyword_command(binary, workload, chunks)
        table = LanceTable(Path("lancedb").resolve(), chunks, vectors)
        ratios: list[list[str]] = [[] for _ in workloads]
        for index_name in arguments.lancedb:
            table.use_vector_index(index_name)
            for workload, baseline, row in zip(workloads, truesync_seconds, ratios, strict=True):
                seconds = measure_hybrid(f"LanceDB {index_name}", table.search, workload, chunks, vectors)
                row.append(f"{seconds / baseline:.1f} x with {index_name}")
    for workload, row in zip(workloads, ratios, strict=True):
        if row:
            print(f"{workload.label}  LanceDB takes {', '.join(row)}")


if __name__ == "__main__":
    main()
