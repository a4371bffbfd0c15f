import threading

import numpy
import pytest
from helpers import InjectedError, get_ids, raise_injected_error
from langchain_core.embeddings import Embeddings
from llama_index.core.embeddings import BaseEmbedding

from truesync import Caller, ConfigurationError, Mirror, SearchWarning, SyncWarning


def embed_text(text):
    return [1.0, 0.0] if "train" in text or "railway" in text else [0.0, 1.0]


def embed_texts(texts):
    return numpy.array([embed_text(text) for text in texts])


class LangChainModel(Embeddings):
    """Only its query method knows the word `locomotive`."""

    def __init__(self, model=None, dimensions=None):
        self.model, self.dimensions = model, dimensions

    def embed_documents(self, texts):
        return [embed_text(text) for text in texts]

    def embed_query(self, text):
        return embed_text(text.replace("locomotive", "train"))


class LlamaIndexModel(BaseEmbedding):
    """Only its query method knows the word `locomotive`."""

    def _get_text_embedding(self, text):
        return embed_text(text)

    def _get_query_embedding(self, query):
        return embed_text(query.replace("locomotive", "train"))

    async def _aget_query_embedding(self, query):
        return self._get_query_embedding(query)


@pytest.fixture(autouse=True)
def documents(mirror):
    mirror.sync([{"id": "lunch", "body": "Lunch is free."}, {"id": "travel", "body": "Take the train."}], name="wiki")


def search_ids(mirror, query, **options):
    return get_ids(mirror.search(query, principals=Caller.OPERATOR, limit=1, **options))


@pytest.mark.parametrize(
    ("embeddings", "query"),
    [
        (embed_texts, "railway"),
        (LangChainModel(), "locomotive"),
        (LangChainModel("m"), "locomotive"),
        (LlamaIndexModel(), "locomotive"),
        (LlamaIndexModel(model_name="m"), "locomotive"),
    ],
)
def test_search_uses_the_embedder_of_derive(mirror, embeddings, query):
    assert mirror.derive(embeddings=embeddings).embedded == 2
    mirror.derive(steps=[])
    assert (search_ids(mirror, query), search_ids(mirror, query, mode="keyword")) == (["travel"], [])
    with Mirror("truesync.db") as reopened:
        assert search_ids(reopened, query, embeddings=embeddings, mode="vector") == ["travel"]
        assert reopened.derive(embeddings=embeddings).embedded == 0


def test_a_query_vector_replaces_the_embedder(mirror):
    mirror.derive(embeddings=embed_texts)
    assert search_ids(mirror, "railway", vector=numpy.array([0, 1]), mode="vector") == ["lunch"]
    with pytest.raises(ConfigurationError, match="3"):
        search_ids(mirror, "railway", vector=[0, 1, 2])


def test_declared_models_and_their_settings_do_not_share_vectors(mirror):
    models = [LangChainModel("a"), LangChainModel("a"), LangChainModel("b"), LangChainModel("b", dimensions=2)]
    assert [mirror.derive(embeddings=model).embedded for model in models] == [2, 0, 2, 2]


def test_functions_of_one_name_are_distinguished_by_their_output_but_not_by_noise(mirror):
    def make_function(vector):
        return lambda texts: [vector] * len(texts)

    vectors = [[1, 2, 3], [1.001, 1.999, 3], [3, 2, 1], [3, 2, 1, 0]]
    assert [mirror.derive(embeddings=make_function(vector)).embedded for vector in vectors] == [2, 0, 2, 2]


def test_model_name_identifies_the_model_without_a_probe(mirror):
    calls = []

    def record_call(texts):
        calls.append((len(texts), threading.current_thread()))
        return embed_texts(texts)

    assert mirror.derive(embeddings=record_call, model_name="v1").embedded == 2
    assert calls == [(2, threading.current_thread())]
    assert [mirror.derive(embeddings=embed_texts, model_name=name).embedded for name in ("v1", "v2")] == [0, 2]


def test_a_query_is_not_compared_with_the_vectors_of_another_model(mirror):
    mirror.derive(embeddings=embed_texts, model_name="v1")
    with pytest.warns(SearchWarning, match="v1"):
        assert search_ids(mirror, "railway", embeddings=embed_texts, model_name="v2") == []


def test_an_exception_fails_one_document_and_is_shown_but_not_stored(mirror):
    def reject_lunch(texts):
        if any("Lunch" in text for text in texts):
            raise InjectedError("secret-token")
        return embed_texts(texts)

    with pytest.warns(SyncWarning, match="InjectedError: secret-token"):
        report = mirror.derive(embeddings=reject_lunch)
    assert (report.embedded, report.failed) == (1, 1)
    assert "secret-token" not in mirror.failures("wiki")[0].reason

    with pytest.warns(SearchWarning, match="InjectedError: secret-token"):
        assert search_ids(mirror, "Lunch") == ["lunch"]
    with pytest.raises(InjectedError):
        search_ids(mirror, "Lunch", mode="vector")


@pytest.mark.parametrize("result", [None, [], [[], []], [[float("nan")]] * 2, ["text"] * 2])
def test_an_invalid_result_is_a_failure(mirror, result):
    with pytest.warns(SyncWarning):
        assert mirror.derive(embeddings=lambda _: result, model_name="m").embedded == 0


def test_an_interrupt_propagates_and_records_no_failure(mirror):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mirror.derive(embeddings=raise_interrupt, model_name="m")
    assert mirror.failures("wiki") == ()
    mirror.derive(embeddings=embed_texts, model_name="m")
    with pytest.raises(KeyboardInterrupt):
        search_ids(mirror, "railway", embeddings=raise_interrupt, model_name="m")


def test_an_unusable_embedder_is_rejected(mirror):
    for embeddings in ("a-model", LangChainModel):
        with pytest.raises(TypeError, match="`embeddings`"):
            mirror.derive(embeddings=embeddings)
    with pytest.raises(ConfigurationError, match="model_name=") as caught:
        mirror.derive(embeddings=raise_injected_error)
    assert isinstance(caught.value.__cause__, InjectedError)
    with pytest.raises(ConfigurationError, match="model_name="):
        mirror.derive(embeddings=embed_texts, model_name="")
