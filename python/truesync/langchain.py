"""A LangChain retriever. Importing this module requires `langchain-core`."""

import asyncio
from datetime import date
from typing import Any

try:
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from pydantic import ConfigDict, Field, SkipValidation, field_validator
except ModuleNotFoundError:
    raise ImportError("truesync.langchain requires LangChain; run `pip install langchain-core`") from None

from truesync.mirror import Mirror
from truesync.search import MetadataFilter, Principals, SearchHit, SearchMode, normalize_principals

SEARCH_FIELDS = ("principals", "mode", "sources", "since", "where", "limit", "embeddings", "model_name")


class TruesyncRetriever(BaseRetriever):
    """Retrieves the passages that `principals` may read. The other fields are the keywords of `Mirror.search`.

    A keyword of `invoke` or `ainvoke` overrides its field for that call.
    """

    # A misspelled filter must not be ignored.
    model_config = ConfigDict(extra="forbid")

    mirror: Mirror
    principals: Principals
    mode: SearchMode = None
    sources: str | tuple[str, ...] = ()
    since: SkipValidation[str | date | None] = None
    where: MetadataFilter | None = None
    limit: int = 10
    embeddings: Any = Field(default=None, repr=False)
    model_name: str | None = None

    def __init__(self, mirror: Mirror, *, principals: Principals, **fields: Any) -> None:
        fields.update(mirror=mirror, principals=principals)
        super().__init__(**fields)

    @field_validator("principals", mode="plain")
    @classmethod
    def validate_principals(cls, principals: Principals) -> Principals:
        # Pydantic's own validation would convert the string "unrestricted" to a `Caller`.
        return normalize_principals(principals)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **overrides: Any
    ) -> list[Document]:
        return self._search_documents(query, overrides)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **overrides: Any
    ) -> list[Document]:
        return await asyncio.to_thread(self._search_documents, query, overrides)

    def _search_documents(self, query: str, overrides: dict[str, Any]) -> list[Document]:
        options = {name: getattr(self, name) for name in SEARCH_FIELDS} | overrides
        # `invoke` passes on this keyword of its own.
        options.pop("verbose", None)
        return [to_document(hit) for hit in self.mirror.search(query, **options)]


def to_document(hit: SearchHit) -> Document:
    # LangChain's prompts and chains cite the key `source`.
    metadata = {**hit.to_citation(), "source": hit.source_url or hit.external_id, "score": hit.score}
    return Document(id=hit.chunk_id, page_content=hit.text, metadata=metadata)
