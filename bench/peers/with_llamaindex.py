"""LlamaIndex's ingestion pipeline with no transformations, into its JSON document store."""

import os
from pathlib import Path

from llama_index.core import Document
from llama_index.core.ingestion import DocstoreStrategy, IngestionPipeline
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.core.vector_stores import SimpleVectorStore

from peers import job

path = Path(job.STATE, "store.json")
store = SimpleDocumentStore.from_persist_path(str(path)) if path.exists() else SimpleDocumentStore()
stored_count = len(store.get_all_document_hashes())
pages = [Document(id_=name, text=body, metadata={"title": title}) for name, title, body in job.read_documents()]
# It deletes only when it has a vector store, even one that stays empty.
changed = IngestionPipeline(
    transformations=[],
    disable_cache=True,
    docstore=store,
    docstore_strategy=DocstoreStrategy.UPSERTS_AND_DELETE,
    vector_store=SimpleVectorStore(),
).run(documents=pages)
if changed or stored_count != len(pages):
    store.persist(str(path))
    with path.open("rb") as saved:
        os.fsync(saved.fileno())
