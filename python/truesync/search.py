"""Search and access-checked reads: the part of `Mirror` that acts on behalf of a caller."""

import copy
import json
import traceback
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum
from typing import Any, Literal

from truesync._access import format_principal
from truesync._embedders import EmbedderCallback, Embeddings, NamedEmbedder, adapt_embedder, to_float_array
from truesync._native import Engine, KnowledgeDocument, Principal, Searcher, canonical_document_id
from truesync.errors import ConfigurationError, SearchWarning, TruesyncError
from truesync.results import parse_time


class Caller(Enum):
    """A value of `principals` that is not a list. It is not a `str`, so that no user input can equal it."""

    OPERATOR = "operator"
    """Reads `public` and `connector_scope` documents, as `truesync search` does without `--as`."""
    UNRESTRICTED = "unrestricted"
    """Ignores ACLs, as `truesync search --all` does."""


Principals = Iterable[str | Principal] | Caller
SearchMode = Literal["keyword", "vector", "hybrid"] | None
MetadataFilter = Mapping[str, str | int | float | bool]


@dataclass(frozen=True, slots=True)
class SearchHit:
    """One passage. `position` is its index in the document, and a higher `score` is better within one search."""

    source_id: str
    external_id: str
    position: int
    title: str
    headings: tuple[str, ...]
    page: int | None
    source_url: str | None
    updated_at: datetime | None
    text: str
    score: float

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "SearchHit":
        return cls(**{**fields, "headings": tuple(fields["headings"]), "updated_at": parse_time(fields["updated_at"])})

    @property
    def chunk_id(self) -> str:
        """An id that is unique among the passages of a database."""
        return f"{canonical_document_id(self.source_id, self.external_id)}#{self.position}"

    def to_citation(self) -> dict[str, Any]:
        """Returns the fields other than `text` and `score`, as JSON-serializable values."""
        return {
            "source_id": self.source_id,
            "external_id": self.external_id,
            "position": self.position,
            "title": self.title,
            "headings": list(self.headings),
            "page": self.page,
            "source_url": self.source_url,
            "updated_at": self.updated_at.strftime("%Y-%m-%dT%H:%M:%SZ") if self.updated_at else None,
        }


@dataclass(frozen=True)
class EmbeddingSetup:
    """The result of resolving `embeddings` and `model_name`. A custom embedder has no `settings`."""

    embeddings: Embeddings | None
    model_name: str | None
    settings: Mapping[str, Any] | None
    embedder: NamedEmbedder | None
    searcher: Searcher


class SearchMethods:
    """A base class of `Mirror`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # The setup of the last `derive` that had `embeddings`, and the setup that was resolved last.
        self._default_setup = self._cached_setup = EmbeddingSetup(None, None, None, None, Searcher(engine, {}))

    def search(
        self,
        query: str,
        *,
        principals: Principals,
        mode: SearchMode = None,
        sources: str | Iterable[str] = (),
        since: str | date | None = None,
        where: MetadataFilter | None = None,
        limit: int = 10,
        vector: Iterable[float] | None = None,
        embeddings: Embeddings | None = None,
        model_name: str | None = None,
    ) -> list[SearchHit]:
        """Returns the passages that best match `query` and that `principals` may read, best first.

        `principals` is a list such as `["user:ann@example.com"]`, or a `Caller`; an empty list reads public documents.
        `vector` is the embedding of `query`, if you have computed it. `embeddings` and `model_name` are as in
        `derive`, and default to those of the last such call. Emits `SearchWarning` if the results are degraded.
        """
        caller = normalize_principals(principals)
        arguments = {
            "query": query,
            "mode": mode,
            "sources": [sources] if isinstance(sources, str) else list(sources),
            "since": since.isoformat() if isinstance(since, date) else since,
            "where": where,
            "limit": limit,
        }
        vector_bytes = None if vector is None else to_float_array(vector).tobytes()
        setup = self._resolve_embeddings(embeddings, model_name) or self._default_setup
        callback = EmbedderCallback(setup.embedder) if setup.embedder else None
        try:
            hits, messages = json.loads(setup.searcher.search(arguments, encode_caller(caller), vector_bytes, callback))
        except TruesyncError:
            if callback and callback.exception:
                raise callback.exception from callback.exception.__cause__
            raise
        if callback and callback.exception:
            callback.raise_interruption()
            messages += traceback.format_exception(callback.exception)
        if messages:
            warnings.warn("\n".join(messages), SearchWarning, stacklevel=2)
        return [SearchHit.from_fields(fields) for fields in hits]

    def get_document(self, name: str, external_id: str, *, principals: Principals) -> KnowledgeDocument | None:
        """Returns the document, or `None` both if it is missing and if `principals` may not read it."""
        caller = encode_caller(normalize_principals(principals))
        return self._default_setup.searcher.get_document(name, external_id, caller)

    def principals(self, principals: str | Principal | Iterable[str | Principal]) -> list[str]:
        """Returns one or more principals, followed by every group that they belong to, as `KIND:IDENTIFIER`."""
        principals = [principals] if isinstance(principals, str | Principal) else principals
        return self._default_setup.searcher.list_principals([to_principal_text(item) for item in principals])

    def _resolve_embeddings(self, embeddings: Embeddings | None, model_name: str | None) -> EmbeddingSetup | None:
        """Reuses the last setup if possible, because it holds a loaded model or the result of a probe."""
        if model_name is not None and (embeddings is None or isinstance(embeddings, Mapping)):
            raise ConfigurationError("model_name= names a function or an embedder object; pass that as embeddings=")
        if embeddings is None:
            return None
        setup = self._cached_setup
        if isinstance(embeddings, Mapping):
            settings = copy.deepcopy(dict(embeddings))
            if settings != setup.settings:
                setup = EmbeddingSetup(None, None, settings, None, Searcher(self._engine, {"embeddings": settings}))
        elif embeddings is not setup.embeddings or model_name != setup.model_name:
            searcher = Searcher(self._engine, {})
            embedder = adapt_embedder(embeddings, model_name, searcher.list_model_names)
            setup = EmbeddingSetup(embeddings, model_name, None, embedder, searcher)
        self._cached_setup = setup
        return setup


def normalize_principals(principals: Principals) -> tuple[str, ...] | Caller:
    """Returns a value that can be used repeatedly, even if `principals` is an iterator."""
    if isinstance(principals, Caller):
        return principals
    if isinstance(principals, str | bytes | Mapping) or not isinstance(principals, Iterable):
        raise TypeError(
            f"`principals` has the type {type(principals).__name__}; pass a list such as ['user:ann@example.com'], "
            "[] for public documents, Caller.OPERATOR or Caller.UNRESTRICTED"
        )
    return tuple(map(to_principal_text, principals))


def to_principal_text(principal: str | Principal) -> str:
    if isinstance(principal, Principal):
        return format_principal(principal)
    if not isinstance(principal, str):
        raise TypeError(f"a principal has the type {type(principal).__name__}; pass 'KIND:IDENTIFIER' or a Principal")
    return principal


def encode_caller(caller: tuple[str, ...] | Caller) -> tuple[str, ...] | str:
    return caller.value if isinstance(caller, Caller) else caller
