"""Adapts a LangChain or LlamaIndex vector store to a `Target`. Each library is imported only for its own stores."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from truesync._target_callback import DEFAULT_BATCH_SIZE, StoredEntry, TargetUnavailableError
from truesync.errors import ConfigurationError
from truesync.targets import Entry

ListIds = Callable[[], Iterable[str]]
# The base classes declare these methods, and raise `NotImplementedError` from them.
UNIMPLEMENTED_METHODS = (
    "VectorStore.get_by_ids",
    "BasePydanticVectorStore.get_nodes",
    "BasePydanticVectorStore.delete_nodes",
)


def is_implemented(store: object, method: str) -> bool:
    function = getattr(store, method, None)
    return callable(function) and getattr(function, "__qualname__", "") not in UNIMPLEMENTED_METHODS


@contextmanager
def replace_attributes(store: object, values: dict[str, object]) -> Iterator[None]:
    originals = {name: vars(store)[name] for name in values}
    vars(store).update(values)
    try:
        yield
    finally:
        vars(store).update(originals)


class VectorStoreTarget:
    """Has `get_entries` if the store can be read by id, and `list_entries` if its ids can also be listed."""

    def __init__(self, store: Any, can_get: bool, list_ids: ListIds | None) -> None:
        self.store = store
        self.get_entries = self.read_entries if can_get else None
        self.list_entries = None
        if list_ids and not can_get:
            raise ConfigurationError(f"{type(store).__name__} cannot be read by id; remove list_ids=")
        if list_ids:
            self.list_entries = lambda: self._read_all_entries(iter(list_ids()))

    def _read_all_entries(self, ids: Iterator[str]) -> Iterator[StoredEntry]:
        while batch := list(islice(ids, DEFAULT_BATCH_SIZE)):
            yield from self.read_entries(batch)

    def upsert(self, entries: list[Entry]) -> None:
        # For a known id, some stores merge metadata, and others fail, ignore the entry or add a second one.
        try:
            self.delete([entry.id for entry in entries])
        except Exception as exception:
            raise TargetUnavailableError from exception
        self.add_entries(entries)

    def delete(self, ids: list[str]) -> None:
        raise NotImplementedError

    def add_entries(self, entries: list[Entry]) -> None:
        raise NotImplementedError

    def read_entries(self, ids: list[str]) -> list[StoredEntry]:
        raise NotImplementedError


class LangChainTarget(VectorStoreTarget):
    def __init__(self, store: Any, list_ids: ListIds | None) -> None:
        can_get = is_implemented(store, "get_by_ids")
        super().__init__(store, can_get, list_ids or (find_id_listing(store) if can_get else None))

    def delete(self, ids: list[str]) -> None:
        # FAISS fails on a missing id. A remote store is not asked, since its reads may lag behind its writes.
        if hasattr(self.store, "index_to_docstore_id"):
            ids = [entry_id for entry_id, _ in self.read_entries(ids)]
        # Without ids, some stores delete everything.
        is_unconfirmed = bool(ids) and self.store.delete(ids=ids) is False
        # False may also mean that the entries were missing.
        if is_unconfirmed and (not self.get_entries or self.get_entries(ids)):
            raise RuntimeError(f"{type(self.store).__name__}.delete returned False")

    def add_entries(self, entries: list[Entry]) -> None:
        from langchain_core.documents import Document

        from truesync._stored_embeddings import StoredEmbeddings

        documents = [Document(id=entry.id, page_content=entry.text, metadata=entry.to_metadata()) for entry in entries]
        replacements: dict[str, object] = {}
        if entries[0].vector:
            # The interface has no method that takes vectors, so the store's embedder is made to return them.
            embedder = self.store.embeddings
            names = [name for name, value in vars(self.store).items() if value is embedder]
            replacements = dict.fromkeys(names, StoredEmbeddings(embedder, entries))
        with replace_attributes(self.store, replacements):
            self.store.add_documents(documents, ids=[entry.id for entry in entries])

    def read_entries(self, ids: list[str]) -> list[StoredEntry]:
        # Qdrant's store puts the id in the metadata.
        return [(found.id or found.metadata.get("_id"), found.metadata) for found in self.store.get_by_ids(ids)]


def find_id_listing(store: Any) -> ListIds | None:
    """LangChain has no common method for this, so these are the attributes of the in-memory store, FAISS and Chroma."""
    if isinstance(getattr(store, "store", None), dict):
        return lambda: list(store.store)
    if hasattr(store, "index_to_docstore_id"):
        return lambda: list(store.index_to_docstore_id.values())
    if hasattr(store, "_chroma_collection"):
        return lambda: list(store.get(include=[])["ids"])
    return None


class LlamaIndexTarget(VectorStoreTarget):
    def __init__(self, store: Any, list_ids: ListIds | None) -> None:
        # `SimpleVectorStore` keeps no nodes, and has their metadata in a dict.
        self._is_simple_store = isinstance(getattr(getattr(store, "data", None), "metadata_dict", None), dict)
        if self._is_simple_store:
            list_ids = list_ids or (lambda: list(store.data.metadata_dict))
        super().__init__(store, self._is_simple_store or is_implemented(store, "get_nodes"), list_ids)

    def delete(self, ids: list[str]) -> None:
        if is_implemented(self.store, "delete_nodes"):
            self.store.delete_nodes(node_ids=ids)
        else:
            for entry_id in ids:
                self.store.delete(entry_id)

    def add_entries(self, entries: list[Entry]) -> None:
        from llama_index.core.schema import NodeRelationship, RelatedNodeInfo, TextNode

        nodes = []
        for entry in entries:
            metadata = entry.to_metadata()
            hidden_keys = [key for key in metadata if key not in ("title", "headings")]
            node = TextNode(id_=entry.id, text=entry.text, embedding=entry.vector, metadata=metadata)
            node.excluded_llm_metadata_keys = node.excluded_embed_metadata_keys = hidden_keys
            # Each node is its own document, because `delete` takes the id of a document.
            node.relationships[NodeRelationship.SOURCE] = RelatedNodeInfo(node_id=entry.id)
            nodes.append(node)
        # This check would reject the list in `acl`, which current versions of those stores accept.
        with replace_attributes(self.store, {"flat_metadata": False} if "flat_metadata" in vars(self.store) else {}):
            self.store.add(nodes)

    def read_entries(self, ids: list[str]) -> list[StoredEntry]:
        if self._is_simple_store:
            stored = self.store.data.metadata_dict
            return [(entry_id, stored[entry_id]) for entry_id in ids if entry_id in stored]
        return [(node.node_id, node.metadata) for node in self.store.get_nodes(node_ids=ids)]
