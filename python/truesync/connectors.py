"""Helpers for writing connectors: scope fingerprints and change hints."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from truesync._native import ChangeHint, PollPage, coalesce_hints, connector_configuration_fingerprint, hint_issues

__all__ = ["HintIssue", "connector_configuration_fingerprint", "hydrate_hints", "validate_hint_hydration"]


@dataclass(frozen=True)
class HintIssue:
    """A mismatch between a hint and the fetched pages.

    `kind` is `revision_mismatch`, `external_id_mismatch`, `deleted_hint_returned_upsert`,
    `deleted_hint_missing_tombstone` or `hydration_returned_no_change`.
    """

    kind: str
    external_id: str | None


def hydrate_hints(
    hints: Iterable[ChangeHint], *, hydrate: Callable[[ChangeHint], Iterable[PollPage]]
) -> Iterator[PollPage]:
    """Keeps the last hint of each provider and aggregate key, and lazily yields the pages fetched for each."""
    for hint in coalesce_hints(list(hints)):
        yield from hydrate(hint)


def validate_hint_hydration(
    hint: ChangeHint,
    pages: Iterable[PollPage],
    *,
    revision_matches: Callable[[str, str], object] | None = None,
    external_id_matches: Callable[[str, str], object] | None = None,
) -> tuple[HintIssue, ...]:
    """Reports how `pages` differ from `hint`. It does not determine which is newer.

    Each callback gets the hinted value and then the fetched one, and defaults to equality.
    """
    issues = hint_issues(hint, list(pages), revision_matches or operator.eq, external_id_matches or operator.eq)
    return tuple(HintIssue(*issue) for issue in issues)
