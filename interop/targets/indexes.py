"""Reads and modifies each kind of target through its own API, as another program would."""

import json
import re
import sqlite3
import sys
import uuid
from contextlib import closing
from pathlib import Path

from servers import fetch_json, send_request

DOCS = Path(__file__).parents[2] / "docs"


def read_python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)


class Index:
    """`read_entries` returns each entry's fields, text and vector by its id, and `put_entry` takes the same."""

    # Whether a delivery lists the index or reads its marker.
    detects_restore = True
    # Whether a new model is built in another index.
    can_switch = False

    def __init__(self):
        self.name = f"docs-{uuid.uuid4().hex[:8]}"

    def drop_index(self):
        self.delete_entries(list(self.read_entries()))


class ChromaIndex(Index):
    can_switch = True

    def __init__(self, server_url):
        super().__init__()
        self.target = {"to": f"chroma+{server_url}/{self.name}"}
        self.base_url = f"{server_url}/api/v2/tenants/default_tenant/databases/default_database/collections"

    def call(self, operation, body):
        collection_id = fetch_json("GET", f"{self.base_url}/{self.name}")["id"]
        return fetch_json("POST", f"{self.base_url}/{collection_id}/{operation}", body)

    def read_entries(self):
        result = self.call("get", {"include": ["documents", "metadatas", "embeddings"]})
        rows = zip(result["ids"], result["metadatas"], result["documents"], result["embeddings"], strict=True)
        return {key: {**metadata, "text": text, "vector": vector} for key, metadata, text, vector in rows}

    def put_entry(self, entry_id, entry):
        metadata = {key: value for key, value in entry.items() if key not in ("text", "vector")}
        body = {"ids": [entry_id], "embeddings": [entry["vector"]], "documents": [entry["text"]]}
        self.call("upsert", {**body, "metadatas": [metadata]})

    def delete_entries(self, ids):
        self.call("delete", {"ids": ids})

    def drop_index(self):
        fetch_json("DELETE", f"{self.base_url}/{self.name}")

    def count_indexes(self):
        return sum(collection["name"].startswith(self.name) for collection in fetch_json("GET", self.base_url))

    def create_index(self, dimensions):
        fetch_json("POST", self.base_url, {"name": self.name})


class QdrantIndex(Index):
    can_switch = True

    def __init__(self, server):
        super().__init__()
        self.server, self.url = server, f"{server.url}/collections/{self.name}"
        self.target = {"to": f"qdrant+{server.url}/{self.name}"}

    def read_entries(self):
        points = fetch_json("POST", f"{self.url}/points/scroll", {"limit": 100_000, "with_vector": True})
        return {point["id"]: {**point["payload"], "vector": point["vector"]} for point in points["result"]["points"]}

    def put_entry(self, entry_id, entry):
        payload = {key: value for key, value in entry.items() if key != "vector"}
        point = {"id": entry_id, "vector": entry["vector"], "payload": payload}
        fetch_json("PUT", f"{self.url}/points", {"points": [point]})

    def delete_entries(self, ids):
        fetch_json("POST", f"{self.url}/points/delete", {"points": ids})

    def drop_index(self):
        self.server.delete_collection(self.server.aliases[self.name])

    def count_indexes(self):
        return sum(name.startswith(self.name) for name in self.server.collections)

    def create_index(self, dimensions):
        fetch_json("PUT", self.url, {"vectors": {"size": dimensions, "distance": "Cosine"}})


class ElasticIndex(Index):
    can_switch = True

    def __init__(self, opensearch_url, engine="opensearch", proxy_url=None):
        super().__init__()
        self.server_url, self.url = opensearch_url, f"{opensearch_url}/{self.name}"
        self.target = {"to": f"{engine}+{proxy_url or opensearch_url}/{self.name}"}

    def read_entries(self):
        # No refresh precedes this, because a delivery must make its writes visible.
        hits = fetch_json("POST", f"{self.url}/_search", {"size": 10_000})["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits if hit["_index"] != self.name or "text" in hit["_source"]}

    def put_entry(self, entry_id, entry):
        # Only the mapping of truesync gives the other fields their types.
        is_mapped = "acl" in str(fetch_json("GET", f"{self.url}/_mapping"))
        fetch_json("PUT", f"{self.url}/_doc/{entry_id}?refresh=true", entry if is_mapped else {"text": entry["text"]})

    def delete_entries(self, ids):
        fetch_json("POST", f"{self.url}/_delete_by_query?refresh=true", {"query": {"ids": {"values": ids}}})

    def drop_index(self):
        for name in fetch_json("GET", self.url):
            fetch_json("DELETE", f"{self.server_url}/{name}")

    def count_indexes(self):
        return len(send_request("GET", f"{self.url}*")[1])

    def create_index(self, dimensions):
        fetch_json("PUT", self.url, {})


class CommandIndex(Index):
    def __init__(self):
        super().__init__()
        Path("index.py").write_text(read_python_blocks("targets/command.md")[0])
        self.target = {"command": [sys.executable, "-S", "index.py"], "can_list": True}

    def run_sql(self, statement, parameters=()):
        with closing(sqlite3.connect("index.db")) as database, database:
            return database.execute(statement, parameters).fetchall()

    def read_entries(self):
        return {key: json.loads(entry) for key, entry in self.run_sql("SELECT id, entry FROM entries")}

    def put_entry(self, entry_id, entry):
        self.run_sql("REPLACE INTO entries VALUES (?, ?)", [entry_id, json.dumps({**entry, "id": entry_id}) + "\n"])

    def delete_entries(self, ids):
        self.run_sql("DELETE FROM entries WHERE id IN (SELECT value FROM json_each(?))", [json.dumps(ids)])

    def drop_index(self):
        Path("index.db").unlink()
