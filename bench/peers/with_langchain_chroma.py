"""LangChain's loaders, splitter and `index()` into Chroma. RUNTIME is `torch`, or `onnx` for Chroma's default."""

import multiprocessing
from pathlib import Path
from typing import Any

from chromadb.config import Settings
from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2
from langchain_chroma import Chroma
from langchain_classic.indexes import SQLRecordManager
from langchain_community.document_loaders import BSHTMLLoader, PyPDFLoader, TextLoader
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.indexing import index
from langchain_text_splitters import RecursiveCharacterTextSplitter

from peers import job, search_job

LOADERS: dict[str, Any] = {".html": BSHTMLLoader, ".pdf": PyPDFLoader, ".md": TextLoader}
# On a CPU both runtimes are about 30% faster with this than with their default of 32.
EMBEDDING_BATCH_SIZE = 8


class ChromaDefaultEmbeddings(ONNXMiniLM_L6_V2):
    """Chroma's default embedding function, with the model from the Hugging Face cache instead of Chroma's bucket."""

    DOWNLOAD_PATH = Path(job.STATE)

    def _download_model_if_not_exists(self) -> None:
        directory = self.DOWNLOAD_PATH / self.EXTRACTED_FOLDER_NAME
        if not directory.exists():
            from huggingface_hub import hf_hub_download

            directory.mkdir()
            for name in ("onnx/model.onnx", "tokenizer.json"):
                (directory / Path(name).name).symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))


class OnnxEmbeddings(Embeddings):
    def __init__(self) -> None:
        self.function = ChromaDefaultEmbeddings(["CPUExecutionProvider"])

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        batches = (texts[start : start + EMBEDDING_BATCH_SIZE] for start in range(0, len(texts), EMBEDDING_BATCH_SIZE))
        return [vector.tolist() for batch in batches for vector in self.function(batch)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def open_store() -> Chroma:
    embeddings: Embeddings
    if search_job.RUNTIME == "torch":
        # Imported here so that the `onnx` runtime does not pay for importing torch.
        from langchain_huggingface import HuggingFaceEmbeddings

        options = {"batch_size": EMBEDDING_BATCH_SIZE}
        embeddings = HuggingFaceEmbeddings(model_name=search_job.MODEL_NAME, encode_kwargs=options)
    else:
        embeddings = OnnxEmbeddings()
    settings = Settings(anonymized_telemetry=False, is_persistent=True, persist_directory=f"{job.STATE}/chroma")
    return Chroma("bench", embeddings, client_settings=settings)


def load_chunks(path: Path) -> list[Document]:
    splitter = RecursiveCharacterTextSplitter(chunk_size=search_job.CHUNK_SIZE, chunk_overlap=0)
    return splitter.split_documents(LOADERS[path.suffix](str(path)).load())


def index_directory() -> None:
    paths = [path for path in Path(job.SOURCE).rglob("*") if path.suffix in LOADERS]
    paths.sort(key=lambda path: path.stat().st_size, reverse=True)
    # The parsers hold the GIL, so only processes use all cores. They run while the model loads.
    with multiprocessing.get_context("fork").Pool() as pool:
        chunks_by_file = pool.imap(load_chunks, paths)
        store = open_store()
        chunks = [chunk for file_chunks in chunks_by_file for chunk in file_chunks]
    manager = SQLRecordManager("bench", db_url=f"sqlite:///{job.STATE}/records.db")
    with manager.engine.connect() as connection:  # type: ignore[union-attr]
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    manager.create_schema()
    index(chunks, manager, store, cleanup="full", source_id_key="source", batch_size=1000, key_encoder="sha256")


def inspect_store() -> None:
    store = open_store()
    columns = store.get(include=["metadatas", "documents", "embeddings"])
    rows = zip(columns["metadatas"], columns["documents"], columns["embeddings"], strict=True)

    def find_nearest_texts(query: str, limit: int) -> list[str]:
        # Chroma's approximate index can miss a paragraph that is unlike all others, so the scan is exact.
        similarities = columns["embeddings"] @ store.embeddings.embed_query(query)  # type: ignore[union-attr]
        return [columns["documents"][row] for row in similarities.argsort()[::-1][:limit]]

    chunks = [(metadata["source"], text, len(vector)) for metadata, text, vector in rows]
    search_job.print_contents(chunks, find_nearest_texts)


if search_job.QUERIES:
    inspect_store()
else:
    index_directory()
