"""Runs the query on each target's page verbatim, but for the address and the name."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from expected import make_acl
from indexes import read_python_blocks

from truesync import Mirror

USER_ACL = {"visibility": "restricted", "principals": [{"kind": "user", "identifier": "Ann@Example.com"}]}
ACLS = {
    "public": {"visibility": "public"},
    "nested-group": make_acl("staff", "other"),
    "user": USER_ACL,
    "other-case": make_acl("Eng"),
    "prefix": make_acl("engineering"),
    "nobody": make_acl(),
    "connector-scope": None,
}


@pytest.fixture
def load_queries(index, embedder, binary_path, monkeypatch):
    """Delivers one document for each of `ACLS`, and returns a function that gives the definitions of a page."""
    monkeypatch.setenv("PATH", f"{binary_path.parent}:{os.environ['PATH']}")
    with Mirror("truesync.db") as mirror:
        mirror.sync([{"id": key, "body": f"budget {key}", "acl": acl} for key, acl in ACLS.items()], name="wiki")
        mirror.sync_groups("staff", [("eng", "ann@example.com"), ("staff", "group:eng")])
        mirror.derive(embeddings=embedder)
        assert not mirror.deliver(index.target, name="index").needs_attention

    def load_page(page):
        source = read_python_blocks("targets.md")[0] + read_python_blocks(f"targets/{page}.md")[-1]
        if type(index.target) is dict and "to" in index.target:
            documented_port = (
                Path(__file__).parents[2].joinpath(f"docs/targets/{page}.md").read_text().split("127.0.0.1:")[1][:4]
            )
            source = source.replace(documented_port, str(urlsplit(index.target["to"]).port))
            source = source.replace('"docs"', repr(index.name))
        definitions = {}
        exec(source, definitions)
        return definitions

    return load_page


def assert_filters_by_caller(search):
    assert sorted(search("user:ANN@example.com")) == ["nested-group", "public", "user"]
    assert search("user:stranger@example.com") == ["public"]


@pytest.mark.parametrize(
    ("index", "page", "query"),
    [
        ("chroma", "chroma", None),
        ("qdrant", "qdrant", None),
        ("opensearch", "opensearch", "budget"),
        ("opensearch-knn", "opensearch", None),
        ("elasticsearch", "elasticsearch", "budget"),
        ("elasticsearch", "elasticsearch", None),
        ("command", "command", "budget"),
    ],
    indirect=["index"],
)
def test_the_documented_query_returns_what_the_caller_may_read(load_queries, embedder, page, query):
    search = load_queries(page)["search"]
    assert_filters_by_caller(lambda caller: search(caller, query or embedder.embed_query("budget")))


@pytest.mark.parametrize(
    ("index", "function"),
    [("langchain-memory", "search_langchain"), ("llama-index-simple", "search_llama_index")],
    indirect=["index"],
)
def test_the_documented_store_query_returns_what_the_caller_may_read(load_queries, index, embedder, function):
    search = load_queries("python")[function]
    assert_filters_by_caller(lambda caller: search(index.target, caller, embedder.embed_query("budget")))
