"""Converts loader documents and data frame values to records."""

import re
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any

LOCATION_KEYS = ("source", "file_path", "url", "URL", "file_name")
POSITION_KEYS = ("page", "page_label", "page_number", "row", "seq_num")
# LlamaIndex generates a new UUID on each load for a document without an explicit id.
UUID4_PATTERN = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
# Loading a file updates this metadata key, so it would mark every document as changed.
ACCESS_TIME_KEY = "last_accessed_date"


def to_plain(value: Any) -> object:
    """Converts a date, path, NumPy value or similar `value` to a JSON type. The result must be deterministic."""
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "isoformat"):
        return value.isoformat() if value == value else None
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, PurePath | Decimal) or type(value).__name__ in ("UUID", "ObjectId"):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form; convert it to text")


class LoaderConverter:
    """Converts LangChain and LlamaIndex documents by duck typing, so that neither is a dependency."""

    def __init__(self, id_field: str | None, body_field: str | None, title_field: str | None) -> None:
        self._id_field, self._body_field, self._title_field = id_field, body_field, title_field
        self._location_counts: Counter[str] = Counter()

    def to_record(self, document: Any) -> dict[str, Any]:
        if hasattr(document, "page_content"):
            body, external_id, is_generated_id = document.page_content, getattr(document, "id", None), False
        elif hasattr(document, "id_") and hasattr(document, "text"):
            body, external_id = document.text, document.id_
            is_generated_id = bool(UUID4_PATTERN.fullmatch(document.id_))
        else:
            raise TypeError(
                f"cannot sync an item of type {type(document).__name__}; pass KnowledgeDocument, Tombstone, PollPage,"
                " a dict, or a LangChain or LlamaIndex document"
            )
        metadata = {key: value for key, value in document.metadata.items() if key != ACCESS_TIME_KEY}
        if self._id_field:
            external_id = metadata.get(self._id_field)
        elif is_generated_id or not external_id:
            external_id = self._build_id(metadata) or external_id
        urls = (metadata.get(key) for key in LOCATION_KEYS)
        acl = {key: metadata.pop(key) for key in list(metadata) if str(key).lower() == "acl"}
        return {
            self._title_field or "title": metadata.get(self._title_field or "title"),
            self._id_field or "external_id": external_id,
            self._body_field or "body": body,
            "source_url": next((url for url in urls if str(url).startswith(("http://", "https://"))), None),
            "metadata": metadata,
            **acl,
        }

    def _build_id(self, metadata: Mapping[str, Any]) -> str | None:
        """Returns an id such as `report.pdf#page=3`. Later documents with the same location get `#2`, `#3`, ..."""
        location = next((str(metadata[key]) for key in LOCATION_KEYS if metadata.get(key)), None)
        if location is None:
            return None
        location += next((f"#{key}={metadata[key]}" for key in POSITION_KEYS if metadata.get(key) is not None), "")
        self._location_counts[location] += 1
        return location if self._location_counts[location] == 1 else f"{location}#{self._location_counts[location]}"
