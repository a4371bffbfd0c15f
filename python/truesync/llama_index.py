"""A LlamaIndex retriever. Importing this module requires `llama-index-core`."""

import asyncio
from collections.abc import Iterable
from datetime import date
from functools import partial

try:
    from llama_index.core.callbacks import CallbackManager
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeRelationship, NodeWithScore, QueryBundle, RelatedNodeInfo, TextNode
except ModuleNotFoundError:
    raise ImportError("truesync.llama_index requires LlamaIndex; run `pip install llama-index-core`") from None

from truesync._embedders import Embeddings
from truesync._native import canonical_document_id
from truesync.mirror import Mirror
from truesync.search import MetadataFilter, Principals, SearchHit, SearchMode, normalize_principals


class TruesyncRetriever(BaseRetriever):
    """Retrieves the passages that `principals` may read. The other keywords are those of `Mirror.search`."""

    def __init__(
        self,
        mirror: Mirror,
        *,
        principals: Principals,
        mode: SearchMode = None,
        sources: str | Iterable[str] = (),
        since: str | date | None = None,
        where: MetadataFilter | None = None,
        limit: int = 10,
        embeddings: Embeddings | None = None,
        model_name: str | None = None,
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager=callback_manager)
        self._search = partial(
            mirror.search,
            principals=normalize_principals(principals),
            mode=mode,
            sources=sources if isinstance(sources, str) else tuple(sources),
            since=since,
            where=where,
            limit=limit,
            embeddings=embeddings,
            model_name=model_name,
        )

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        # `query_bundle.embedding` is ignored, because another retriever may have set it with another model.
        return [to_node(hit) for hit in self._search(query_bundle.query_str)]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


def to_node(hit: SearchHit) -> NodeWithScore:
    citation = hit.to_citation()
    # LlamaIndex adds the other keys to prompts.
    excluded_keys = [key for key, value in citation.items() if key == "position" or not value]
    document = RelatedNodeInfo(node_id=canonical_document_id(hit.source_id, hit.external_id))
    node = TextNode(
        id_=hit.chunk_id,
        text=hit.text,
        metadata=citation,
        excluded_llm_metadata_keys=excluded_keys,
        excluded_embed_metadata_keys=list(citation),
        relationships={NodeRelationship.SOURCE: document},
    )
    return NodeWithScore(node=node, score=hit.score)
