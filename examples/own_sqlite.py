"""The planner with storage of your own: each plan and its state commit in one sqlite3 transaction."""

import sqlite3

from truesync import KnowledgeDocument, PollPage, SyncMode, Tombstone
from truesync.connectors import connector_configuration_fingerprint
from truesync.sync import SyncState, apply_sync_plan, stream_sync

database = sqlite3.connect(":memory:", isolation_level=None)
database.executescript("CREATE TABLE pages (id TEXT PRIMARY KEY, body TEXT); CREATE TABLE state (id PRIMARY KEY, json)")


def load_state() -> SyncState:
    row = database.execute("SELECT json FROM state").fetchone()
    return SyncState.from_json(row[0]) if row else SyncState()


class Transaction:
    def generation(self) -> int:
        return load_state().generation

    def upsert(self, document: KnowledgeDocument) -> None:
        database.execute("INSERT OR REPLACE INTO pages VALUES (?, ?)", (document.document_id, document.body))

    def delete(self, tombstone: Tombstone) -> None:
        database.execute("DELETE FROM pages WHERE id = ?", (tombstone.document_id,))

    def commit(self, state: SyncState) -> None:
        database.execute("INSERT OR REPLACE INTO state VALUES (1, ?)", (state.to_json(),))
        database.commit()


def sync_wiki(wiki: dict[str, str]) -> None:
    documents = [KnowledgeDocument(source_id="wiki", external_id=name, body=body) for name, body in wiki.items()]
    pages = [PollPage(upserts=documents, snapshot_complete=True)]
    scope = connector_configuration_fingerprint({"space": "ENG"})
    for plan in stream_sync(pages, load_state(), source_id="wiki", mode=SyncMode.FULL, configuration_fingerprint=scope):
        if any("absence" in warning for warning in plan.warnings):
            raise SystemExit(plan.warnings)
        with database:  # rolls back on an exception
            database.execute("BEGIN IMMEDIATE")
            apply_sync_plan(plan, transaction=Transaction())
        print(f"{len(plan.upserts)} written, {len(plan.unchanged)} unchanged, {len(plan.deletes)} deleted")


sync_wiki({"refunds": "Within 30 days.", "shipping": "Free.", "hours": "9 to 5."})
sync_wiki({"refunds": "Within 60 days.", "shipping": "Free."})
assert dict(database.execute("SELECT * FROM pages")) == {"wiki/refunds": "Within 60 days.", "wiki/shipping": "Free."}
