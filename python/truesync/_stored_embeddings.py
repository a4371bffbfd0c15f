"""Passes the database's vectors to a LangChain vector store. Importing this module requires `langchain-core`."""

from collections import defaultdict, deque

from langchain_core.embeddings import Embeddings

from truesync.targets import Entry


class StoredEmbeddings(Embeddings):
    """Returns the vectors of `entries`, and passes any other text on to `embedder`."""

    def __init__(self, embedder: Embeddings, entries: list[Entry]) -> None:
        self.embedder = embedder
        # Equal texts have different vectors under different headings, so each is returned in turn.
        self.vectors: defaultdict[str, deque[list[float]]] = defaultdict(deque)
        for entry in entries:
            self.vectors[entry.text].append(entry.vector or [])

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        if not all(text in self.vectors for text in texts):
            return self.embedder.embed_documents(texts)
        vectors = []
        for text in texts:
            vectors.append(self.vectors[text][0])
            self.vectors[text].rotate(-1)
        return vectors

    def embed_query(self, text: str) -> list[float]:
        return self.embedder.embed_query(text)
