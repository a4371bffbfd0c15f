"""What the servers need beyond the conformance suite."""

from urllib.parse import urlsplit

import pytest
from expected import make_acl
from servers import fetch_json, send_request, start_json_server

from truesync import Mirror, SyncWarning


@pytest.fixture
def mirror(embedder):
    with Mirror("truesync.db") as mirror:
        mirror.sync([{"id": key, "body": f"text of {key}"} for key in "abc"], name="wiki")
        mirror.derive(embeddings=embedder)
        yield mirror


def start_recording_proxy(index):
    """Returns a value of `to` that passes requests on to `index`, and the list that they are added to."""
    kind, url = index.target["to"].split("+")
    origin, requests = f"http://{urlsplit(url).netloc}", []

    def forward_request(method, path, headers, body):
        requests.append((method, origin + path, body or None, headers["Content-Type"] or "application/json"))
        return send_request(*requests[-1])

    return f"{kind}+{start_json_server(forward_request)}/{index.name}", requests


@pytest.mark.parametrize("index", ["chroma", "qdrant", "opensearch", "elasticsearch"], indirect=True)
def test_an_unchanged_run_sends_one_request(index, mirror):
    to, requests = start_recording_proxy(index)
    assert mirror.deliver(to, name="index").upserted == 3
    # In Chroma, this deletes the entry that has the marker.
    mirror.sync([{"id": "c", "body": "text of c"}], name="wiki")
    assert mirror.deliver(to, name="index").deleted == 2
    requests.clear()
    assert not mirror.deliver(to, name="index").reconciled
    assert len(requests) == 1


@pytest.mark.parametrize("index", ["opensearch"], indirect=True)
def test_a_late_bulk_request_does_not_undo_a_delete_or_create_an_index(index, mirror):
    to, requests = start_recording_proxy(index)
    mirror.deliver(to, name="index")
    (late_request,) = [request for request in requests if b"text of a" in (request[2] or b"")]
    mirror.remove("wiki")
    mirror.deliver(to, name="index")
    assert {item["index"]["status"] for item in send_request(*late_request)[1]["items"]} == {409}
    index.drop_index()
    send_request(*late_request)
    assert index.count_indexes() == 0


@pytest.mark.parametrize("index", ["opensearch"], indirect=True)
def test_a_rejected_bulk_item_blocks_no_other(index, mirror):
    # A keyword may have 32,766 bytes.
    records = [{"id": "a", "body": "text", "acl": make_acl("g" * 40_000)}, {"id": "b", "body": "text"}]
    mirror.sync(records, name="wiki")
    with pytest.warns(SyncWarning, match="immense term"):
        report = mirror.deliver(index.target, name="index", vectors=False)
    assert (report.upserted, report.failed, report.error) == (1, 1, None)
    assert [entry["external_id"] for entry in index.read_entries().values()] == ["b"]


@pytest.mark.parametrize("index", ["opensearch"], indirect=True)
def test_a_listing_goes_past_the_result_window(index, mirror):
    mirror.sync(({"id": number, "body": "text"} for number in range(10_050)), name="wiki", allow_deletes=3)
    mirror.deliver(index.target, name="index", vectors=False)
    verification = mirror.verify_target(index.target, name="index", vectors=False)
    assert (verification.checked, verification.differences) == (10_050, ())


@pytest.mark.parametrize("index", ["opensearch"], indirect=True)
def test_an_index_that_analyzes_the_acl_is_refused(index, mirror):
    fetch_json("PUT", index.url, {"mappings": {"properties": {"acl": {"type": "text"}}}})
    with pytest.warns(SyncWarning, match="another type than keyword"):
        assert mirror.deliver(index.target, name="index").upserted == 0


@pytest.mark.parametrize("index", ["chroma", "qdrant", "elasticsearch"], indirect=True)
def test_vectors_of_another_length_fail_in_an_index_with_foreign_entries(index, mirror, embedder):
    mirror.deliver(index.target, name="index")
    index.put_entry("00000000-0000-0000-0000-000000000001", {"text": "x", "n": 1, "vector": embedder.embed_query("x")})
    embedder.dimensions = 12
    other_mirror = Mirror("truesync.db")
    other_mirror.sync([{"id": key, "body": f"text of {key}"} for key in "ab"], name="wiki")
    other_mirror.derive(embeddings=embedder)
    with pytest.warns(SyncWarning, match="vectors of length 8, but the model's have length 12"):
        assert other_mirror.deliver(index.target, name="index").deleted == 1
    assert len(index.read_entries()) == 3
