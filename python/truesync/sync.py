"""The pure planner: computes a plan from the durable state and one page."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from truesync import _native
from truesync._native import (
    KnowledgeDocument,
    ManifestEntry,
    PollPage,
    SyncPlan,
    SyncState,
    SyncStream,
    Tombstone,
    canonical_document_id,
    document_fingerprint,
    plan_sync,
)
from truesync._values import SyncMode

__all__ = [
    "ManifestEntry",
    "SyncPlan",
    "SyncState",
    "SyncTransaction",
    "apply_sync_plan",
    "canonical_document_id",
    "document_fingerprint",
    "plan_sync",
    "stream_sync",
]


class SyncTransaction(Protocol):
    """The interface that `apply_sync_plan` calls. The caller begins the transaction and rolls it back on errors."""

    @property
    def generation(self) -> int | Callable[[], int]:
        """The generation of the saved state, 0 if there is none."""

    def upsert(self, document: KnowledgeDocument, /) -> object: ...

    def delete(self, tombstone: Tombstone, /) -> object: ...

    def commit(self, state: SyncState, /) -> object:
        """Saves the state, and commits it together with the writes."""


def apply_sync_plan(plan: SyncPlan, transaction: SyncTransaction) -> None:
    """Checks the generation, then upserts, deletes and commits on a transaction that you own."""
    _native.apply_sync_plan(plan, transaction)


def stream_sync(
    pages: Iterable[PollPage],
    state: SyncState,
    source_id: str,
    mode: SyncMode | str,
    configuration_fingerprint: str = "",
) -> Iterator[SyncPlan]:
    """Plans `pages` lazily, each against the state of the previous plan.

    Raises `PlanError` if `pages` is empty or has a page after the terminal one.
    """
    stream = SyncStream(state)
    for page in pages:
        yield stream.plan(page, source_id, mode, configuration_fingerprint)
    stream.finish()
