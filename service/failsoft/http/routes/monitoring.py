"""The routes for empties, metrics and health probes."""

import time
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel

from failsoft.http.openapi import problems
from failsoft.monitoring.empties import Empties, empties_by_view
from failsoft.monitoring.metrics import Metrics
from failsoft.runtime.service import Service


class _HourAndView(BaseModel):
    hour: datetime
    feature_view: str


class EmptiesInHour(Empties, _HourAndView):
    pass


class Hours(BaseModel):
    hours: list[EmptiesInHour]


def monitoring_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["Watching"])

    @router.get("/v1/empties", responses=problems(401, 403, 422))
    async def empties(
        hours: Annotated[int, Query(ge=1, le=100_000, description="How far back to go.")] = 24 * 31,
    ) -> Hours:
        """Lookups and empties per feature view and hour, over all workers, oldest first."""
        periods = await service.recorder.read("hour", since=time.time() - hours * 3600)
        return Hours(
            hours=[
                EmptiesInHour(
                    hour=datetime.fromtimestamp(start, UTC), feature_view=view, **dict(each)
                )
                for start, counts in periods.items()
                for view, each in empties_by_view(counts).items()
            ]
        )

    @router.get("/metrics", response_class=PlainTextResponse, responses=problems(401, 403))
    async def metrics() -> Response:
        """Prometheus metrics, over all workers."""
        counts = (await service.recorder.read("run")).get(0, {})
        collector = Metrics(counts, service.recorder.health(), service.scorer.schema)
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def probe_routes(service: Service) -> APIRouter:
    """Build `/healthz` and `/readyz`, which need no API key."""
    router = APIRouter(tags=["Watching"])

    @router.get("/healthz")
    async def healthz() -> dict[str, str]:
        """200 while the process runs."""
        return {"status": "alive"}

    @router.get("/readyz", responses={503: {"description": "It has nothing to answer from yet."}})
    async def readyz() -> Response:
        """200 from the moment it can answer, store down included. The body says what is wrong."""
        health = service.recorder.health()
        status = 200 if health.ready else 503
        return Response(msgspec.json.encode(health), status, media_type="application/json")

    return router
