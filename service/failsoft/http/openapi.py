"""The OpenAPI document, with the routes that FastAPI does not see."""

from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from failsoft.chaos.faults import Fault
from failsoft.core.cells import json_column
from failsoft.core.policy import Policy
from failsoft.core.schema import Feature, Schema
from failsoft.http.problems import MEDIA_TYPE, Problem
from failsoft.runtime.feature_requests import Body
from failsoft.runtime.requests import Parser
from failsoft.runtime.results import ResultBuilder
from failsoft.runtime.service import Service
from failsoft.scoring.counters import BATCH, FEATURES, SINGLE
from failsoft.scoring.scorer import Scorer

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
    _, shared = models_json_schema(
        [(model, "validation") for model in (Policy, Fault, Problem)],
        ref_template=_SCHEMAS + "{model}",
    )
    components = described["components"]
    components["schemas"] |= shared["$defs"]
    steps = shared["$defs"]["Policy"]["properties"]["steps"]["anyOf"][0]
    names = {"enum": list(service.scorer.policies.usable)}
    options = {
        "policy": {"anyOf": [names, steps, _reference("Policy")]},
        "faults": {"type": "array", "items": _reference("Fault")},
    }
    components["schemas"]["FeaturesRequest"] = _features_schema(options)
    paths = {FEATURES: _features_operation(service.scorer.schema)}
    if isinstance(scorer := service.scorer, Scorer):
        components["schemas"] |= _scoring_schemas(scorer, options)
        paths = _scoring_operations(service) | paths
    described["paths"] = paths | described["paths"]
    components["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    described["security"] = [{"bearer": []}, {}]
    return described


def _scoring_operations(service: Service) -> Json:
    results = {"type": "array", "items": _reference("Result")}
    return {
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
    }


def _features_operation(schema: Schema) -> Json:
    view = schema.views[0]
    example = {
        "features": [f"{view.name}:{feature.feast_name}" for feature in view.features],
        "entities": dict.fromkeys(view.join_keys or ["row"], _EXAMPLE_IDS),
    }
    body = json_body("FeaturesRequest", {"Plain": example})
    return _operation("Read features, as `feast serve` does", body, {"type": "object"}, "Features")


def _operation(summary: str, body: Json, answer: Json, tag: str = "Scoring") -> Json:
    answered = {"description": "Answered", "content": {"application/json": {"schema": answer}}}
    responses = {"200": answered} | problems(401, 403, 404, 413, 422, 503)
    return {
        "post": {"tags": [tag], "summary": summary, "requestBody": body, "responses": responses}
    }


def _features_schema(options: Json) -> Json:
    schema: Json = msgspec.json.schema_components([Body])[1]["Body"]
    schema["properties"] |= options | {"features": {"type": "array", "items": {"type": "string"}}}
    return schema | {"title": "FeaturesRequest"}


def _scoring_schemas(scorer: Scorer, options: Json) -> Json:
    bodies = [Parser(scorer, is_batch).body_type for is_batch in (False, True)]
    _, schemas = msgspec.json.schema_components(
        [*bodies, ResultBuilder(scorer.runner).result_type], ref_template=_SCHEMAS + "{name}"
    )
    for body in bodies:
        schemas[body.__name__]["properties"] |= options
    return schemas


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
