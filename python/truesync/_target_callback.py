"""Calls a Python target for the engine."""

import json
from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from truesync.targets import Entry, Target

DEFAULT_BATCH_SIZE = 100
LISTING_PAGE_SIZE = 1000

StoredEntry = tuple[str, Mapping[str, Any]]


class TargetUnavailableError(Exception):
    """Its cause is not in the entries of a batch."""


class TargetCallback:
    """Calls `target` during one run, and keeps the first exception that it raises."""

    def __init__(self, target: Target, location: str, needs_vectors: bool | None, batch_size: int) -> None:
        self.target: Any = target
        self.location = location
        self.needs_vectors = needs_vectors
        self.batch_size = batch_size
        self.can_list = callable(getattr(target, "list_entries", None))
        self.can_get = callable(getattr(target, "get_entries", None))
        self.exception: BaseException | None = None
        self._listing: Iterator[StoredEntry] = iter(())

    def __call__(self, operation: str, argument: str, vectors: list[bytes]) -> tuple[str, str]:
        try:
            return "ok", json.dumps(self._run_operation(operation, json.loads(argument), vectors), default=str)
        except Exception as exception:
            is_rejection = operation == "upsert" and not isinstance(exception, OSError | TargetUnavailableError)
            cause = exception.__cause__ if isinstance(exception, TargetUnavailableError) else exception
            self.exception = self.exception or cause
            # The reason is stored, so omit the exception's message, which may contain a secret.
            reason = f"the target raised {type(cause).__name__}; deliver again to see its traceback"
            return "rejected" if is_rejection else "unavailable", reason
        except BaseException as interruption:
            self.exception = interruption
            raise

    def _run_operation(self, operation: str, argument: Any, vectors: list[bytes]) -> object:
        if operation == "upsert":
            entries = [
                Entry(entry_id, digest, array("f", vector).tolist() or None, **fields)
                for (entry_id, digest, fields), vector in zip(argument, vectors, strict=True)
            ]
            return list_rejections([entry.id for entry in entries], self.target.upsert(entries))
        if operation == "delete":
            return list_rejections(argument, self.target.delete(list(argument)))
        if operation == "get_entries":
            return to_listing_page(self.target.get_entries(argument))
        if argument:
            self._listing = iter(self.target.list_entries())
        return to_listing_page(islice(self._listing, LISTING_PAGE_SIZE))

    def raise_interruption(self) -> None:
        """Raises the exception of the target, if it is one such as `KeyboardInterrupt`."""
        if self.exception and not isinstance(self.exception, Exception):
            raise self.exception from None


def list_rejections(ids: list[str], reasons: object) -> list[tuple[int, str]]:
    if reasons is None:
        return []
    if not (isinstance(reasons, Mapping) and set(reasons) <= set(ids)):
        cause = TypeError("a target must return None, or a dict from the ids that failed to their reasons")
        raise TargetUnavailableError from cause
    return [(index, str(reasons[entry_id])) for index, entry_id in enumerate(ids) if entry_id in reasons]


def to_listing_page(entries: Iterable[StoredEntry]) -> list[StoredEntry]:
    """Keeps only the key and the digest, because stores convert other values, such as dates."""
    page: list[StoredEntry] = []
    for entry_id, metadata in entries:
        payload = {name: metadata.get(name) for name in ("source_id", "external_id", "truesync_digest")}
        position = metadata.get("position")
        # Some stores return every number as a float.
        payload["position"] = int(position) if isinstance(position, float) and position.is_integer() else position
        page.append((str(entry_id), payload))
    return page
