"""The view that `SyncState.manifest` returns."""

from collections.abc import Iterator, Mapping
from typing import Any

from truesync._native import ManifestEntry, SyncState


class Manifest(Mapping[str, ManifestEntry]):
    """A read-only view of a state's entries, by document id."""

    __slots__ = ("_state",)

    def __init__(self, state: SyncState) -> None:
        self._state = state

    def __getitem__(self, document_id: str) -> ManifestEntry:
        entry = self._state._entry(document_id) if isinstance(document_id, str) else None
        if entry is None:
            raise KeyError(document_id)
        return entry

    def __iter__(self) -> Iterator[str]:
        return iter(self._state._document_ids())

    def __len__(self) -> int:
        return self._state._count()

    def __repr__(self) -> str:
        return f"<manifest of {len(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Manifest, (self._state,)
