"""Validates the traffic of the S3 mock against the service model that AWS publishes in botocore.

A test in crates/cli/tests/sources/bucket.rs keeps the file equal to what the mock receives and sends.
"""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

EXCHANGES_PATH = Path(__file__).parents[1] / "crates/cli/tests/sources/s3_exchanges.jsonl"
EXCHANGES = [json.loads(line) for line in EXCHANGES_PATH.read_text().splitlines()]
# HTTP and the signature define these, not an operation.
PROTOCOL_HEADERS = {"accept", "authorization", "host", "user-agent", "x-amz-content-sha256", "x-amz-date"}


@pytest.fixture(scope="module")
def service_model():
    return pytest.importorskip("botocore.session").Session().get_service_model("s3")


def get_operation(service_model, request):
    return service_model.operation_model("ListObjectsV2" if request["path"] == "/bucket" else "GetObject")


def list_wire_names(shape, location):
    members = [member.serialization for member in shape.members.values()]
    return {member["name"].lower() for member in members if member.get("location") == location}


def check_element(element, shape):
    if shape.type_name == "structure":
        members = {member.serialization.get("name", name): member for name, member in shape.members.items()}
        for child in element:
            check_element(child, members[child.tag.rpartition("}")[2]])
    elif shape.type_name == "list":
        assert shape.serialization["flattened"]
        check_element(element, shape.member)
    elif shape.type_name == "boolean":
        assert element.text in ("true", "false")
    elif shape.type_name == "string" and shape.enum:
        assert element.text in shape.enum


@pytest.mark.parametrize("exchange", EXCHANGES)
def test_a_request_has_only_the_parameters_of_its_operation(service_model, exchange):
    request = exchange["request"]
    operation = get_operation(service_model, request)
    assert request["method"] == operation.http["method"]
    fixed_query = operation.http["requestUri"].partition("?")[2]
    parameters = list_wire_names(operation.input_shape, "querystring")
    assert "&".join(f"{name}={value}" for name, value in request["query"].items() if name not in parameters) == (
        fixed_query
    )
    assert set(request["headers"]) <= list_wire_names(operation.input_shape, "header") | PROTOCOL_HEADERS


@pytest.mark.parametrize("exchange", EXCHANGES)
def test_a_response_is_one_that_its_operation_can_send(service_model, exchange):
    operation, response = get_operation(service_model, exchange["request"]), exchange["response"]
    parser = pytest.importorskip("botocore.parsers").create_parser(service_model.protocol)
    raw = {"status_code": response["status"], "headers": response["headers"], "body": response["body"].encode()}
    parsed = parser.parse(raw, operation.output_shape)
    if "Error" in parsed:
        (shape,) = [shape for shape in operation.error_shapes if shape.error_code == parsed["Error"]["Code"]]
        assert shape.metadata["error"]["httpStatusCode"] == response["status"]
    elif operation.name == "GetObject":
        assert {name.lower() for name in response["headers"]} <= list_wire_names(operation.output_shape, "header")
    else:
        check_element(ElementTree.fromstring(raw["body"]), operation.output_shape)
        assert parsed["KeyCount"] == len(parsed["Contents"]) <= parsed["MaxKeys"]
        assert parsed["IsTruncated"] == ("NextContinuationToken" in parsed)


def test_every_kind_of_exchange_is_covered():
    kinds = {(tuple(exchange["request"]["query"]), exchange["response"]["status"]) for exchange in EXCHANGES}
    listing = ("list-type", "max-keys", "prefix")
    assert kinds == {((), 200), ((), 404), (listing, 200), (("continuation-token", *listing), 200)}
