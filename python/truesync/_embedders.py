"""Adapts a function, a LangChain `Embeddings` or a LlamaIndex embedder for the engine."""

from array import array
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from truesync._model_names import compute_probed_name, get_declared_name, validate_model_name
from truesync.errors import ConfigurationError


class LangChainEmbedder(Protocol):
    def embed_documents(self, texts: list[str], /) -> Any: ...
    def embed_query(self, text: str, /) -> Any: ...


class LlamaIndexEmbedder(Protocol):
    def get_text_embedding_batch(self, texts: list[str], /) -> Any: ...
    def get_query_embedding(self, query: str, /) -> Any: ...


CustomEmbedder = Callable[[list[str]], Any] | LangChainEmbedder | LlamaIndexEmbedder
Embeddings = Mapping[str, Any] | CustomEmbedder


@dataclass(frozen=True)
class NamedEmbedder:
    model_name: str
    embed_documents: Callable[[list[str]], Any]
    embed_query: Callable[[str], Any]


def adapt_embedder(embedder: Any, model_name: str | None, list_stored_names: Callable[[], list[str]]) -> NamedEmbedder:
    """Without `model_name`, the name is the one that `embedder` declares, or else is computed from its output."""
    # A LlamaIndex embedder is also callable, so functions are tested last.
    if isinstance(embedder, type):
        raise TypeError(f"`embeddings` is the class {embedder.__name__}; pass an instance of it")
    if hasattr(embedder, "embed_documents") and hasattr(embedder, "embed_query"):
        embed_documents, embed_query = embedder.embed_documents, embedder.embed_query
    elif hasattr(embedder, "get_text_embedding_batch") and hasattr(embedder, "get_query_embedding"):
        embed_documents, embed_query = embedder.get_text_embedding_batch, embedder.get_query_embedding
    elif callable(embedder):
        embed_documents, embed_query = embedder, lambda query: next(iter(embedder([query])))
    else:
        raise TypeError(
            f"`embeddings` has the type {type(embedder).__name__}; pass a dict such as {{'model': NAME}}, a function "
            "from a list of texts to their vectors, or a LangChain or LlamaIndex embedder"
        )

    def embed_probe(text: str) -> "array[float]":
        try:
            (vector,) = embed_documents([text])
            return to_float_array(vector)
        except Exception as exception:
            raise ConfigurationError(
                f"cannot identify the model of `embeddings`: a probe text raised {type(exception).__name__}; check "
                "that it takes a list of texts and returns one vector for each, or pass model_name="
            ) from exception

    if model_name is None:
        model_name = get_declared_name(embedder) or compute_probed_name(embedder, embed_probe, list_stored_names())
    return NamedEmbedder(validate_model_name(model_name), embed_documents, embed_query)


def to_float_array(vector: Iterable[float]) -> "array[float]":
    # NumPy and PyTorch convert all elements much faster than they iterate.
    return array("f", vector.tolist() if hasattr(vector, "tolist") else list(vector))


class EmbedderCallback:
    """Calls an embedder for the engine during one run, and keeps the first exception that it raises."""

    def __init__(self, embedder: NamedEmbedder) -> None:
        self.embedder = embedder
        self.model_name = embedder.model_name
        self.exception: BaseException | None = None

    def __call__(self, texts: list[str], is_query: bool) -> tuple[list[bytes], str | None]:
        try:
            vectors = map(self.embedder.embed_query, texts) if is_query else self.embedder.embed_documents(texts)
            return [to_float_array(vector).tobytes() for vector in vectors], None
        except Exception as exception:
            self.exception = self.exception or exception
            # The reason is stored, so omit the exception's message, which may contain a secret.
            return [], f"the embedder raised {type(exception).__name__}, or returned no vectors"
        except BaseException as interruption:
            self.exception = interruption
            raise

    def raise_interruption(self) -> None:
        """Raises the exception of the embedder, if it is one such as `KeyboardInterrupt`."""
        if self.exception and not isinstance(self.exception, Exception):
            raise self.exception from None
