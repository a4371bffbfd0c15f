"""The methods of `Mirror` that deliver to targets."""

import json
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from truesync._model_names import is_same_model
from truesync._native import Deliverer
from truesync._target_callback import DEFAULT_BATCH_SIZE, TargetCallback
from truesync._vector_stores import LangChainTarget, ListIds, LlamaIndexTarget
from truesync.errors import ConfigurationError, SyncWarning, TruesyncError
from truesync.results import parse_time
from truesync.search import SearchMethods
from truesync.targets import DeliveryFailure, DeliveryReport, TargetDifference, TargetStatus, TargetVerification


class DeliveryMethods(SearchMethods):
    def deliver(
        self,
        target: object,
        *,
        name: str,
        sources: str | Iterable[str] | None = None,
        dry_run: bool = False,
        allow_deletes: int = 0,
        **settings: Any,
    ) -> DeliveryReport:
        """Makes `target` equal to the chunks of `sources`, or of all. Emits `SyncWarning` if it needs attention.

        `target` is a LangChain or LlamaIndex vector store, a `Target`, or what truesync.toml takes: a value of `to`,
        or a dict with the keys of `[targets.NAME]`. `name` identifies it in later calls.
        Further keywords are the other keys of that table. An object takes only `batch_size`, `vectors`, and `list_ids`:
        a function that returns the ids in a vector store. It runs on the calling thread.
        """
        config, callback = self._open_target(target, name, sources, settings)
        deliverer = Deliverer(self._engine)
        return run_delivery(lambda: deliverer.deliver(name, config, callback, dry_run, allow_deletes), callback)

    def verify_target(
        self,
        target: object,
        *,
        name: str,
        sources: str | Iterable[str] | None = None,
        repair: bool = False,
        **settings: Any,
    ) -> TargetVerification:
        """Compares `target` with the database, and then corrects it if `repair`. The rest is as for `deliver`."""
        config, callback = self._open_target(target, name, sources, settings)
        deliverer = Deliverer(self._engine)
        try:
            fields = json.loads(deliverer.verify(name, config, callback))
        except TruesyncError:
            if callback and callback.exception:
                raise callback.exception from callback.exception.__cause__
            raise
        if repair:
            run_delivery(lambda: deliverer.repair(name, config, callback), callback)
        differences = tuple(TargetDifference(**difference) for difference in fields.pop("differences"))
        return TargetVerification(**fields, differences=differences)

    def list_targets(self) -> tuple[TargetStatus, ...]:
        """Returns the status of every target that this database has delivered to."""
        rows = json.loads(Deliverer(self._engine).list_statuses())
        return tuple(TargetStatus(**{**row, "last_success": parse_time(row["last_success"])}) for row in rows)

    def list_delivery_failures(self, name: str) -> tuple[DeliveryFailure, ...]:
        """Returns the documents of which the target `name` rejects an entry."""
        return tuple(DeliveryFailure(**fields) for fields in json.loads(Deliverer(self._engine).list_failures(name)))

    def forget_target(self, name: str) -> None:
        """Drops the delivery manifest of the target `name`. Its entries are not deleted."""
        Deliverer(self._engine).forget(name)

    def _open_target(
        self, target: Any, name: str, sources: str | Iterable[str] | None, settings: dict[str, Any]
    ) -> tuple[dict[str, Any], TargetCallback | None]:
        config = {} if sources is None else {"sources": [sources] if isinstance(sources, str) else list(sources)}
        if isinstance(target, str):
            return {**config, **settings, "to": target}, None
        if isinstance(target, Mapping) and not hasattr(target, "upsert"):
            return {**target, **config, **settings}, None
        location = f"python {type(target).__qualname__}"
        batch_size = settings.pop("batch_size", DEFAULT_BATCH_SIZE)
        vectors: bool | None = settings.pop("vectors", None)
        list_ids: ListIds | None = settings.pop("list_ids", None)
        if settings:
            raise ConfigurationError(f"{min(settings)}= does not apply to a {type(target).__name__}; remove it")
        if not (isinstance(batch_size, int) and batch_size > 0):
            raise ConfigurationError("set batch_size= to a positive integer")
        if isinstance(target, type):
            raise TypeError(f"`target` is the class {target.__name__}; pass an instance of it")
        # Some LangChain stores also have `upsert` or `add`.
        if hasattr(target, "add_documents"):
            vectors = self._has_store_model(target, name) if vectors is None else vectors
            target = LangChainTarget(target, list_ids)
        elif hasattr(target, "add") and hasattr(target, "stores_text"):
            vectors = getattr(target, "is_embedding_query", True) if vectors is None else vectors
            target = LlamaIndexTarget(target, list_ids)
        elif not (hasattr(target, "upsert") and hasattr(target, "delete")):
            raise TypeError(
                f"`target` has the type {type(target).__name__}; pass a LangChain or LlamaIndex vector store, an "
                "object with the methods `upsert` and `delete`, or a URL such as 'chroma+http://127.0.0.1:8000/docs'"
            )
        return config, TargetCallback(target, location, vectors, batch_size)

    def _has_store_model(self, store: Any, name: str) -> bool:
        """Whether the stored vectors are from the embedder with which the LangChain `store` embeds its queries."""
        embedder, model_names = getattr(store, "embeddings", None), self._default_setup.searcher.list_model_names()
        if embedder is None:
            return False
        if embedder is self._default_setup.embeddings:
            return True
        is_same = is_same_model(embedder, model_names[0]) if model_names else False
        if is_same is None:
            # Another answer than the last one would replace every entry.
            return any(status.uses_vectors for status in self.list_targets() if status.target == name)
        return is_same


def run_delivery(operation: Callable[[], str], callback: TargetCallback | None) -> DeliveryReport:
    try:
        report = DeliveryReport.from_json(operation())
    finally:
        if callback:
            callback.raise_interruption()
    if report.needs_attention:
        lines = [report.summary, *([report.error] if report.error else [])]
        lines += [f"{failure.source_id}: {failure.external_id!r}: {failure.reason}" for failure in report.failures[:3]]
        if report.held:
            lines.append(
                "Another database delivered the held documents. Sync their sources, or if they are really gone, "
                f"deliver again with allow_deletes={report.held}."
            )
        if callback and callback.exception:
            lines += traceback.format_exception(callback.exception)
        warnings.warn("\n".join(lines), SyncWarning, stacklevel=3)
    return report
