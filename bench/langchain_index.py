"""LangChain's `index()` into SQLite, for the benchmarks that compare with it. Needs langchain-classic."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_classic.indexes import SQLRecordManager
from langchain_core.documents import Document
from langchain_core.indexing import index
from langchain_core.vectorstores import VectorStore


class TextOnlyStore(VectorStore):
    """Stores the text and embeds nothing, so that only syncing is timed."""

    def __init__(self, path: str) -> None:
        self.database = sqlite3.connect(path)
        self.database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS documents (hash TEXT PRIMARY KEY, external_id, body)"
        )

    def add_documents(self, documents: list[Document], **options: Any) -> list[str]:
        hashes: list[str] = options["ids"]
        rows = [
            (key, document.metadata["source"], document.page_content)
            for key, document in zip(hashes, documents, strict=True)
        ]
        with self.database:
            self.database.executemany("REPLACE INTO documents VALUES (?, ?, ?)", rows)
        return hashes

    def delete(self, ids: Sequence[str] | None = None, **options: Any) -> bool:
        with self.database:
            self.database.executemany("DELETE FROM documents WHERE hash = ?", [(key,) for key in ids or ()])
        return True

    def similarity_search(self, *arguments: Any, **options: Any) -> list[Document]:
        raise NotImplementedError

    @classmethod
    def from_texts(cls, *arguments: Any, **options: Any) -> "TextOnlyStore":
        raise NotImplementedError


def index_documents(pages: Iterable[tuple[str, str]], directory: str) -> None:
    manager = SQLRecordManager("bench", db_url=f"sqlite:///{directory}/records.db")
    with manager.engine.connect() as connection:  # type: ignore[union-attr]
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    manager.create_schema()
    documents = (Document(body, metadata={"source": name}) for name, body in pages)
    index(
        documents,
        manager,
        TextOnlyStore(f"{directory}/store.db"),
        cleanup="full",
        batch_size=1000,
        key_encoder="sha256",
    )
