import asyncio
import json
import subprocess
import sys

import pytest
from helpers import make_budget_records
from langchain_core.tools import create_retriever_tool
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine

from truesync import Caller, langchain, llama_index

CITATION = {
    "source_id": "wiki",
    "external_id": "open",
    "position": 0,
    "title": "Meals",
    "headings": ["Canteen"],
    "page": None,
    "source_url": "https://example.com/meals",
    "updated_at": "2020-01-01T00:00:00Z",
}


@pytest.fixture(autouse=True)
def documents(mirror):
    mirror.sync(make_budget_records(), name="wiki")


def get_sorted_ids(items):
    return sorted(item.metadata["external_id"] for item in items)


def test_a_langchain_document_has_its_citation(mirror):
    retriever = langchain.TruesyncRetriever(mirror=mirror, principals=[])
    (document,) = retriever.invoke("budget")
    metadata = json.loads(json.dumps(document.metadata))
    assert metadata.pop("score") > 0 and metadata == {**CITATION, "source": CITATION["source_url"]}
    assert document.id == "wiki/open#0"
    assert "The lunch budget is fixed." in create_retriever_tool(retriever, "search", "Searches.").invoke("budget")


def test_langchain_applies_fields_and_overrides_in_every_calling_style(mirror):
    retriever = langchain.TruesyncRetriever(mirror=mirror, principals=iter(["group:hr"]))
    results = [retriever.invoke("budget"), asyncio.run(retriever.ainvoke("budget")), *retriever.batch(["budget"] * 2)]
    assert list(map(get_sorted_ids, results)) == [["open", "pay"]] * 4
    assert get_sorted_ids(retriever.invoke("budget", principals=[])) == ["open"]
    assert get_sorted_ids(asyncio.run(retriever.ainvoke("budget", since="2025-01-01"))) == ["pay"]
    filtered = langchain.TruesyncRetriever(mirror=mirror, principals=Caller.UNRESTRICTED, where={"floor": 1})
    assert get_sorted_ids(filtered.invoke("budget")) == ["open"]


def test_langchain_rejects_an_unknown_keyword(mirror):
    with pytest.raises(ValueError, match="filter"):
        langchain.TruesyncRetriever(mirror=mirror, principals=[], filter={})
    with pytest.raises(TypeError, match="filter"):
        langchain.TruesyncRetriever(mirror=mirror, principals=[]).invoke("budget", filter={})


def test_a_llama_index_query_engine_cites_only_readable_documents(mirror):
    retriever = llama_index.TruesyncRetriever(mirror, principals=["user:bo"])
    response = RetrieverQueryEngine.from_args(retriever, llm=MockLLM()).query("budget")
    (node,) = response.source_nodes
    assert (node.metadata, node.node_id, node.node.ref_doc_id) == (CITATION, "wiki/open#0", "wiki/open")
    # `MockLLM` returns its prompt.
    assert node.score > 0 and CITATION["source_url"] in str(response) and "salary" not in str(response)


def test_llama_index_applies_its_keywords_in_both_calling_styles(mirror):
    retriever = llama_index.TruesyncRetriever(mirror, principals=iter(["group:hr"]), since="2025-01-01")
    results = [retriever.retrieve("budget"), asyncio.run(retriever.aretrieve("budget"))]
    assert list(map(get_sorted_ids, results)) == [["pay"]] * 2


@pytest.mark.parametrize("module", [langchain, llama_index])
@pytest.mark.parametrize("options", [{}, {"principals": "unrestricted"}, {"principals": None}])
def test_principals_are_required(mirror, module, options):
    with pytest.raises((TypeError, ValueError), match="principals"):
        module.TruesyncRetriever(mirror=mirror, **options)


@pytest.mark.parametrize(("module", "package"), [("langchain", "langchain-core"), ("llama_index", "llama-index-core")])
def test_only_a_retriever_needs_its_framework(module, package):
    script = "import sys; sys.modules.update(langchain_core=None, llama_index=None, pydantic=None); import truesync"
    command = [sys.executable, "-c", f"{script}; print('imported'); import truesync.{module}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "imported\n" and f"pip install {package}" in result.stderr
