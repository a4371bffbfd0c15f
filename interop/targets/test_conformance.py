"""The tests that every target must pass."""

import shutil
import uuid
from pathlib import Path

import pytest
from expected import assert_equals_chunks, list_chunks, make_acl

from truesync import Mirror, SyncWarning

SERVERS = ["chroma", "qdrant", "opensearch", "opensearch-knn", "elasticsearch"]
OBJECTS = ["custom", "llama-index-simple", "llama-index-chroma"]
OBJECTS += [f"langchain-{store}" for store in ("memory", "faiss", "chroma", "qdrant")]
FOREIGN_ID = str(uuid.UUID(int=1))

every_target = pytest.mark.parametrize("index", [*SERVERS, "command", *OBJECTS], indirect=True)
every_server = pytest.mark.parametrize("index", SERVERS, indirect=True)
pytestmark = pytest.mark.filterwarnings("error::truesync.SyncWarning")


def make_record(external_id, paragraph_count=3, **fields):
    paragraphs = [f"Paragraph {number} of the document {external_id[:20]}." for number in range(paragraph_count)]
    return {"id": external_id, "body": "\n\n".join(paragraphs), "updated_at": "2026-01-01T00:00:00Z", **fields}


class Scenario:
    def __init__(self, index, embedder):
        self.index, self.embedder, self.chunk_size = index, embedder, 60
        self.mirror = Mirror("truesync.db")

    def load_records(self, records, name="wiki"):
        self.mirror.sync(records, name=name, allow_deletes=1000)
        self.mirror.derive(chunks={"size": self.chunk_size}, embeddings=self.embedder)

    def deliver(self, **options):
        # Batches and listings have several pages.
        return self.mirror.deliver(self.index.target, name="index", batch_size=7, **options)

    def verify(self, **options):
        return self.mirror.verify_target(self.index.target, name="index", batch_size=7, **options)

    def list_own_entries(self):
        return [entry for entry_id, entry in self.index.read_entries().items() if entry_id != FOREIGN_ID]

    def assert_converges(self, records=None):
        if records is not None:
            self.load_records(records)
        report = self.deliver()
        assert report.pending == 0
        assert_equals_chunks(self.list_own_entries(), list_chunks("truesync.db"))
        return report

    def add_foreign_entry(self):
        """It has the key of a document, and is still not truesync's."""
        fields = {"source_id": "wiki", "external_id": "a", "position": 0, "acl": ["public"]}
        self.index.put_entry(FOREIGN_ID, {**fields, "text": "foreign", "vector": self.embedder.embed_query("foreign")})

    def restore_database(self, backup_path):
        self.mirror.close()
        Path("truesync.db").unlink()
        if backup_path:
            shutil.copy(backup_path, "truesync.db")
        self.mirror = Mirror("truesync.db")


@pytest.fixture
def scenario(index, embedder):
    scenario = Scenario(index, embedder)
    yield scenario
    scenario.mirror.close()


@every_target
def test_edits_acl_changes_deletes_and_settings_arrive(scenario):
    cited = make_record("a", title="Title", source_url="https://example.com/a", updated_at="2026-01-31T09:30:00Z")
    cited.update(body="# Heading\n\n" + cited["body"], acl=make_acl("eng", "hr"))
    scenario.assert_converges([cited, make_record("b"), make_record("c", acl={"visibility": "public"})])
    assert scenario.assert_converges().upserted == 0
    # A target that merges fields would keep the old link and groups, and then the old headings.
    del cited["source_url"]
    scenario.assert_converges([{**cited, "acl": make_acl("eng")}, make_record("b")])
    scenario.assert_converges([make_record("a", 1, acl=make_acl("hr")), make_record("b", 4, acl=make_acl())])
    scenario.chunk_size = 100
    assert scenario.assert_converges([make_record("b", 4, acl=make_acl())]).deleted == 3
    scenario.mirror.remove("wiki")
    scenario.assert_converges()


@every_target
def test_any_id_and_text_round_trips(scenario):
    ids = ["d", "D", "x" * 2000, 'a/../b?c#"d" \\ é 日本 🦀', "1", "line\nfeed"]
    records = [{"id": key, "body": f'{{"delete": {{}}}}\n$1 \' é {number}'} for number, key in enumerate(ids)]
    records = [{**record, "acl": make_acl("Eng", "a b'\"é")} for record in records]
    scenario.assert_converges(records)
    scenario.assert_converges(records[1:])
    assert not scenario.verify().differences


