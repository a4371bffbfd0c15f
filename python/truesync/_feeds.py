"""Adapts an iterable or a connector to the interface that the native engine calls."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from truesync._native import DocumentACL, KnowledgeDocument, PollPage, Tombstone
from truesync._records import LoaderConverter
from truesync._values import SyncMode
from truesync.errors import PlanError


@dataclass(frozen=True)
class PollRequest:
    """A request for a full listing or for the changes since `cursor`. It resumes at `checkpoint` if that is set."""

    mode: SyncMode
    cursor: str | None = None
    checkpoint: str | None = None


@dataclass(frozen=True)
class Failed:
    """Yield this for a document that exists but could not be read. It keeps its last good version.

    If `acl` is given, that version is restricted to the intersection of its stored ACL and `acl`.
    """

    external_id: str
    reason: str
    acl: DocumentACL | None = None


class Connector(Protocol):
    """A paginated, resumable source. A function that takes a `PollRequest` is also accepted.

    Optional members: `scope`, a dict of the settings that select its documents; `cursor_now()`, called before a
    snapshot; and `fetch(external_id)`, which returns the document, `None` if it is gone, or `Failed`.
    """

    def poll(self, request: PollRequest, /) -> Iterable[object]: ...


NATIVE_TYPES = (dict, KnowledgeDocument, Tombstone, Failed)


class Feed:
    def __init__(self, source: Any, create_converter: Callable[[], LoaderConverter]) -> None:
        if isinstance(source, Mapping | bytes):
            raise TypeError(f"cannot sync one {type(source).__name__}; pass a list of documents")
        self._source, self._create_converter = source, create_converter
        self._poll = getattr(source, "poll", source if callable(source) else None)
        self.is_connector = self._poll is not None
        if not self.is_connector and not isinstance(source, Iterable):
            raise TypeError(f"cannot sync {type(source).__name__}; pass a SOURCE string, an iterable or a connector")
        self.can_fetch = self.is_connector and hasattr(source, "fetch")
        scope = getattr(source, "scope", None) if self.is_connector else None
        self.scope = None if scope is None else json.dumps(scope, sort_keys=True)

    def cursor_now(self) -> str | None:
        return self._source.cursor_now() if self.is_connector and hasattr(self._source, "cursor_now") else None

    def fetch(self, external_id: str) -> object:
        document = self._source.fetch(external_id)
        return None if document is None else to_native_item(document, self._create_converter())

    def items(self, mode: str, cursor: str | None, checkpoint: str | None) -> Iterator[object]:
        """Yields the source's items. Raises `PlanError` if a required terminal page is missing or is not last."""
        request, converter = PollRequest(SyncMode(mode), cursor, checkpoint), self._create_converter()
        is_full = request.mode is SyncMode.FULL
        needs_terminal_page, has_ended = is_full and self.is_connector, False
        for item in self._poll(request) if self._poll else self._source:
            if has_ended:
                raise PlanError("an item came after the page with snapshot_complete", "page_after_terminal")
            if isinstance(item, PollPage):
                needs_terminal_page, has_ended = not item.snapshot_complete, is_full and item.snapshot_complete
                yield item
            else:
                yield to_native_item(item, converter)
        if needs_terminal_page and (is_full or self.is_connector):
            raise PlanError("the pages ended without one that has snapshot_complete", "no_terminal_page")


def to_native_item(item: Any, converter: LoaderConverter) -> object:
    if isinstance(item, NATIVE_TYPES):
        return item
    # sqlite3.Row has keys, though it is no Mapping.
    return dict(item) if hasattr(item, "keys") else converter.to_record(item)
