"""The task of each compared tool: `python -m peers.NAME SOURCE STATE [VARIANT]` mirrors SOURCE into STATE."""

import os
import sys
from collections.abc import Iterator

import orjson

SOURCE, STATE, *VARIANT = sys.argv[1:]
IS_DIRECTORY = os.path.isdir(SOURCE)
DURABILITY_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"


def read_documents() -> Iterator[tuple[str, str, str]]:
    """Yields (id, title, body), with less overhead than the tools' own loaders."""
    if not IS_DIRECTORY:
        with open(SOURCE, "rb") as lines:
            yield from ((record["id"], record["title"], record["body"]) for record in map(orjson.loads, lines))
        return
    prefix_length = len(SOURCE) + 1
    for parent, _, names in os.walk(SOURCE):
        for name in names:
            with open(f"{parent}/{name}", "rb", buffering=0) as file:
                yield f"{parent[prefix_length:]}/{name}", name, file.read().decode()
