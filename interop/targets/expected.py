"""Compares a target with the view `chunks`."""

import json
import math
import random
import sqlite3
from array import array
from contextlib import closing

import pytest

FIELDS = ("title", "headings", "page", "source_url", "updated_at", "acl")


def compute_vector(model, dimensions, text):
    """Returns a unit vector, since some stores normalize."""
    generator = random.Random(f"{model} {text}")
    vector = [generator.gauss(0, 1) for _ in range(dimensions)]
    return [component / math.hypot(*vector) for component in vector]


def make_acl(*groups):
    return {"visibility": "restricted", "principals": [{"kind": "group", "identifier": name} for name in groups]}


def list_chunks(database_path):
    with closing(sqlite3.connect(database_path)) as database:
        database.row_factory = sqlite3.Row
        chunks = [dict(row) for row in database.execute("SELECT * FROM chunks")]
    for chunk in chunks:
        acl = json.loads(chunk["acl"])
        tokens = sorted(f"{principal['kind']}:{principal['identifier']}" for principal in acl["principals"])
        chunk["acl"] = (tokens or ["nobody"]) if acl["visibility"] == "restricted" else [acl["visibility"]]
        chunk.update(headings=json.loads(chunk["headings"]), vector=array("f", chunk["embedding"] or b"").tolist())
    return chunks


def assert_equals_chunks(entries, chunks):
    """A missing field equals an empty one."""

    def get_key(row):
        return row["source_id"], row["external_id"], row["position"]

    entries, chunks = sorted(entries, key=get_key), sorted(chunks, key=get_key)
    assert list(map(get_key, entries)) == list(map(get_key, chunks))
    for entry, chunk in zip(entries, chunks, strict=True):
        assert {name: entry.get(name) or None for name in FIELDS} == {name: chunk[name] or None for name in FIELDS}
        assert entry.get("text", chunk["text"]) == chunk["text"]
        assert (entry.get("vector") or []) == pytest.approx(chunk["vector"], abs=1e-5)
