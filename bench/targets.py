"""Times delivery to a real Chroma or OpenSearch server, beside its own client and LangChain's `index()`."""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
import uuid
import zlib
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import corpus
import numpy
import slow_server
from langchain_classic.indexes import SQLRecordManager
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.indexing import index
from measure import measure_command
from target_clients import ChromaClient, Chunk, OpenSearchClient, TargetClient

DIMENSIONS = 384
BATCH_SIZE = 1000
CHUNKS_PER_DOCUMENT = 5
CHUNK_CHARS = 900
WAITING_CHUNK_COUNT = 10_000


def embed_texts(_: str, body: bytes) -> bytes:
    generators = (numpy.random.default_rng(zlib.crc32(text.encode())) for text in json.loads(body)["input"])
    vectors = (generator.standard_normal(DIMENSIONS).round(7).tolist() for generator in generators)
    return json.dumps(
        {"data": [{"index": number, "embedding": vector} for number, vector in enumerate(vectors)]}
    ).encode()


def write_records(path: str, chunk_count: int, revision: int = 0, first_number: int = 0) -> None:
    """Each `revision` changes another 1% of the documents: the date, and one paragraph if it is odd, else all."""
    text = corpus.generate_text().replace("\n", " ")
    with open(f"{path}.tmp", "w", encoding="utf-8") as out:
        for number in range(first_number, chunk_count // CHUNKS_PER_DOCUMENT):
            is_changed, paragraphs = 0 < number % 100 <= revision, []
            for part in range(CHUNKS_PER_DOCUMENT):
                tag = f"{path} {number} {part} {is_changed and (number % 2 == 0 or part == 2)}"
                start = zlib.crc32(tag.encode()) % (len(text) - CHUNK_CHARS)
                paragraphs.append(f"{tag} {text[start : start + CHUNK_CHARS]}")
            record = {"id": number, "body": "\n\n".join(paragraphs), "source_url": f"https://example.com/{number}"}
            out.write(json.dumps({**record, "updated_at": "2026-02-01" if is_changed else "2026-01-31"}) + "\n")
    os.replace(f"{path}.tmp", path)


def read_chunks() -> list[Chunk]:
    columns = "source_id, external_id, position, title, source_url, updated_at"
    chunks = []
    with closing(sqlite3.connect("truesync.db")) as database:
        for text, embedding, *values in database.execute(f"SELECT text, embedding, {columns} FROM chunks"):
            fields = dict(
                zip(columns.split(", "), values, strict=True), acl=["public"], truesync_digest=uuid.uuid4().hex
            )
            chunks.append(Chunk(str(uuid.uuid4()), text, numpy.frombuffer(embedding, "f4"), fields))
    return chunks


def measure_seconds(operation: Callable[[], object]) -> float:
    os.sync()
    started = time.perf_counter()
    operation()
    return time.perf_counter() - started


class StoredEmbeddings(Embeddings):
    def __init__(self, chunks: list[Chunk]) -> None:
        self.vectors = {chunk.text: chunk.vector for chunk in chunks}

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return list(self.vectors[text].tolist())


def run_langchain(client: TargetClient, name: str) -> float:
    """The chunks and their vectors are in memory before the clock starts."""
    chunks = read_chunks()
    keys = ("source_id", "external_id", "position", "title", "source_url", "updated_at", "acl")
    documents = [Document(chunk.text, metadata={key: chunk.fields[key] for key in keys}) for chunk in chunks]
    manager = SQLRecordManager(name, db_url="sqlite:///records.db")
    with manager.engine.connect() as connection:  # type: ignore[union-attr]
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    manager.create_schema()
    store = client.open_langchain_store(name, StoredEmbeddings(chunks))
    return measure_seconds(
        lambda: index(documents, manager, store, cleanup="full", batch_size=BATCH_SIZE, key_encoder="sha256")
    )


class Benchmark:
    def __init__(self, binary: Path, client: TargetClient, chunk_count: int) -> None:
        self.binary, self.client, self.chunk_count = binary, client, chunk_count
        self.embedder_url = slow_server.SlowServer(embed_texts).url
        self.name = ""
        self.write_config("prepare.toml")

    def write_config(self, path: str, extra_lines: str = "", embedder_settings: str = "batch_size = 128") -> None:
        config = "sources.wiki = { from = 'wiki.jsonl', acl = 'public', watch = true }\n"
        config += f"derive.embeddings = {{ url = '{self.embedder_url}', model = 'm', {embedder_settings} }}\n"
        if path == "truesync.toml":
            config += f"targets.index.to = '{self.client.format_target(self.name)}'\n"
        Path(path).write_text(config + extra_lines)

    def run_truesync(self, *arguments: str, **options: Any) -> str:
        return str(
            subprocess.run([self.binary, *arguments], capture_output=True, text=True, check=True, **options).stderr
        )

    def prepare_vectors(self, revision: int) -> None:
        write_records("wiki.jsonl", self.chunk_count, revision)
        self.run_truesync("sync", "--config", "prepare.toml")

    def measure_first_load(self, round_count: int) -> None:
        self.prepare_vectors(0)
        chunks = read_chunks()
        batches = [chunks[start : start + BATCH_SIZE] for start in range(0, len(chunks), BATCH_SIZE)]
        for _ in range(round_count):
            if self.name:
                self.client.clear_server(self.name)
                self.run_truesync("deliver", "index", "--forget")
            self.name = f"bench-{uuid.uuid4().hex[:8]}"
            client_seconds = measure_seconds(partial(self.client.load_batches, f"client-{self.name}", batches))
            self.client.clear_server(self.name)
            self.write_config("truesync.toml")
            cost = measure_command([self.binary, "deliver"])
            print(
                f"first load of {len(chunks)} chunks: {cost.seconds:.1f} s in {cost.peak_mib:.0f} MiB, the client "
                f"{client_seconds:.1f} s, ratio {cost.seconds / client_seconds:.2f}"
            )

    def measure_resync(self, round_count: int) -> None:
        langchain_name = f"langchain-{self.name}"
        run_langchain(self.client, langchain_name)
        for revision in range(1, round_count + 1):
            self.prepare_vectors(revision)
            seconds = measure_command([self.binary, "deliver"]).seconds
            peer_seconds = run_langchain(self.client, langchain_name)
            change = "edited" if revision % 2 else "rewritten"
            print(f"1% {change}: {seconds:.2f} s, index() {peer_seconds:.1f} s, ratio {peer_seconds / seconds:.1f}")
        log = self.run_truesync("sync", env={**os.environ, "RUST_LOG": "truesync_http=debug"})
        seconds = measure_command([self.binary, "deliver"]).seconds
        print(f"unchanged: {log.count('received a response')} request, {seconds:.3f} s")
        cost = measure_command([self.binary, "verify"])
        print(f"verify: {cost.seconds:.1f} s in {cost.peak_mib:.0f} MiB")

    def measure_revocations(self, revision: int) -> None:
        """Times each from the write of the source file until the target lacks the document."""
        write_records("backlog.jsonl", WAITING_CHUNK_COUNT + 1000)
        backlog = "sources.backlog = { from = 'backlog.jsonl' }\n"
        self.write_config("truesync.toml", backlog, "batch_size = 1, concurrency = 1")
        seconds = []
        with subprocess.Popen([self.binary, "serve", "--listen", "127.0.0.1:0"], stderr=subprocess.DEVNULL) as server:
            time.sleep(5)
            for number in range(10):
                write_records("wiki.jsonl", self.chunk_count, revision, first_number=number + 1)
                started = time.perf_counter()
                while self.client.has_document(self.name, "wiki", str(number)):
                    time.sleep(0.02)
                seconds.append(time.perf_counter() - started)
                time.sleep(0.73)
            server.terminate()
        with closing(sqlite3.connect("truesync.db")) as database:
            (waiting_count,) = database.execute("SELECT count(*) FROM chunks WHERE embedding IS NULL").fetchone()
        median = statistics.median(seconds)
        print(f"revocation: median {median:.2f} s, maximum {max(seconds):.2f} s, while {waiting_count} chunks wait")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["chroma", "opensearch"])
    parser.add_argument("port", type=int, help="on 127.0.0.1: a free one for Chroma, or that of a running OpenSearch")
    parser.add_argument("--chunks", type=int, default=50_000)
    parser.add_argument("--loads", type=int, default=1, help="the number of first loads")
    parser.add_argument("--rounds", type=int, default=4, help="the number of re-syncs")
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    client = (ChromaClient if arguments.kind == "chroma" else OpenSearchClient)(arguments.port)
    binary = arguments.binary.resolve()
    with closing(client), tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        benchmark = Benchmark(binary, client, arguments.chunks)
        benchmark.measure_first_load(arguments.loads)
        benchmark.measure_resync(arguments.rounds)
        benchmark.measure_revocations(arguments.rounds)
        client.clear_server(benchmark.name)


if __name__ == "__main__":
    main()
