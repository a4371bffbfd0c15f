"""Mocks the vector fields of Elasticsearch or of OpenSearch's k-NN plugin, and passes the rest on to OpenSearch."""

import inspect
import json
import math
import re
from urllib.parse import parse_qsl, urlsplit

from elasticsearch import Elasticsearch, dsl
from servers import send_request, start_json_server

CLIENT = Elasticsearch("http://127.0.0.1:1")
# The methods of the official client, which is generated from the API specification.
ELASTICSEARCH_ROUTES = {
    r"POST /_aliases": CLIENT.indices.update_aliases,
    r"POST /[^/]+/_bulk": CLIENT.bulk,
    r"POST /[^/]+/_search": CLIENT.search,
    r"POST /[^/]+/_refresh": CLIENT.indices.refresh,
    r"GET /[^/]+/_mapping": CLIENT.indices.get_mapping,
    r"PUT /[^/]+/_mapping": CLIENT.indices.put_mapping,
    r"PUT /[^/]+": CLIENT.indices.create,
    r"DELETE /[^/]+": CLIENT.indices.delete,
}


def validate_elasticsearch_request(method, url, body):
    function = next(
        value for route, value in ELASTICSEARCH_ROUTES.items() if re.fullmatch(route, f"{method} {url.path}")
    )
    names = {name.removeprefix("_") for name in [*dict(parse_qsl(url.query)), *(body or {})]}
    assert names <= set(inspect.signature(function).parameters), names


def validate_vector_property(engine, field, settings):
    """Returns the vector's length."""
    if engine == "elasticsearch":
        assert field["type"] == "dense_vector" and field["similarity"] == "cosine" and not settings
        assert set(field) - {"type"} <= set(inspect.signature(dsl.DenseVector.__init__).parameters)
        return field["dims"]
    assert set(field) == {"type", "dimension", "method"} and field["type"] == "knn_vector"
    assert settings is None or settings == {"index.knn": True}
    return field["dimension"]


class VectorProxy:
    def __init__(self, opensearch_url, engine):
        self.opensearch_url, self.engine = opensearch_url, engine
        self.url = start_json_server(self.handle_request)

    def handle_request(self, method, target, _headers, content):
        url = urlsplit(target)
        is_bulk = url.path.endswith("/_bulk")
        body = None if is_bulk else json.loads(content or "null")
        try:
            if self.engine == "elasticsearch":
                validate_elasticsearch_request(method, url, body)
            if is_bulk:
                return send_request(method, self.opensearch_url + target, content, "application/x-ndjson")
            return self.forward_request(method, target, body)
        except (AssertionError, StopIteration, KeyError) as error:
            return 501, {"error": {"reason": f"the request does not match the API: {error!r}"}}

    def forward_request(self, method, target, body):
        url = self.opensearch_url + target
        if body and (knn := self.parse_knn_query(body)):
            query_vector, acl_filter, limit = knn
            status, response = send_request("POST", url, {"size": 10_000, "query": acl_filter})
            hits = sorted(response["hits"]["hits"], key=lambda hit: math.dist(hit["_source"]["vector"], query_vector))
            return status, {"hits": {"hits": hits[:limit]}}
        properties = (body or {}).get("mappings", body or {}).get("properties", {})
        if "vector" in properties:
            dimensions = validate_vector_property(self.engine, properties["vector"], body.pop("settings", None))
            properties["vector"] = {"type": "float", "index": False, "meta": {"dimensions": str(dimensions)}}
        status, response = send_request(method, url, body)
        if (method, status) == ("GET", 200) and target.endswith("/_mapping"):
            for index in response.values():
                if field := index["mappings"].get("properties", {}).get("vector"):
                    kind, key = (
                        ("dense_vector", "dims") if self.engine == "elasticsearch" else ("knn_vector", "dimension")
                    )
                    field.update({"type": kind, key: int(field.pop("meta")["dimensions"])})
        return status, response

    def parse_knn_query(self, body):
        """Returns the vector, the filter and the limit."""
        if self.engine == "elasticsearch":
            knn = body.get("knn")
            return knn and (knn["query_vector"], knn["filter"], knn["k"])
        knn = body.get("query", {}).get("knn", {}).get("vector")
        return knn and (knn["vector"], knn["filter"], knn["k"])
