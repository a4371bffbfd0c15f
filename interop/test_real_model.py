"""From a directory to a cited result with a real model, which is downloaded from the Hugging Face hub."""

import json
import os
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from truesync import Mirror
from truesync.langchain import TruesyncRetriever

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CONFIG = f"""
derive.embeddings.model = "{MODEL}"
serve.token_env = "TOKEN"
sources.share = {{ from = "share", acl = "public", acl_by_path = {{ hr = ["group:hr"] }} }}
"""
FILES = {
    "returns.md": "# Returns\n\nCustomers are reimbursed within thirty days of purchase.",
    "parking.md": "# Parking\n\nPermits for cars are renewed in May.",
    "hr/pay.md": "# Compensation\n\nSalaries rise by three percent each January.",
}
# Neither query has a word of the documents.
REFUND_QUERY, WAGE_QUERY = "getting my money back", "employee wage increase"


@pytest.mark.skipif(os.environ.get("HF_HUB_OFFLINE") == "1", reason="needs the Hugging Face hub")
def test_every_front_end_finds_a_paraphrase_that_the_caller_may_read(run_truesync, start_server, monkeypatch):
    Path("share/hr").mkdir(parents=True)
    for name, text in FILES.items():
        Path("share", name).write_text(text)
    Path("truesync.toml").write_text(CONFIG)
    run_truesync("sync")

    assert run_truesync("search", REFUND_QUERY, "--mode", "keyword") == []
    hit = run_truesync("search", REFUND_QUERY)[0]
    assert (hit["title"], hit["source_url"]) == ("Returns", Path("share/returns.md").resolve().as_uri())
    assert run_truesync("search", WAGE_QUERY, "--as", "group:hr")[0]["external_id"] == "hr/pay.md"
    assert sorted(hit["title"] for hit in run_truesync("search", WAGE_QUERY)) == ["Parking", "Returns"]

    with Mirror("truesync.db") as mirror:
        retriever = TruesyncRetriever(mirror=mirror, principals=["group:hr"])
        assert retriever.invoke(WAGE_QUERY)[0].metadata["title"] == "Compensation"
        assert mirror.derive(embeddings={"model": MODEL}).embedded == 0
        assert mirror.search(REFUND_QUERY, principals=[])[0].title == "Returns"

    monkeypatch.setenv("TOKEN", "test-token")
    body = json.dumps({"query": REFUND_QUERY, "mode": "vector"}).encode()
    request = Request(start_server(CONFIG) + "/search", body, {"Authorization": "Bearer test-token"})
    assert json.load(build_opener(ProxyHandler({})).open(request))["results"][0]["title"] == "Returns"
