"""The official clients of the servers that `targets.py` delivers to."""

import subprocess
import tempfile
import time
from dataclasses import dataclass
from typing import Any, Protocol

import chromadb
from langchain_chroma import Chroma
from langchain_community.vectorstores import OpenSearchVectorSearch
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from opensearchpy import OpenSearch

UNINDEXED_VECTOR = {"type": "float", "index": False, "doc_values": False}


@dataclass(frozen=True)
class Chunk:
    id: str
    text: str
    vector: Any
    fields: dict[str, Any]


class TargetClient(Protocol):
    def format_target(self, name: str) -> str: ...
    def load_batches(self, name: str, batches: list[list[Chunk]]) -> None: ...
    def open_langchain_store(self, name: str, embedder: Embeddings) -> VectorStore: ...
    def has_document(self, name: str, source_id: str, external_id: str) -> bool: ...
    def clear_server(self, name: str) -> None: ...
    def close(self) -> None: ...


class ChromaClient:
    """Runs its own server, because a dropped collection slows down the next one."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.start_server()

    def start_server(self) -> None:
        self.directory = tempfile.TemporaryDirectory()
        command = ["chroma", "run", "--host", "127.0.0.1", "--port", str(self.port), "--path", self.directory.name]
        self.server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        time.sleep(4)
        self.client = chromadb.HttpClient("127.0.0.1", self.port)

    def format_target(self, name: str) -> str:
        return f"chroma+http://127.0.0.1:{self.port}/{name}"

    def load_batches(self, name: str, batches: list[list[Chunk]]) -> None:
        collection = self.client.create_collection(name, configuration={"hnsw": {"space": "cosine"}})
        for batch in batches:
            collection.upsert(
                [chunk.id for chunk in batch],
                [chunk.vector for chunk in batch],
                [chunk.fields for chunk in batch],
                [chunk.text for chunk in batch],
            )

    def open_langchain_store(self, name: str, embedder: Embeddings) -> VectorStore:
        return Chroma(name, embedder, client=self.client, collection_configuration={"hnsw": {"space": "cosine"}})

    def has_document(self, name: str, source_id: str, external_id: str) -> bool:
        found = self.client.get_collection(name).get(where={"external_id": external_id}, include=["metadatas"])
        return any(fields["source_id"] == source_id for fields in found["metadatas"] or [])

    def clear_server(self, name: str) -> None:
        self.close()
        self.start_server()

    def close(self) -> None:
        self.server.kill()
        self.server.wait()
        self.directory.cleanup()


class OpenSearchClient:
    """For a server without the k-NN plugin, so every tool stores its vectors unindexed."""

    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.client = OpenSearch(self.url, timeout=120)

    def format_target(self, name: str) -> str:
        return f"opensearch+{self.url}/{name}"

    def load_batches(self, name: str, batches: list[list[Chunk]]) -> None:
        properties: dict[str, Any] = {"vector": UNINDEXED_VECTOR, "text": {"type": "text"}, "title": {"type": "text"}}
        properties |= {key: {"type": "keyword"} for key in ("source_id", "external_id", "acl")}
        self.client.indices.create(index=name, body={"mappings": {"dynamic": False, "properties": properties}})
        for batch in batches:
            lines: list[Any] = []
            for chunk in batch:
                lines += [
                    {"index": {"_id": chunk.id}},
                    {**chunk.fields, "text": chunk.text, "vector": chunk.vector.tolist()},
                ]
            assert not self.client.bulk(body=lines, index=name)["errors"]
        self.client.indices.refresh(index=name)

    def open_langchain_store(self, name: str, embedder: Embeddings) -> VectorStore:
        if not self.client.indices.exists(index=name):
            self.client.indices.create(
                index=name, body={"mappings": {"properties": {"vector_field": UNINDEXED_VECTOR}}}
            )
        return OpenSearchVectorSearch(self.url, name, embedder, bulk_size=1000, timeout=120)

    def has_document(self, name: str, source_id: str, external_id: str) -> bool:
        filters = [{"term": {"source_id": source_id}}, {"term": {"external_id": external_id}}]
        return bool(self.client.count(index=name, body={"query": {"bool": {"filter": filters}}})["count"])

    def clear_server(self, name: str) -> None:
        """Drops the indexes whose names contain `name`."""
        for index in self.client.indices.get(index=f"*{name}*"):
            self.client.indices.delete(index=index)

    def close(self) -> None:
        self.client.close()
