"""The OpenAPI document, with the scoring routes that FastAPI does not see."""

from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from failsoft.chaos.faults import Fault
from failsoft.core.cells import json_column
from failsoft.core.policy import Policy
from failsoft.core.schema import Feature
from failsoft.http.problems import MEDIA_TYPE, Problem
from failsoft.runtime.requests import Parser
from failsoft.runtime.results import ResultBuilder
from failsoft.runtime.service import Service
from failsoft.scoring.counters import BATCH, SINGLE

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_EXAMPLE_IDS = (12349, 12498)


def problems(*statuses: int) -> dict[int | str, Json]:
    content = {MEDIA_TYPE: {"schema": _reference("Problem")}}
    return {
        str(code): {"description": HTTPStatus(code).phrase, "content": content} for code in statuses
    }


def json_body(schema: str, examples: Json) -> Json:
    shown = {title: {"value": example} for title, example in examples.items()}
    content = {"schema": _reference(schema), "examples": shown}
    return {"required": True, "content": {"application/json": content}}


def document(app: FastAPI, service: Service) -> Json:
    """Made on each call, since a new model may bring other keys and features."""
    described = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=app.routes
    )
    results = {"type": "array", "items": _reference("Result")}
    described["paths"] = {
        SINGLE: _operation(
            "Score one id",
            json_body("ScoreRequest", _examples(service, False)),
            _reference("Result"),
        ),
        BATCH: _operation(
            "Score up to 10,000 ids",
            json_body("BatchRequest", _examples(service, True)),
            {"type": "object", "properties": {"results": results}, "required": ["results"]},
        ),
        **described["paths"],
    }
    components = described["components"]
    components["schemas"] |= _scoring_schemas(service)
    components["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    described["security"] = [{"bearer": []}, {}]
    return described


def _operation(summary: str, body: Json, answer: Json) -> Json:
    scored = {"description": "Scored", "content": {"application/json": {"schema": answer}}}
    responses = {"200": scored} | problems(401, 403, 404, 413, 422, 503)
    return {
        "post": {
            "tags": ["Scoring"],
            "summary": summary,
            "requestBody": body,
            "responses": responses,
        }
    }


def _scoring_schemas(service: Service) -> Json:
    bodies = [Parser(service.scorer, is_batch).body_type for is_batch in (False, True)]
    _, schemas = msgspec.json.schema_components(
        [*bodies, ResultBuilder(service.scorer.runner).result_type],
        ref_template=_SCHEMAS + "{name}",
    )
    _, shared = models_json_schema(
        [(model, "validation") for model in (Policy, Fault, Problem)],
        ref_template=_SCHEMAS + "{model}",
    )
    steps = shared["$defs"]["Policy"]["properties"]["steps"]["anyOf"][0]
    for body in bodies:
        schemas[body.__name__]["properties"] |= {
            "policy": {
                "anyOf": [
                    {"enum": list(service.scorer.policies.usable)},
                    steps,
                    _reference("Policy"),
                ]
            },
            "faults": {"type": "array", "items": _reference("Fault")},
        }
    return schemas | dict(shared["$defs"])


def _examples(service: Service, is_batch: bool) -> Json:
    def shaped(values: Any) -> Any:
        return list(values) if is_batch else values[0]

    def typical(*columns: Feature) -> Json:
        row = service.scorer.runner.manifest.typical_row
        return {
            each.name: shaped(json_column(each, [row[each.name]] * 2))
            for each in columns
            if each.name in row
        }

    schema = service.scorer.schema
    plain = {key.name: shaped(_EXAMPLE_IDS) for key in schema.keys}
    if schema.request_inputs:
        plain["features"] = typical(*schema.request_inputs)
    examples = {
        "Plain": plain,
        "With the values that the model saw": plain | {"policy": "auto", "explain": True},
    }
    if service.settings.allow_overrides:
        supplied = typical(schema.columns[0], *schema.request_inputs)
        examples["With a supplied feature"] = plain | {"features": supplied}
    return examples


def _reference(name: str) -> Json:
    return {"$ref": _SCHEMAS + name}
