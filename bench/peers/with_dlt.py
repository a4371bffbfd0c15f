"""dlt into DuckDB, by Arrow batches and Parquet, with the merge strategy that deletes absent rows."""

import os
from collections.abc import Iterator
from itertools import islice

import dlt
import pyarrow
from pyarrow import json

from peers import job

COLUMN_NAMES = ["external_id", "title", "body"]
os.environ |= {"LOAD__DELETE_COMPLETED_JOBS": "true", "RUNTIME__LOG_LEVEL": "ERROR"}


def read_arrow_batches() -> Iterator[object]:
    if job.IS_DIRECTORY:
        pages = job.read_documents()
        for rows in iter(lambda: list(islice(pages, 10_000)), []):
            yield pyarrow.table(list(map(list, zip(*rows, strict=True))), names=COLUMN_NAMES)
    else:
        for batch in json.open_json(job.SOURCE, read_options=json.ReadOptions(block_size=1 << 24)):
            yield batch.rename_columns(COLUMN_NAMES)


merge = {"disposition": "merge", "strategy": "cdc", "skip_unchanged_rows": True}
target = dlt.destinations.duckdb(f"{job.STATE}/store.duckdb")
dlt.pipeline("bench", pipelines_dir=f"{job.STATE}/work", destination=target, dataset_name="mirror").run(
    dlt.resource(read_arrow_batches(), name="documents", primary_key="external_id", write_disposition=merge),
    loader_file_format="parquet",
)
