"""The status page, which is static and public, and the access-checked route that it polls."""

import time
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Request, Response
from starlette.staticfiles import StaticFiles

from failsoft.core.cells import json_column
from failsoft.errors import ForbiddenError
from failsoft.monitoring.database import RECENT_STEP_SECONDS
from failsoft.monitoring.empties import hints
from failsoft.monitoring.periods import Period
from failsoft.monitoring.verdict import verdict
from failsoft.runtime.access import Access
from failsoft.runtime.service import Service
from failsoft.scoring.counters import summed
from failsoft.scoring.feature_server import Serving

_FILES = StaticFiles(directory=Path(__file__).parents[1] / "static")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # After an upgrade, a cached script would not fit the new page.
    "Cache-Control": "no-cache",
}
_HOUR, _DAY = 3600, 86_400


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/static/{name:path}")
    async def file(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        response = await _FILES.get_response(name, request.scope)
        response.headers.update(_HEADERS)
        return response

    router.add_api_route("/", file, methods=["GET", "HEAD"])
    return router


def status_routes(service: Service, access: Access) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/v1/status")
    async def status(
        request: Request, since: Annotated[int, Query(ge=0, lt=2**53)] = 0
    ) -> Response:
        """`since` is the last response's `time`. Periods that were final by then are left out."""
        now, scorer = time.time(), service.scorer
        # Other workers' counts arrive late, so the step before the current one may still grow.
        recently = now - 2 * RECENT_STEP_SECONDS
        changed_since = min(since - 2 * RECENT_STEP_SECONDS, recently)
        steps = await service.recorder.read_saved("recent", changed_since)
        hours = await service.recorder.read_saved("hour", max(changed_since - _HOUR, now - _DAY))
        latest = summed(counts for start, counts in steps.items() if start > recently)
        health = service.recorder.health()
        answer = {
            "time": now,
            "verdict": verdict(Period.of(latest), health),
            "hints": hints(latest),
            "health": health,
            "step_seconds": RECENT_STEP_SECONDS,
            "steps": {start: Period.of(counts) for start, counts in steps.items()},
            "hours": {start: Period.of(counts) for start, counts in hours.items()},
            "setup": _setup(scorer),
            "faults": _faults(scorer, access, request),
        }
        return Response(
            msgspec.json.encode(answer),
            headers={"Cache-Control": "no-store"},
            media_type="application/json",
        )

    return router


def _setup(scorer: Serving) -> dict[str, Any]:
    """Describe the model and the policies. Only a reload changes this."""
    manifest, schema, plans = scorer.runner.manifest, scorer.schema, scorer.policies
    typical = manifest.typical_row if schema.request_inputs else {}
    return {
        "keys": [key.name for key in schema.keys],
        "views": [
            {
                "name": view.name,
                "ttl_seconds": view.ttl_seconds,
                "features": [feature.name for feature in view.features],
            }
            for view in schema.views
        ],
        "request_inputs": [
            {
                "name": each.name,
                "type": each.type,
                "typical": json_column(each, [typical.get(each.name, float("nan"))])[0],
            }
            for each in schema.request_inputs
        ],
        "model_created": manifest.created if schema.has_model else None,
        "as_of": scorer.resolver.as_of,
        "chaos": scorer.resolver.chaos is not None,
        "default_policy": plans.default_name,
        "policies": [
            {"name": name, "steps": manifest.auto}
            | plans.definitions[name].model_dump(exclude_defaults=True)
            for name in plans.usable
        ],
    }


def _faults(scorer: Serving, access: Access, request: Request) -> list[dict[str, Any]] | None:
    """List the active faults, or return None if the caller may not use `/v1/chaos`."""
    try:
        access.check_admin(dict(request.headers.raw))
    except ForbiddenError:
        return None
    chaos = scorer.resolver.chaos
    return [fault.without_ids() for fault in chaos.active()] if chaos else None
