import pytest
import vector_stores
from expected import compute_vector
from indexes import ChromaIndex, CommandIndex, ElasticIndex, QdrantIndex
from langchain_core.embeddings import Embeddings
from qdrant_server import QdrantServer
from servers import ChromaServer, OpenSearchServer
from vector_proxy import VectorProxy


class MockEmbedder(Embeddings):
    def __init__(self):
        self.model, self.dimensions, self.is_down, self.text_count = "first", 8, False, 0

    def embed_documents(self, texts):
        if self.is_down:
            raise ConnectionError
        self.text_count += len(texts)
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return compute_vector(self.model, self.dimensions, text)


@pytest.fixture
def embedder():
    return MockEmbedder()


@pytest.fixture(scope="session")
def chroma(find_program):
    with ChromaServer(find_program("chroma")) as server:
        yield server


@pytest.fixture(scope="session")
def opensearch(find_program):
    with OpenSearchServer(find_program("opensearch")) as server:
        yield server


@pytest.fixture(scope="session")
def qdrant():
    return QdrantServer()


@pytest.fixture
def index(request, embedder):
    """The kind of target that the test's parameter names."""
    get_fixture = request.getfixturevalue

    def create_proxied_index(engine):
        url = get_fixture("opensearch").url
        return ElasticIndex(url, engine, VectorProxy(url, engine).url)

    factories = {
        "chroma": lambda: ChromaIndex(get_fixture("chroma").url),
        "qdrant": lambda: QdrantIndex(get_fixture("qdrant")),
        "opensearch": lambda: ElasticIndex(get_fixture("opensearch").url),
        "opensearch-knn": lambda: create_proxied_index("opensearch"),
        "elasticsearch": lambda: create_proxied_index("elasticsearch"),
        "command": CommandIndex,
        "custom": vector_stores.CustomIndex,
        "langchain-memory": lambda: vector_stores.LangChainMemoryIndex(embedder),
        "langchain-faiss": lambda: vector_stores.LangChainFaissIndex(embedder),
        "langchain-chroma": lambda: vector_stores.ChromaStoreIndex(get_fixture("chroma"), embedder),
        "langchain-qdrant": lambda: vector_stores.LangChainQdrantIndex(embedder),
        "llama-index-simple": vector_stores.LlamaIndexSimpleIndex,
        "llama-index-chroma": lambda: vector_stores.ChromaStoreIndex(get_fixture("chroma")),
    }
    return factories[request.param]()
