"""CocoIndex into its SQLite target: one component, or with the variant `buckets`, 1,024 memoized ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

import cocoindex
from cocoindex.connectors import sqlite

from peers import job

TARGET = cocoindex.ContextKey[sqlite.ManagedConnection]("target")


@dataclass
class Page:
    external_id: str
    title: str
    body: str


def declare_rows(pages: Iterable[tuple[str, str, str]], table: Any) -> None:
    for page in pages:
        table.declare_row(row=Page(*page))


@cocoindex.lifespan
def configure_environment(builder: cocoindex.EnvironmentBuilder) -> Iterator[None]:
    builder.settings.db_path = Path(job.STATE) / "tracking"
    builder.settings.db_settings.map_size = 1 << 35
    with sqlite.managed_connection(f"{job.STATE}/store.db", load_vec=False) as target:
        with target.readonly() as connection:
            connection.executescript(job.DURABILITY_PRAGMAS)
        builder.provide(TARGET, target)
        yield


@cocoindex.fn(memo=True)
async def declare_bucket(pages: list[tuple[str, str, str]], table: Any) -> None:
    declare_rows(pages, table)


@cocoindex.fn
async def mirror_documents() -> None:
    columns = await sqlite.TableSchema.from_class(Page, primary_key=["external_id"])
    table = await sqlite.mount_table_target(TARGET, "documents", columns)
    if not job.VARIANT:
        return declare_rows(job.read_documents(), table)
    buckets = defaultdict(list)
    for page in job.read_documents():
        buckets[crc32(page[0].encode()) & 1023].append(page)
    await cocoindex.mount_each(declare_bucket, buckets.items(), table)


with cocoindex.runtime():
    cocoindex.App(cocoindex.AppConfig(name="bench"), mirror_documents).update_blocking()
