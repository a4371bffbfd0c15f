import threading
from pathlib import Path

import pytest
from helpers import InjectedError, make_records
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore

from truesync import ConfigurationError, Mirror, SyncWarning


class RecordingTarget:
    def __init__(self, check_entry=lambda _: None):
        self.entries, self.check_entry, self.threads = {}, check_entry, set()

    def upsert(self, entries):
        self.threads.add(threading.current_thread())
        reasons = {entry.id: reason for entry in entries if (reason := self.check_entry(entry))}
        self.entries.update({entry.id: entry for entry in entries if entry.id not in reasons})
        return reasons

    def delete(self, ids):
        for entry_id in ids:
            self.entries.pop(entry_id, None)

    def list_ids(self):
        return sorted(entry.external_id for entry in self.entries.values())


class CountingEmbedder(DeterministicFakeEmbedding):
    salt: str = ""
    is_down: bool = False
    texts: list[str] = []  # noqa: RUF012

    def embed_documents(self, texts):
        if self.is_down:
            raise InjectedError
        self.texts.extend(texts)
        return super().embed_documents([self.salt + text for text in texts])


def raise_for_b(exception):
    def check_entry(entry):
        if entry.external_id == "b":
            raise exception

    return check_entry


@pytest.fixture(autouse=True)
def documents(mirror):
    mirror.sync(make_records("abc"), name="wiki", acl="public")


def test_a_custom_target_runs_on_the_calling_thread_without_derived_work(mirror):
    target = RecordingTarget()
    assert mirror.deliver(target, name="custom").upserted == 3
    entry = next(iter(target.entries.values()))
    assert (entry.text, entry.acl, entry.vector, target.threads) == (
        "text of a",
        ["public"],
        None,
        {threading.current_thread()},
    )
    mirror.sync(make_records("ab"), name="wiki")
    (status,) = mirror.list_targets()
    assert (status.target, status.entries, status.pending) == ("custom", 3, 1)
    assert str(mirror.deliver(target, name="custom")) == "target custom: 0 upserted, 1 deleted"
    assert mirror.verify_target(target, name="custom").listing == "none"
    mirror.forget_target("custom")
    assert mirror.list_targets() == ()


@pytest.mark.parametrize(
    "check_entry", [raise_for_b(ValueError("hunter2")), lambda entry: entry.external_id == "b" and "too long"]
)
def test_a_failed_entry_is_listed_and_blocks_no_other(mirror, check_entry):
    target = RecordingTarget(check_entry)
    with pytest.warns(SyncWarning, match="hunter2|too long"):
        assert mirror.deliver(target, name="custom").failed == 1
    (failure,) = mirror.list_delivery_failures("custom")
    assert (target.list_ids(), failure.external_id) == (["a", "c"], "b")
    assert all(b"hunter2" not in path.read_bytes() for path in Path().glob("truesync.db*") if path.is_file())
    target.check_entry = lambda _: None
    assert mirror.deliver(target, name="custom").upserted == 1


def test_an_outage_is_not_searched_for_in_the_batch(mirror):
    with pytest.warns(SyncWarning, match="ConnectionError"):
        report = mirror.deliver(RecordingTarget(raise_for_b(ConnectionError())), name="custom")
    assert (report.upserted, report.failed, report.pending) == (0, 0, 3)


def test_an_interruption_is_raised_and_the_next_call_resumes(mirror):
    target = RecordingTarget(raise_for_b(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        mirror.deliver(target, name="custom", batch_size=1)
    target.check_entry = lambda _: None
    mirror.sync(make_records("bc"), name="wiki")
    mirror.deliver(target, name="custom")
    assert target.list_ids() == ["b", "c"]


@pytest.mark.parametrize(("salt", "embedded_count"), [("", 0), ("another model", 3)])
def test_a_langchain_store_gets_the_stored_vectors_only_of_its_own_model(mirror, salt, embedded_count):
    mirror.derive(embeddings=CountingEmbedder(size=8))
    embedder = CountingEmbedder(size=8, salt=salt)
    store = InMemoryVectorStore(embedder)
    Mirror("truesync.db").deliver(store, name="store")
    assert sum(text.startswith("text of") for text in embedder.texts) == embedded_count
    assert store.embeddings is embedder
    assert all(
        row["vector"] == pytest.approx(embedder.embed_documents([row["text"]])[0]) for row in store.store.values()
    )

    # The model cannot be identified now, which must neither block a delete nor replace an entry.
    embedder.is_down = True
    mirror.sync(make_records("ab"), name="wiki")
    report = Mirror("truesync.db").deliver(store, name="store")
    assert (report.upserted, report.deleted) == (0, 1)


def test_a_delete_that_returns_false_fails_only_if_the_entry_remains(mirror):
    class ReadOnlyStore(InMemoryVectorStore):
        def delete(self, ids):
            return False

    store = ReadOnlyStore(CountingEmbedder(size=8))
    assert mirror.deliver(store, name="store").upserted == 3
    mirror.remove("wiki")
    with pytest.warns(SyncWarning, match="delete returned False"):
        assert mirror.deliver(store, name="store").deleted == 0


@pytest.mark.parametrize(
    ("target", "options", "error", "message"),
    [
        (object(), {}, TypeError, "pass a LangChain or LlamaIndex vector store"),
        (RecordingTarget, {}, TypeError, "pass an instance"),
        (RecordingTarget(), {"api_key_env": "KEY"}, ConfigurationError, "does not apply"),
        (RecordingTarget(), {"batch_size": 0}, ConfigurationError, "positive integer"),
        (RecordingTarget(), {"sources": "wikki"}, ConfigurationError, "no source named"),
        ("pinecone+https://example.com/docs", {}, ConfigurationError, "must start with chroma"),
    ],
)
def test_an_invalid_argument_names_its_cause(mirror, target, options, error, message):
    with pytest.raises(error, match=message):
        mirror.deliver(target, name="custom", **options)
