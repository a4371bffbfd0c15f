"""CocoIndex with its splitter and its sentence-transformers embedder, into SQLite with no vector index to build."""

import asyncio
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import cocoindex
import numpy
from cocoindex.connectors import localfs, sqlite
from cocoindex.ops.sentence_transformers import SentenceTransformerEmbedder
from cocoindex.ops.text import RecursiveSplitter
from cocoindex.resources.file import PatternFilePathMatcher
from numpy.typing import NDArray

from peers import job, search_job

TARGET = cocoindex.ContextKey[sqlite.ManagedConnection]("target")
TARGET_PATH = f"{job.STATE}/store.db"
EMBEDDER = SentenceTransformerEmbedder(search_job.MODEL_NAME)
SPLITTER = RecursiveSplitter()


@dataclass
class Chunk:
    path: str
    position: int
    text: str
    embedding: Annotated[NDArray[numpy.float32], EMBEDDER]


@cocoindex.lifespan
def configure_environment(builder: cocoindex.EnvironmentBuilder) -> Iterator[None]:
    builder.settings.db_path = Path(job.STATE) / "tracking"
    with sqlite.managed_connection(TARGET_PATH, load_vec=True) as target:
        with target.readonly() as connection:
            connection.executescript(job.DURABILITY_PRAGMAS)
        builder.provide(TARGET, target)
        yield


def extract_text(content: bytes, suffix: str) -> str:
    """Uses the parsers of LangChain's loaders. They are imported on demand, because a re-sync may need neither."""
    if suffix == ".pdf":
        from pypdf import PdfReader

        return "\n\n".join(page.extract_text() for page in PdfReader(io.BytesIO(content)).pages)
    if suffix == ".html":
        from bs4 import BeautifulSoup

        return str(BeautifulSoup(content, "lxml").get_text())
    return content.decode()


@cocoindex.fn(memo=True)
async def index_file(file: Any, table: Any) -> None:
    path = file.file_path.path
    text = await asyncio.to_thread(extract_text, await file.read(), path.suffix)
    language = "markdown" if path.suffix == ".md" else None
    chunks = SPLITTER.split(text, search_job.CHUNK_SIZE, chunk_overlap=0, language=language)
    # Concurrent calls are batched, across files too, and each text's vector is memoized.
    vectors = await asyncio.gather(*(EMBEDDER.embed(chunk.text) for chunk in chunks))
    for position, (chunk, vector) in enumerate(zip(chunks, vectors, strict=True)):
        table.declare_row(row=Chunk(str(path), position, chunk.text, vector))


@cocoindex.fn
async def index_directory() -> None:
    columns = await sqlite.TableSchema.from_class(Chunk, primary_key=["path", "position"])
    table = await sqlite.mount_table_target(TARGET, "chunks", columns)
    matcher = PatternFilePathMatcher(included_patterns=["**/*.html", "**/*.pdf", "**/*.md"])
    files = localfs.walk_dir(Path(job.SOURCE), recursive=True, path_matcher=matcher)
    await cocoindex.mount_each(index_file, files.items(), table)


def inspect_store() -> None:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(search_job.MODEL_NAME)
    statement = "SELECT text FROM chunks ORDER BY vec_distance_cosine(embedding, ?) LIMIT ?"
    with sqlite.managed_connection(TARGET_PATH, load_vec=True) as target, target.readonly() as connection:
        search_job.print_contents(
            connection.execute("SELECT path, text, vec_length(embedding) FROM chunks").fetchall(),
            lambda query, limit: [text for (text,) in connection.execute(statement, (model.encode(query), limit))],
        )


if search_job.QUERIES:
    inspect_store()
else:
    with cocoindex.runtime():
        cocoindex.App(cocoindex.AppConfig(name="bench"), index_directory).update_blocking()
