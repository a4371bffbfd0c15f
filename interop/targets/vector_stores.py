"""The Python objects that the conformance suite delivers to, with the interface of `Index`."""

import chromadb
import faiss
from indexes import ChromaIndex, Index
from langchain_chroma import Chroma
from langchain_community.docstore.in_memory import InMemoryDocstore
from langchain_community.vectorstores import FAISS
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_qdrant import QdrantVectorStore
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.vector_stores.chroma import ChromaVectorStore
from qdrant_client import QdrantClient, models


def split_entry(entry):
    return entry["text"], entry["vector"], {key: entry[key] for key in entry.keys() - {"text", "vector"}}


class DictTarget(dict):
    def upsert(self, entries):
        self.update(
            {entry.id: {**entry.to_metadata(), "text": entry.text, "vector": entry.vector} for entry in entries}
        )

    def delete(self, ids):
        for entry_id in ids:
            self.pop(entry_id, None)

    def list_entries(self):
        return list(self.items())


class CustomIndex(Index):
    def __init__(self):
        self.target = DictTarget()
        self.read_entries, self.put_entry = self.target.copy, self.target.__setitem__
        self.delete_entries = self.target.delete


class LangChainMemoryIndex(Index):
    def __init__(self, embedder):
        self.target = InMemoryVectorStore(embedder)
        self.delete_entries = self.target.delete

    def read_entries(self):
        rows = self.target.store.items()
        return {key: {**row["metadata"], "text": row["text"], "vector": row["vector"]} for key, row in rows}

    def put_entry(self, entry_id, entry):
        text, vector, metadata = split_entry(entry)
        self.target.store[entry_id] = {"id": entry_id, "text": text, "vector": vector, "metadata": metadata}


class LangChainFaissIndex(Index):
    def __init__(self, embedder):
        self.target = FAISS(embedder, faiss.IndexFlatL2(embedder.dimensions), InMemoryDocstore(), {})
        self.delete_entries = self.target.delete

    def read_entries(self):
        entries = {}
        for number, entry_id in self.target.index_to_docstore_id.items():
            document, vector = self.target.docstore.search(entry_id), self.target.index.reconstruct(number).tolist()
            entries[entry_id] = {**document.metadata, "text": document.page_content, "vector": vector}
        return entries

    def put_entry(self, entry_id, entry):
        if self.target.get_by_ids([entry_id]):
            self.target.delete([entry_id])
        text, vector, metadata = split_entry(entry)
        self.target.add_embeddings([(text, vector)], [metadata], [entry_id])


class LangChainQdrantIndex(Index):
    detects_restore = False

    def __init__(self, embedder):
        self.client = QdrantClient(":memory:")
        self.client.create_collection("docs", models.VectorParams(size=embedder.dimensions, distance="Cosine"))
        self.target = QdrantVectorStore(self.client, "docs", embedder)
        self.delete_entries = self.target.delete

    def read_entries(self):
        points, _ = self.client.scroll("docs", limit=100_000, with_vectors=True)
        return {
            point.id: {**point.payload["metadata"], "text": point.payload["page_content"], "vector": point.vector}
            for point in points
        }

    def put_entry(self, entry_id, entry):
        text, vector, metadata = split_entry(entry)
        payload = {"page_content": text, "metadata": metadata}
        self.client.upsert("docs", [models.PointStruct(id=entry_id, vector=vector, payload=payload)])


class LlamaIndexSimpleIndex(Index):
    def __init__(self):
        self.target = SimpleVectorStore()
        self.delete_entries = self.target.delete_nodes

    def read_entries(self):
        """This store keeps no text."""
        data = self.target.data
        return {key: {**fields, "vector": data.embedding_dict[key]} for key, fields in data.metadata_dict.items()}

    def put_entry(self, entry_id, entry):
        data = self.target.data
        data.metadata_dict[entry_id] = {key: value for key, value in entry.items() if key != "vector"}
        data.embedding_dict[entry_id], data.text_id_to_ref_doc_id[entry_id] = entry["vector"], entry_id


class ChromaStoreIndex(ChromaIndex):
    """A store of either library, on the Chroma server."""

    can_switch = False
    drop_index = Index.drop_index

    def __init__(self, server, embedder=None):
        super().__init__(server.url)
        client = chromadb.HttpClient(host="127.0.0.1", port=server.port)
        self.detects_restore = embedder is not None
        if embedder:
            self.target = Chroma(self.name, embedder, client=client)
        else:
            self.target = ChromaVectorStore(chroma_collection=client.create_collection(self.name))

    def put_entry(self, entry_id, entry):
        # LlamaIndex reads the metadata from its own copy in this key, if that is set.
        super().put_entry(entry_id, {**entry, "_node_content": None})
