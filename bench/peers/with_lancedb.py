"""LanceDB in process, with a full-text index, and a label list index for the ACL prefilter."""

from pathlib import Path
from typing import Any

import lancedb
import pyarrow
from lancedb.index import FTS, HnswSq, IvfPq, IvfSq, LabelList
from search_workload import Caller, Chunk, Query, Vectors

# Each vector index with its refine factor. Product quantization is too coarse without re-ranking.
VECTOR_INDEXES = {"flat": (None, None), "IVF_PQ": (IvfPq, 5), "IVF_SQ": (IvfSq, None), "IVF_HNSW_SQ": (HnswSq, None)}
# The vectors have length 1, so this ranks as the cosine does, with less work.
DISTANCE_TYPE = "dot"


class LanceTable:
    def __init__(self, directory: Path, chunks: list[Chunk], vectors: Vectors) -> None:
        columns = {
            "external_id": [chunk.external_id for chunk in chunks],
            "position": [chunk.position for chunk in chunks],
            "text": [chunk.text for chunk in chunks],
            "acl": [chunk.groups for chunk in chunks],
            "vector": pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
        }
        self.table = lancedb.connect(directory).create_table("chunks", pyarrow.table(columns))
        self.table.create_index("text", config=FTS())
        self.table.create_index("acl", config=LabelList())
        self.index_name = "flat"

    def use_vector_index(self, index_name: str) -> None:
        """Builds the index `index_name` of VECTOR_INDEXES, and exits unless every index covers every row."""
        self.index_name = index_name
        if config := VECTOR_INDEXES[index_name][0]:
            self.table.create_index("vector", config=config(distance_type=DISTANCE_TYPE), replace=True)
        for index in self.table.list_indices():
            if self.table.index_stats(index.name).num_indexed_rows != self.table.count_rows():
                raise SystemExit(f"LanceDB: the index {index.name} does not cover every row")

    def search(self, query: Query, caller: Caller, mode: str, limit: int) -> list[tuple[str, int]]:
        """Returns each hit's external id and position. LanceDB has no memberships, so it gets the caller's groups."""
        builder: Any
        if mode == "hybrid":
            builder = self.table.search(query_type="hybrid").vector(query.vector).text(query.text)
        else:
            builder = self.table.search(query.vector)
        config, refine_factor = VECTOR_INDEXES[self.index_name]
        if config is None:
            builder = builder.bypass_vector_index()
        if refine_factor:
            builder = builder.refine_factor(refine_factor)
        labels = ", ".join(f"'{group}'" for group in caller.groups)
        builder = builder.distance_type(DISTANCE_TYPE).where(f"array_has_any(acl, [{labels}])", prefilter=True)
        hits = builder.select(["external_id", "position", "text"]).limit(limit).to_list()
        return [(hit["external_id"], hit["position"]) for hit in hits]
