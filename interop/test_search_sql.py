"""Runs the queries of docs/search.md verbatim, with bound parameters."""

import json
import os
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import apsw
import psycopg
import pytest
import sqlite_vec

SQLITE_QUERY, POSTGRES_QUERY, CREATE_INDEX = re.findall(
    r"```sql\n(.*?)```", (Path(__file__).parents[1] / "docs/search.md").read_text(), re.S
)
POSTGRES_URL = os.environ.get("TRUESYNC_TEST_POSTGRES", "")
EXPECTED_NEAREST_IDS = ["1", "2", "5", "6", "9"]
PARAMETERS = {"principals": json.dumps(["user:o'brien@example.com", "group:eng", "user:hr"]), "query": "[1, 0]"}


class EmbeddingHandler(BaseHTTPRequestHandler):
    """Embeds the number n as [1, n / 50], so the distance from [1, 0] increases with n."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        data = [{"index": index, "embedding": [1, int(text) / 50]} for index, text in enumerate(texts)]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def documents(isolated_environment):
    def make_group_acl(name):
        return {"visibility": "restricted", "principals": [{"kind": "group", "identifier": name}]}

    acls = [make_group_acl("hr"), make_group_acl("eng"), {"visibility": "public"}, None]
    Path("feed.jsonl").write_text("\n".join(json.dumps({"id": n, "body": n, "acl": acls[n % 4]}) for n in range(2000)))
    with ThreadingHTTPServer(("127.0.0.1", 0), EmbeddingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        Path("truesync.toml").write_text(f"derive.embeddings = {{ url = '{url}', model = 'm' }}")
        yield
        server.shutdown()


def test_sqlite_vec_finds_the_nearest_readable_documents(run_truesync):
    run_truesync("sync", "feed.jsonl")
    database = apsw.Connection("truesync.db")
    database.enable_load_extension(True)
    database.load_extension(sqlite_vec.loadable_path())
    assert [row[1] for row in database.execute(SQLITE_QUERY, PARAMETERS)] == EXPECTED_NEAREST_IDS
    public_ids = [row[1] for row in database.execute(SQLITE_QUERY, {**PARAMETERS, "principals": "[]"})]
    assert public_ids == ["2", "6", "10", "14", "18"]


@pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL with pgvector: run under scripts/with-postgres")
def test_pgvector_finds_the_nearest_readable_documents_with_its_index(run_truesync):
    name = f"search_{uuid.uuid4().hex}"
    url = f"{POSTGRES_URL.rpartition('/')[0]}/{name}"
    with psycopg.connect(POSTGRES_URL, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    run_truesync("sync", "feed.jsonl", "--db", url)
    # psycopg binds on the server, and spells a parameter %(name)s.
    query = re.sub(r":(principals|query)", r"%(\1)s", POSTGRES_QUERY)
    with psycopg.connect(url) as connection:
        connection.execute(f"{CREATE_INDEX}; ANALYZE truesync.vectors, truesync.chunk_texts, truesync.documents")
        found_ids = [row[1] for row in connection.execute(query, PARAMETERS)]
        plan = connection.execute(f"EXPLAIN {query}", PARAMETERS).fetchall()
    # HNSW is approximate, and its graph is random: it may miss one of the nearest.
    assert len(found_ids) == 5 and set(found_ids) <= {*EXPECTED_NEAREST_IDS, "10", "13"}
    assert "vectors_embedding_idx" in str(plan)
