"""Keeps a LangChain vector store equal to a loader. Only changed chunks are embedded and sent.

pip install langchain-community langchain-chroma
"""

import tempfile
from pathlib import Path

from chromadb.config import Settings
from langchain_chroma import Chroma
from langchain_community.document_loaders import DirectoryLoader, TextLoader
from langchain_core.embeddings import DeterministicFakeEmbedding

from truesync import Mirror


def sync_vector_store(directory: Path, mirror: Mirror, vector_store: Chroma) -> None:
    loader = DirectoryLoader(str(directory), glob="**/*.md", loader_cls=TextLoader)
    print(mirror.sync(loader.lazy_load(), name="handbook", acl="public"))
    mirror.derive(embeddings=vector_store.embeddings)
    print(mirror.deliver(vector_store, name="chroma"))


with tempfile.TemporaryDirectory() as temp_directory, Mirror(Path(temp_directory, "truesync.db")) as mirror:
    directory = Path(temp_directory, "handbook")
    settings = Settings(anonymized_telemetry=False, is_persistent=True, persist_directory=f"{temp_directory}/chroma")
    # Put your own embedding model here.
    vector_store = Chroma("handbook", DeterministicFakeEmbedding(size=64), client_settings=settings)

    directory.mkdir()
    for name, text in {"refunds": "Within 30 days.", "shipping": "Free.", "hours": "9 to 5."}.items():
        (directory / f"{name}.md").write_text(text)
    sync_vector_store(directory, mirror, vector_store)

    (directory / "refunds.md").write_text("Within 60 days.")
    (directory / "hours.md").unlink()
    sync_vector_store(directory, mirror, vector_store)
    assert sorted(vector_store.get()["documents"]) == ["Free.", "Within 60 days."]
