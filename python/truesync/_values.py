"""Value types of the planner that are implemented in Python."""

import json
from enum import Enum
from typing import TYPE_CHECKING, Any, NoReturn


class SyncMode(str, Enum):
    """What a page may delete, and what it does to the cursor."""

    FULL = "full"
    INCREMENTAL = "incremental"
    STREAM = "stream"

    if TYPE_CHECKING:
        # Checkers would otherwise see the constructor of `str`.
        def __new__(cls, value: str) -> "SyncMode": ...

    def __str__(self) -> str:
        return str(self.value)


class ReadOnlyDict(dict[str, Any]):
    """A `dict` subclass, for compatibility with `json` and vector stores, whose mutating methods raise `TypeError`."""

    __slots__ = ()

    def _raise_read_only(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("metadata is read-only; copy it with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _raise_read_only

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnlyDict, (dict(self),)


def load_metadata(text: str) -> ReadOnlyDict:
    return ReadOnlyDict(json.loads(text))
