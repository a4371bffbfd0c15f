"""The engine, with storage included."""

import json
import logging
import os
import re
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, overload

from truesync._access import Acl, format_group_rows, to_acl_setting
from truesync._delivery import DeliveryMethods
from truesync._embedders import EmbedderCallback, Embeddings
from truesync._feeds import Connector, Feed, PollRequest
from truesync._native import Engine, KnowledgeDocument
from truesync._records import LoaderConverter
from truesync._values import SyncMode
from truesync.errors import ConfigurationError, SyncWarning
from truesync.results import Change, Changes, DeriveReport, Failure, Report, SourceStatus, Verification, parse_time
from truesync.steps import Step, StepCallback

# Without a handler, `logging` would print the engine's warnings to stderr.
logging.getLogger("truesync").addHandler(logging.NullHandler())

Source = str | os.PathLike[str] | Iterable[object] | Connector | Callable[[PollRequest], Iterable[object]]


class Mirror(DeliveryMethods):
    """A SQLite file or `postgres://` database that is synchronized with sources. It is thread-safe."""

    def __init__(self, db: str | os.PathLike[str] = "truesync.db") -> None:
        super().__init__(Engine(os.fspath(db), os.getcwd()))
        self._redacted_db = re.sub(r"://.*", "://...", os.fspath(db), flags=re.DOTALL)

    def sync(
        self,
        source: Source,
        *,
        name: str | None = None,
        mode: SyncMode | str | None = None,
        dry_run: bool = False,
        allow_deletes: int = 0,
        rescope: bool = False,
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        acl: Acl | None = None,
        acl_by_path: Mapping[str, Acl] | None = None,
        acl_field: str | None = None,
        encoding: str | None = None,
        id_field: str | None = None,
        body_field: str | None = None,
        title_field: str | None = None,
        **settings: Any,
    ) -> Report:
        """Syncs the source `name`. Emits `SyncWarning` if there are held deletes or failures.

        `source` is a SOURCE as on the command line, a `Connector`, or an iterable of documents, tombstones, dicts
        shaped like records, or LangChain or LlamaIndex documents. An iterable is a full snapshot unless `mode`
        is set otherwise; if it raises, no absent document is deleted. `acl` is the default for documents without
        an ACL: "public", "connector_scope", "nobody", a list of principals such as "group:eng", or a `DocumentACL`.
        It is stored with the source, as are `acl_by_path` and `acl_field`.
        Further keywords are the other keys of a source in truesync.toml.
        """
        settings.update(mode=mode, acl=to_acl_setting(acl), acl_field=acl_field, encoding=encoding)
        if acl_by_path is not None:
            settings["acl_by_path"] = {str(path): to_acl_setting(value) for path, value in acl_by_path.items()}
        settings.update(include=to_pattern_list(include), exclude=to_pattern_list(exclude))
        settings.update(id_field=id_field, body_field=body_field, title_field=title_field)
        feed = None
        if isinstance(source, str | os.PathLike):
            settings["from"] = os.fspath(source)
        elif name is None:
            raise ConfigurationError("an iterable or connector has no name of its own; pass name=")
        else:
            feed = Feed(source, lambda: LoaderConverter(id_field, body_field, title_field))
        report = Report.from_json(self._engine.sync(name, settings, feed, dry_run, allow_deletes, rescope))
        if report.needs_attention:
            warnings.warn(format_warning(report), SyncWarning, stacklevel=2)
        return report

    def sync_groups(
        self,
        name: str,
        source: str | os.PathLike[str] | Iterable[object],
        *,
        dry_run: bool = False,
        encoding: str | None = None,
        **settings: Any,
    ) -> Report:
        """Replaces the memberships of the group source `name`. Emits `SyncWarning` if a row is invalid.

        `source` is the path of a CSV, TSV or JSON lines file, or an iterable of `(group, member)` pairs or of dicts
        with those keys. It can also be "google:" or "entra:", with that provider's config keys as further keywords.
        If it cannot be read, the stored memberships expire 24 hours after they last were.
        """
        settings["encoding"], rows = encoding, None
        if isinstance(source, str | os.PathLike):
            settings["from"] = os.fspath(source)
        else:
            try:
                rows = format_group_rows(source)
            except Exception as exception:
                if not dry_run:
                    self._engine.fail_groups(name, type(exception).__name__)
                raise
        report = Report.from_json(self._engine.sync_groups(name, settings, rows, dry_run))
        if report.needs_attention:
            warnings.warn(format_warning(report), SyncWarning, stacklevel=2)
        return report

    def derive(
        self,
        *,
        chunks: Mapping[str, Any] | None = None,
        embeddings: Embeddings | None = None,
        model_name: str | None = None,
        steps: Iterable[Step] = (),
        dry_run: bool = False,
    ) -> DeriveReport:
        """Updates the derived data of every source. Emits `SyncWarning` if there are failures.

        `chunks` and `embeddings` have the keys of those tables in truesync.toml. `embeddings` may also be a function
        from a list of texts to their vectors, or a LangChain or LlamaIndex embedder; `model_name` then overrides the
        name that its vectors are stored under. Later calls of `search` use the same embedder.
        Steps and such embedders run on the calling thread.
        """
        callbacks = [StepCallback(step) for step in steps]
        functions: list[Any] = [(callback.step.name, callback.step.version, callback) for callback in callbacks]
        setup = self._resolve_embeddings(embeddings, model_name)
        embedder = EmbedderCallback(setup.embedder) if setup and setup.embedder else None
        settings = {"chunks": chunks, "embeddings": setup.settings if setup else None}
        try:
            counts, failures = json.loads(self._engine.derive(settings, functions, embedder, dry_run))
        finally:
            if embedder:
                embedder.raise_interruption()
        if setup and not dry_run:
            self._default_setup = setup
        report = DeriveReport(**counts, failures=tuple(Failure.from_fields(fields) for _, fields in failures))
        causes = [f"{failure.subject}: {failure.reason}" for failure in report.failures[:3]]
        for callback in callbacks:
            if callback.exception and not isinstance(callback.exception, Exception):
                raise callback.exception
            if callback.exception:
                causes += traceback.format_exception(callback.exception)
        if embedder and embedder.exception:
            causes += traceback.format_exception(embedder.exception)
        if report.failed:
            warnings.warn("\n".join([f"derived work: {report.failed} failed", *causes]), SyncWarning, stacklevel=2)
        return report

    def documents(self, name: str) -> Iterator[KnowledgeDocument]:
        """The source's documents, ordered by id and read a page at a time."""
        return chain.from_iterable(iter(self._engine.documents(name).take, []))

    def get(self, name: str, external_id: str) -> KnowledgeDocument | None:
        """The document with this id, if it is stored."""
        change = self.last_change(name, external_id)
        return change.document if change else None

    def last_change(self, name: str, external_id: str) -> Change | None:
        """The document with this id, or when and why it was deleted."""
        fields = self._engine.get(name, external_id)
        return Change.from_fields(*fields) if fields else None

    def changes(self, name: str, since: str | int = 0) -> Changes:
        """Each document changed or deleted after `since`, which is 0 or the `position` of an earlier feed."""
        return Changes(self._engine.changes(name, str(since)))

    def failures(self, name: str) -> tuple[Failure, ...]:
        """Returns the recorded failures of the source `name`."""
        return tuple(map(Failure.from_fields, json.loads(self._engine.failures(name))))

    @overload
    def status(self, name: None = None) -> tuple[SourceStatus, ...]: ...

    @overload
    def status(self, name: str) -> SourceStatus: ...

    def status(self, name: str | None = None) -> SourceStatus | tuple[SourceStatus, ...]:
        """Returns the status of the source `name`, or of every source if `name` is `None`."""
        rows = json.loads(self._engine.status(name))
        statuses = tuple(SourceStatus(**{**row, "last_success": parse_time(row["last_success"])}) for row in rows)
        return statuses if name is None else statuses[0]

    def verify(self, name: str, *, repair: bool = False) -> Verification:
        """Checks stored documents against their fingerprints. With `repair`, the next sync rewrites corrupt ones."""
        fields = json.loads(self._engine.verify(name, repair))
        fields["damaged"] = {damage["external_id"]: damage["problem"] for damage in fields["damaged"]}
        return Verification(**fields)

    def remove(self, name: str, *, purge: bool = False) -> None:
        """Deletes the source `name` and all its data. Unless `purge` is set, `changes` reports each deletion."""
        self._engine.remove(name, purge)

    def close(self) -> None:
        """Closes idle connections. A later call opens a new one."""
        self._engine.close()

    def __enter__(self) -> "Mirror":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Mirror({self._redacted_db!r})"


def to_pattern_list(patterns: str | Iterable[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def format_warning(report: Report) -> str:
    lines = [report.summary, *(f"{failure.subject!r}: {failure.reason}" for failure in report.failures[:3])]
    if not report.complete:
        lines.append("The listing may be incomplete, so nothing was deleted for absence.")
    if report.held_reason:
        lines.append(f"Changes are held because {report.held_reason}.")
    if report.held:
        lines.append(f"If the held documents are really gone, sync again with allow_deletes={report.held}.")
    return "\n".join(lines)
