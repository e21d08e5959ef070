import json
import socket

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.service.site import TOKEN

DEEP = "[" * 3_000_000 + "]" * 3_000_000
BAD_BODIES = {
    "": "JSON object",
    "[1]": "Expected `object`",
    "{}": "user_id",
    '{"user_id": 1': "JSON",
    '{"user_id": 12349.5}': "whole number",
    '{"user_id": 1e30}': "exact whole number",
    '{"user_id": true}': "bool",
    '{"user_id": null}': "null",
    '{"user_id": NaN}': "JSON",
    '{"user_id": ""}': "1 to 256 bytes",
    '{"user_id": "\\ud800"}': "JSON",
    '{"user_id": [1]}': "/v1/score/batch",
    f'{{"user_id": "{"é" * 129}"}}': "1 to 256 bytes",
    f'{{"user_id": {"9" * 300}}}': "1 to 256 bytes",
    f'{{"user_id": {"9" * 5000}}}': "out of range",
    '{"user_id": 1, "polcy": "zero"}': "polcy",
    '{"user_id": 1, "policy": "best"}': "auto, nan",
    '{"user_id": 1, "policy": 3}': "policy is malformed",
    '{"user_id": 1, "policy": ["median", "snapshot"]}': "in that order",
    '{"user_id": 1, "policy": ["constant"]}': "no value for recency",
    '{"user_id": 1, "policy": {"views": {"x": {}}}}': "no view 'x'",
    '{"user_id": 1, "policy": {"constants": {"spend": "a"}}}': "constant for spend",
    '{"user_id": 1, "policy": "reject", "features": {"spend": null}}': "supplied feature is null",
    f'{{"user_id": 1, "policy": "{"x" * 70_000}"}}': "64 KB",
    '{"user_id": 1, "explain": "yes"}': "explain",
    '{"user_id": 1, "features": {"spent": 1}}': "spent",
    '{"user_id": 1, "features": {"spend": "1"}}': "features.spend",
    '{"user_id": 1, "features": {"spend": true}}': "features.spend",
    '{"user_id": 1, "features": {"spend": 1e999}}': "out of range",
    f'{{"user_id": 1, "policy": {DEEP}}}': "nested too deeply",
    f'{{"user_id": 1, "faults": {DEEP}}}': "nested too deeply",
    f'{{"user_id": 1, "faults": {"[" * 300 + "]" * 300}}}': "recursion limit",
    DEEP: "Expected `object`",
}


def assert_problem(response, status, cause):
    assert response.status_code == status
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json().keys() >= {"type", "title", "status", "detail"}
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(("body", "cause"), BAD_BODIES.items(), ids=lambda text: text[:50])
def test_a_bad_body_gets_422_with_its_cause(client, body, cause):
    assert_problem(client.post("/v1/score", content=body), 422, cause)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"user_id": 1}, "Expected `array`"),
        ({"user_id": [1, None]}, "user_id[1]"),
        ({"user_id": [1] * 10_001}, "10,000 ids"),
        ({"user_id": [1, 2], "features": {"spend": [1]}}, "one value per id"),
    ],
)
def test_a_bad_batch_gets_422_with_its_cause(client, body, cause):
    assert_problem(client.post("/v1/score/batch", json=body), 422, cause)


@pytest.mark.parametrize("path", ["/v1/score", "/v1/score/batch", "/v1/chaos"])
def test_other_encodings_and_deep_nesting_get_422_on_every_route(client, path):
    for content in (
        b'{"user_id": "\xff"}',
        b'{"user_id": 1, "policy": "\xff"}',
        DEEP,
        "{}".encode("utf-16"),
    ):
        assert client.post(path, content=content).status_code == 422


@pytest.mark.parametrize("path", ["/v1/score", "/v1/chaos"])
def test_an_oversized_body_is_refused_before_it_is_sent(client, path):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=10) as connection:
        connection.sendall(f"{head}Content-Length: {10**10}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert_problem(client.post(path, content=iter([b" " * 2**20] * 9)), 413, "8 MB")


def test_other_mistakes_are_problem_documents_too(client):
    assert_problem(client.get("/v1/score"), 405, "POST")
    assert_problem(client.get("/v2/score"), 404, "Not Found")
    assert_problem(client.get("/v1/empties?hours=x"), 422, "hours")


any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["kind", "steps", "spend", "ids", "views"]), inner)
    ),
    max_leaves=6,
)


@given(body=st.dictionaries(st.sampled_from(["user_id", "policy", "features", "faults"]), any_json))
def test_no_json_gets_a_500(client, body):
    for path, user_id in (("/v1/score", 1), ("/v1/score/batch", [1])):
        assert client.post(path, content=json.dumps({"user_id": user_id} | body)).status_code in (
            200,
            422,
        )


def test_the_documented_examples_work(client):
    paths = client.get("/openapi.json").json()["paths"]
    tried = 0
    for path, methods in paths.items():
        if "post" in methods:
            for example in methods["post"]["requestBody"]["content"]["application/json"][
                "examples"
            ].values():
                assert client.post(path, json=example["value"]).status_code == 200
                tried += 1
    client.delete("/v1/chaos")
    assert tried == 8
    assert "//" not in client.get("/docs").text.replace("http://www.w3.org", "")


def answers_as_documented(context, response, case):
    if response.status_code != 503:  # What `reject` answers, by design, to an injected fault.
        not_a_server_error(context, response, case)
    for check in (status_code_conformance, content_type_conformance, response_schema_conformance):
        check(context, response, case)


def test_schemathesis_finds_nothing(shared_site):
    with shared_site.serving_chaos(deadline_ms=20) as client:
        api = schemathesis.openapi.from_url(str(client.base_url.join("/openapi.json")))

        @settings(max_examples=120, suppress_health_check=list(HealthCheck))
        @given(case=st.one_of([api.as_strategy(generation_mode=mode) for mode in GenerationMode]))
        def check(case):
            headers = {"Authorization": f"Bearer {TOKEN}"}
            case.call_and_validate(headers=headers, checks=[answers_as_documented])

        check()
