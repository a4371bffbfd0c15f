"""The task of each tool that builds a vector index: `python -m peers.NAME SOURCE STATE RUNTIME [QUERY...]`.

Without a QUERY it indexes SOURCE into STATE. With one it changes nothing, and prints what STATE contains.
"""

import json
import os
from collections.abc import Callable

from peers import job

RUNTIME, *QUERIES = job.VARIANT
MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"
CHUNK_SIZE = 1200
# torch defaults to the number of physical cores, and reads these variables when it is imported.
os.environ |= {"OMP_NUM_THREADS": str(os.cpu_count()), "MKL_NUM_THREADS": str(os.cpu_count())}


def print_contents(chunks: list[tuple[str, str, int]], search: Callable[[str, int], list[str]]) -> None:
    """`chunks` has each chunk's path, text and vector length. `search` maps a query and a limit to chunk texts."""
    print(json.dumps({"chunks": chunks, "hits": [search(query, 3) for query in QUERIES]}))
