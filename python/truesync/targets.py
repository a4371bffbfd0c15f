"""The interface of a target of your own, and the results of a delivery."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol


@dataclass(frozen=True, slots=True)
class Entry:
    """One chunk, as a target receives it. `acl` is never empty, and `vector` is `None` if there is no model."""

    id: str
    digest: str
    vector: list[float] | None
    text: str
    source_id: str
    external_id: str
    position: int
    title: str
    headings: list[str]
    page: int | None
    source_url: str | None
    updated_at: str | None
    acl: list[str]

    def to_metadata(self) -> dict[str, Any]:
        """Returns all fields but the id, text and vector. It omits `None` and `[]`, which many stores reject."""
        names = ("source_id", "external_id", "position", "title", "headings", "page", "source_url", "updated_at", "acl")
        values = {name: getattr(self, name) for name in names} | {"truesync_digest": self.digest}
        return {name: value for name, value in values.items() if value is not None and value != []}


class Target(Protocol):
    """An index that `Mirror.deliver` writes to. Both methods must be safe to repeat.

    Each confirms its whole batch by returning, or returns the reason for each id that failed. An optional method
    `list_entries()`, which yields `(id, entry.to_metadata())` for each stored entry, enables verification.
    """

    def upsert(self, entries: list[Entry], /) -> Mapping[str, str] | None:
        """Adds `entries`, or replaces the whole entries that have their ids."""

    def delete(self, ids: list[str], /) -> Mapping[str, str] | None:
        """Deletes the entries `ids`, which may be missing."""


@dataclass(frozen=True)
class DeliveryFailure:
    """A document of which `target` rejects an entry."""

    target: str
    source_id: str
    external_id: str
    reason: str


@dataclass(frozen=True)
class DeliveryReport:
    """The entries `upserted` and `deleted`, and the documents that are `pending`, `failed` or `held`.

    `error` says why the delivery ended early, or could only delete. `failures` holds the first few.
    """

    target: str
    upserted: int
    deleted: int
    pending: int
    failed: int
    held: int
    reconciled: bool
    switched: bool
    error: str | None
    failures: tuple[DeliveryFailure, ...]
    summary: str = field(repr=False)

    @classmethod
    def from_json(cls, text: str) -> "DeliveryReport":
        counts, failures, summary = json.loads(text)
        return cls(**counts, failures=tuple(DeliveryFailure(**fields) for fields in failures), summary=summary)

    @property
    def needs_attention(self) -> bool:
        return bool(self.error or self.failed or self.held)

    def __str__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class TargetDifference:
    source_id: str
    external_id: str
    position: int
    problem: Literal["missing", "stale", "extra"]


@dataclass(frozen=True)
class TargetVerification:
    """Counts of entries, and of documents `waiting` for derived work. `differences` holds the first 100.

    If `listing` is "by_id", entries that the database does not know of are not found. If it is "none", the manifest of
    what was sent is compared instead of the target.
    """

    target: str
    listing: Literal["complete", "by_id", "none"]
    checked: int
    missing: int
    stale: int
    extra: int
    waiting: int
    differences: tuple[TargetDifference, ...]


@dataclass(frozen=True)
class TargetStatus:
    """The status of one target. `pending`, `failures` and `held` count documents."""

    target: str
    entries: int
    pending: int
    failures: int
    held: int
    lag_seconds: int | None
    uses_vectors: bool
    is_rebuilding: bool
    last_success: datetime | None
    last_error: str | None
