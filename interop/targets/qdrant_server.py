"""Qdrant's HTTP API, on its embedded engine. Collections, aliases and metadata are a mock."""

import json
import os
import re
import tempfile
import threading
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import jsonschema
import pydantic
import qdrant_edge as edge
from qdrant_client.http import models
from servers import start_json_server

# The method, the path as the OpenAPI description spells it, the handler and the model of the body.
ROUTES = [
    ("GET", "/", "get_version", None),
    ("GET", "/aliases", "list_aliases", None),
    ("POST", "/collections/aliases", "update_aliases", models.ChangeAliasesOperation),
    ("GET", "/collections/{collection_name}", "get_collection", None),
    ("PUT", "/collections/{collection_name}", "create_collection", models.CreateCollection),
    ("PATCH", "/collections/{collection_name}", "update_collection", models.UpdateCollection),
    ("DELETE", "/collections/{collection_name}", "delete_collection", None),
    ("PUT", "/collections/{collection_name}/index", "create_index", models.CreateFieldIndex),
    ("PUT", "/collections/{collection_name}/points", "upsert_points", models.PointsList),
    ("POST", "/collections/{collection_name}/points/delete", "delete_points", models.PointIdsList),
    ("POST", "/collections/{collection_name}/points/scroll", "scroll_points", models.ScrollRequest),
    ("POST", "/collections/{collection_name}/points/query", "query_points", models.QueryRequest),
]


class ApiError(Exception):
    """Has the status and the message."""


class Collection:
    def __init__(self, vectors):
        self.directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        parameters = edge.EdgeVectorParams(vectors["size"], getattr(edge.Distance, vectors["distance"]))
        self.shard = edge.EdgeShard.create(self.directory.name, edge.EdgeConfig(parameters))
        self.vectors, self.metadata, self.payload_schema = vectors, {}, {}

    def update(self, operation, query):
        try:
            self.shard.update(operation)
        except Exception as error:
            raise ApiError(400, str(error)) from error
        return {"operation_id": 0, "status": "completed" if query.get("wait") == "true" else "acknowledged"}


def format_point(point):
    point_id = point.id if isinstance(point.id, int) else str(point.id)
    return {"id": point_id, "payload": point.payload, "vector": point.vector}


class QdrantServer:
    def __init__(self):
        self.collections, self.aliases, self.lock = {}, {}, threading.Lock()
        path = os.environ.get("TRUESYNC_TEST_QDRANT_OPENAPI")
        self.description = json.loads(Path(path).read_text()) if path else None
        self.url = start_json_server(self.handle_request)

    def handle_request(self, method, target, _headers, content):
        url = urlsplit(target)
        query, body = dict(parse_qsl(url.query)), json.loads(content or "null")
        for route_method, path, handler, model in ROUTES:
            match = re.fullmatch(path.replace("{collection_name}", "([^/]+)"), url.path)
            if match and method == route_method:
                try:
                    self.validate_request(method, path, query, body, model)
                    with self.lock:
                        result = getattr(self, handler)(*match.groups(), body=body, query=query)
                except ApiError as error:
                    return error.args[0], {"status": {"error": error.args[1]}, "time": 0}
                return 200, result if path == "/" else {"result": result, "status": "ok", "time": 0}
        return 501, {"status": {"error": f"the mock has no {method} {url.path}"}}

    def validate_request(self, method, path, query, body, model):
        """Responds with 501, which no client takes for a rejected entry."""
        try:
            if model:
                model.model_validate(body)
            if self.description:
                operation = self.description["paths"][path][method.lower()]
                schemas = {parameter["name"]: parameter["schema"] for parameter in operation.get("parameters", [])}
                checks = [({"true": True}.get(value, value), schemas[name]) for name, value in query.items()]
                if model:
                    checks.append((body, operation["requestBody"]["content"]["application/json"]["schema"]))
                for value, schema in checks:
                    jsonschema.Draft4Validator({**schema, "components": self.description["components"]}).validate(value)
        except (pydantic.ValidationError, jsonschema.ValidationError, KeyError) as error:
            raise ApiError(501, f"the request does not match the API description: {error}") from error

    def find_collection(self, name):
        try:
            return self.collections[self.aliases.get(name, name)]
        except KeyError:
            raise ApiError(404, f"Not found: Collection `{name}` doesn't exist!") from None

    def get_version(self, **_):
        return {"title": "qdrant", "version": "1.21.0"}

    def list_aliases(self, **_):
        return {"aliases": [{"alias_name": alias, "collection_name": name} for alias, name in self.aliases.items()]}

    def update_aliases(self, body, **_):
        aliases = dict(self.aliases)
        for action in body["actions"]:
            if created := action.get("create_alias"):
                if created["collection_name"] not in self.collections or created["alias_name"] in self.collections:
                    raise ApiError(409, "an alias needs a collection, and a name that no collection has")
                aliases[created["alias_name"]] = created["collection_name"]
            else:
                aliases.pop(action["delete_alias"]["alias_name"], None)
        self.aliases = aliases
        return True

    def get_collection(self, name, **_):
        collection = self.find_collection(name)
        config = {"params": {"vectors": collection.vectors}, "metadata": collection.metadata}
        points_count = collection.shard.count(edge.CountRequest())
        return {"points_count": points_count, "config": config, "payload_schema": collection.payload_schema}

    def create_collection(self, name, body, **_):
        if name in self.collections or name in self.aliases:
            raise ApiError(409, f"Collection `{name}` already exists!")
        self.collections[name] = Collection(body["vectors"])
        return True

    def update_collection(self, name, body, **_):
        self.find_collection(name).metadata.update(body["metadata"])
        return True

    def delete_collection(self, name, **_):
        self.aliases = {alias: aliased for alias, aliased in self.aliases.items() if aliased != name}
        if collection := self.collections.pop(name, None):
            collection.shard.close()
        return collection is not None

    def create_index(self, name, body, query):
        collection, field, kind = self.find_collection(name), body["field_name"], body["field_schema"]
        collection.payload_schema[field] = {"data_type": kind}
        schema = getattr(edge.PayloadSchemaType, kind.title())
        return collection.update(edge.UpdateOperation.create_field_index(field, schema), query)

    def upsert_points(self, name, body, query):
        points = [edge.Point(point["id"], point["vector"], point["payload"]) for point in body["points"]]
        return self.find_collection(name).update(edge.UpdateOperation.upsert_points(points), query)

    def delete_points(self, name, body, query):
        return self.find_collection(name).update(edge.UpdateOperation.delete_points(body["points"]), query)

    def scroll_points(self, name, body, **_):
        request = edge.ScrollRequest(
            body.get("offset"), body.get("limit", 10), None, body.get("with_payload", True), body.get("with_vector")
        )
        points, offset = self.find_collection(name).shard.scroll(request)
        offset = offset if offset is None or isinstance(offset, int) else str(offset)
        return {"points": [format_point(point) for point in points], "next_page_offset": offset}

    def query_points(self, name, body, **_):
        collection, conditions = self.find_collection(name), []
        for condition in body["filter"]["must"]:
            # The cloud refuses such a filter.
            if condition["key"] not in collection.payload_schema:
                raise ApiError(400, f"Index required but not found for {condition['key']}")
            conditions.append(edge.FieldCondition(condition["key"], edge.MatchAny(condition["match"]["any"])))
        nearest = edge.Query.Nearest(body["query"]["nearest"])
        request = edge.QueryRequest(body["limit"], query=nearest, filter=edge.Filter(conditions), with_payload=True)
        points = collection.shard.query(request)
        return {"points": [{**format_point(point), "score": point.score, "version": 0} for point in points]}
