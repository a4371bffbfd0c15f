"""Converts ACL settings and rows of group members to the forms that the native engine takes."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from truesync._native import DocumentACL, Principal
from truesync._records import to_plain

Acl = str | Iterable[str | Principal] | DocumentACL | Mapping[str, Any]


def to_acl_setting(acl: Acl | None) -> object:
    if isinstance(acl, str | DocumentACL | Mapping) or not isinstance(acl, Iterable):
        return acl
    return [format_principal(entry) if isinstance(entry, Principal) else entry for entry in acl]


def format_principal(principal: Principal) -> str:
    return f"{principal.kind}:{principal.identifier}"


def format_group_rows(rows: Iterable[Any]) -> str:
    """Returns a JSON line for each row, and an end marker, so that no rows differ from a failed read."""
    if isinstance(rows, Mapping | bytes):
        raise TypeError(f"cannot sync one {type(rows).__name__}; pass a list of (group, member) pairs")
    lines = [json.dumps(to_group_record(row), default=to_json_value) for row in rows]
    return "\n".join([*lines, '{"snapshot_complete":true}'])


def to_group_record(row: Any) -> dict[str, Any]:
    if hasattr(row, "keys"):
        return dict(row)
    # A named tuple may have its fields in any order.
    if {"group", "member"} <= set(getattr(row, "_fields", ())):
        return {"group": row.group, "member": row.member}
    if isinstance(row, tuple | list) and len(row) == 2:
        return {"group": row[0], "member": row[1]}
    raise TypeError(f"a row of type {type(row).__name__} is not a (group, member) pair or a dict with those keys")


def to_json_value(value: Any) -> object:
    return format_principal(value) if isinstance(value, Principal) else to_plain(value)
