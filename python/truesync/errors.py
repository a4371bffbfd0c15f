"""Exceptions and warnings. Exceptions raised by user code propagate unchanged."""

from truesync.results import Report


class TruesyncError(Exception):
    """The base of all errors; also raised when the database fails."""

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class PlanError(TruesyncError, ValueError):
    """The planner rejected a value, a page or a transaction. `kind` names the rule, such as `duplicate_upsert`."""

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message, kind)
        self.kind = kind


class ConfigurationError(TruesyncError, ValueError):
    """An argument is invalid, or the source's scope changed. Nothing was written."""


class BrokeOff(TruesyncError):
    """A run failed before completion. `report` counts its committed changes; no absent document was deleted.

    `retry_after` is the delay in seconds that a rate-limiting provider asked for, or `None`.
    """

    def __init__(self, message: str, report_json: str, retry_after: float | None = None) -> None:
        super().__init__(message, report_json, retry_after)
        self.report = Report.from_json(report_json)
        self.retry_after = retry_after


class CursorExpired(TruesyncError):
    """Raise this from a connector whose saved cursor or checkpoint is no longer accepted."""


class SyncWarning(UserWarning):
    """A run ended with held deletes or failures."""


class SearchWarning(UserWarning):
    """A search returned degraded results, for example by keywords only because the embedder failed."""
