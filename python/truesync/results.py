"""The return types of `Mirror` methods."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from itertools import chain, starmap
from typing import Any, Literal

from truesync import _native
from truesync._native import KnowledgeDocument
from truesync._values import SyncMode


def parse_time(text: str | None) -> datetime | None:
    """Truncates `text` to whole seconds: before Python 3.11, `fromisoformat` accepts only 3 or 6 fraction digits."""
    return datetime.fromisoformat(text[:19]).replace(tzinfo=timezone.utc) if text else None


@dataclass(frozen=True)
class Failure:
    """Something that could not be synced: a `document`, whose id is the subject, a part of the `listing`, or
    `derived` work."""

    kind: Literal["document", "listing", "derived"]
    subject: str
    reason: str

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Failure":
        return cls(fields["kind"], fields["subject"], fields["reason"])


@dataclass(frozen=True)
class Report:
    """The result of a run. `complete` is true if the listing was complete; `failures` has the first few failures.

    `held_reason` is the condition that held deletes. `credential_files` has the first 100 ids skipped as such.
    """

    source: str
    mode: SyncMode
    generation: int
    complete: bool
    added: int
    updated: int
    unchanged: int
    deleted: int
    held: int
    failed: int
    skipped: int
    needs_attention: bool
    failures: tuple[Failure, ...]
    summary: str = field(repr=False)
    held_reason: str | None = None
    credential_files: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, text: str) -> "Report":
        fields = json.loads(text)
        counts = fields.pop("counts")
        fields.update(mode=SyncMode(counts.pop("mode")), failures=tuple(map(Failure.from_fields, fields["failures"])))
        fields.update(credential_files=tuple(fields["credential_files"]))
        return cls(**counts, **fields)

    def __str__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class DeriveReport:
    """Documents `chunked`, texts `embedded` with their `characters`, and `outputs` of steps.

    A dry run counts the last three as they would be. `failures` holds the first few.
    """

    chunked: int
    embedded: int
    characters: int
    outputs: int
    failed: int
    failures: tuple[Failure, ...]


@dataclass(frozen=True)
class SourceStatus:
    """The status of one source. `held` counts deletes that need approval, and `backlog` counts pending hints.

    `pending_chunks` counts documents that are not chunked yet, and `pending_vectors` chunks that have no vector yet.
    Each is `None` if that step has never run.
    """

    source: str
    documents: int
    generation: int
    last_success: datetime | None
    last_error: str | None
    held: int
    failures: int
    backlog: int
    snapshot_owed: bool
    held_reason: str | None = None
    memberships: int | None = None
    pending_chunks: int | None = None
    pending_vectors: int | None = None


@dataclass(frozen=True)
class Verification:
    """`damaged` maps the id of each document that failed verification to a description of the problem."""

    source: str
    checked: int
    awaiting_fetch: int
    damaged: dict[str, str]


@dataclass(frozen=True, slots=True)
class Change:
    """The latest change to a document: an upsert of `document`, or a deletion for `reason`."""

    op: Literal["upsert", "delete"]
    external_id: str
    generation: int
    document: KnowledgeDocument | None
    reason: str | None
    deleted_at: datetime | None

    @classmethod
    def from_fields(
        cls, external_id: str, generation: int, document: KnowledgeDocument | None, reason: str | None, at: str | None
    ) -> "Change":
        return cls("upsert" if document else "delete", external_id, generation, document, reason, parse_time(at))


class Changes(Iterator[Change]):
    """Changes in generation order. Once you have handled them all, save `position` as the next `since`."""

    def __init__(self, feed: _native.Changes) -> None:
        self.generation = feed.generation
        self.position = feed.position
        self._changes = starmap(Change.from_fields, chain.from_iterable(iter(feed.take, [])))

    def __next__(self) -> Change:
        return next(self._changes)

    def __repr__(self) -> str:
        return f"<Changes up to generation {self.generation}>"