@every_target
def test_stored_vectors_are_not_embedded_again(scenario, embedder):
    scenario.load_records([make_record("a"), make_record("b")])
    text_count = embedder.text_count
    scenario.assert_converges()
    assert embedder.text_count == text_count


@every_target
def test_revocations_arrive_while_the_embedder_is_down(scenario, embedder):
    scenario.assert_converges([make_record(key) for key in "abc"])
    embedder.is_down = True
    with pytest.warns(SyncWarning):
        scenario.load_records([{"id": "a", "body": "Edited."}, make_record("b", acl=make_acl("hr"))])
    scenario.deliver()
    assert_equals_chunks(scenario.list_own_entries(), [row for row in list_chunks("truesync.db") if row["vector"]])
    assert {entry["external_id"] for entry in scenario.list_own_entries()} == {"b"}


@every_target
def test_a_source_that_is_taken_out_loses_its_entries(scenario):
    scenario.load_records([make_record("a")], name="other")
    scenario.assert_converges([make_record("a")])
    assert scenario.deliver(sources=["other"]).deleted == 3
    assert {entry["source_id"] for entry in scenario.list_own_entries()} == {"other"}


@every_target
def test_a_dropped_or_emptied_index_is_filled_again(scenario, index):
    scenario.assert_converges([make_record(key) for key in "abcde"])
    index.drop_index()
    assert scenario.deliver(dry_run=True).upserted == 15
    assert scenario.assert_converges().upserted == 15
    index.delete_entries(list(index.read_entries()))
    assert scenario.assert_converges().reconciled


@every_target
def test_a_restored_or_new_database_removes_only_its_own_entries(scenario, index):
    scenario.assert_converges([make_record("a"), make_record("b")])
    scenario.mirror.close()
    shutil.copy("truesync.db", "backup.db")
    scenario.assert_converges([make_record("a", acl=make_acl("hr")), make_record("c")])
    scenario.add_foreign_entry()
    scenario.restore_database("backup.db")
    if not index.detects_restore:
        index.delete_entries(list(index.read_entries().keys() - {FOREIGN_ID}))
    scenario.assert_converges()
    if index.detects_restore:
        scenario.restore_database(None)
        assert scenario.assert_converges([make_record("b")]).upserted == 0
    assert index.read_entries()[FOREIGN_ID]["text"] == "foreign"


@every_target
def test_verify_finds_missing_and_stale_entries_and_repairs_them(scenario, index):
    scenario.assert_converges([make_record(key) for key in "abcde"])
    verification = scenario.verify()
    assert (verification.checked, verification.differences) == (15, ())
    (missing_id, _), (stale_id, entry) = list(index.read_entries().items())[-2:]
    index.delete_entries([missing_id])
    # The listing of a Python object has only the stored digest.
    has_fields = type(index.target) is dict
    index.put_entry(stale_id, {**entry, "acl": ["public"]} | ({} if has_fields else {"truesync_digest": "1" * 32}))
    verification = scenario.verify(repair=True)
    assert (verification.missing, verification.stale, verification.extra) == (1, 1, 0)
    assert_equals_chunks(scenario.list_own_entries(), list_chunks("truesync.db"))


@every_target
def test_a_new_model_replaces_every_vector(scenario, index, embedder):
    records = [make_record(key) for key in "abc"]
    scenario.assert_converges(records)
    for model, dimensions in [("second", 8), ("third", 12 if index.can_switch else 8)]:
        embedder.model, embedder.dimensions = model, dimensions
        scenario.mirror = Mirror("truesync.db")
        assert scenario.assert_converges(records).switched == index.can_switch
        assert not scenario.assert_converges().reconciled
    assert not index.can_switch or index.count_indexes() == 1


@every_server
@pytest.mark.parametrize("is_created_by_user", [False, True])
def test_a_new_model_keeps_foreign_entries(scenario, index, embedder, is_created_by_user):
    if is_created_by_user:
        index.create_index(embedder.dimensions)
    else:
        scenario.assert_converges([make_record("b")])
    scenario.add_foreign_entry()
    scenario.assert_converges([make_record("a")])
    embedder.model, scenario.mirror = "second", Mirror("truesync.db")
    assert not scenario.assert_converges([make_record("a")]).switched
    assert index.read_entries()[FOREIGN_ID]["text"] == "foreign"
