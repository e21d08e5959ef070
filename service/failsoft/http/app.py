"""The ASGI app: scores and features go straight to their routes, and the rest through FastAPI."""

from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from failsoft.errors import FailsoftError
from failsoft.http.bodies import Bodies, check_length
from failsoft.http.buffers import Buffers
from failsoft.http.openapi import document
from failsoft.http.problems import problem, problem_for
from failsoft.http.routes.chaos import chaos_routes
from failsoft.http.routes.feast import feast_routes
from failsoft.http.routes.monitoring import monitoring_routes, probe_routes
from failsoft.http.routes.scoring import ScoringRoute
from failsoft.http.routes.status import page_routes, status_routes
from failsoft.http.routes.what_if import what_if_routes
from failsoft.runtime.access import Access
from failsoft.runtime.service import Service
from failsoft.scoring.counters import BATCH, FEATURES, SINGLE

_ONLY_POST = problem(405, "This route takes POST with a JSON body.", {"Allow": "POST"})


class App:
    def __init__(self, service: Service) -> None:
        access = self._access = Access(service.settings)
        self._bodies, self.buffers = Bodies(), Buffers()
        self.scoring = {
            path.encode(): ScoringRoute(service, access, path, self._bodies, self.buffers)
            for path in (SINGLE, BATCH, FEATURES)
        }
        self._others = _fastapi(service, access)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self.scoring.get(scope.get("raw_path", b""))
        if route is None and scope.get("method") == "POST" and scope["path"].startswith("/v1/"):
            await self._post_to_others(scope, receive, send)
        elif route is None:
            await self._others(scope, receive, send)
        elif scope["method"] == "POST":
            await route(scope, receive, send)
        else:
            await _ONLY_POST(scope, receive, send)

    async def _post_to_others(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Reads the body first, so that it counts towards the worker's limit."""

        async def receive_again() -> Message:
            return {"type": "http.request", "body": content}

        headers = dict(scope["headers"])
        length = int(headers.get(b"content-length", 0))
        try:
            self._access.check_reader(headers)
            async with self._bodies.read(receive, length) as content:
                await self._others(scope, receive_again, send)
        except FailsoftError as error:
            await problem_for(error)(scope, receive, send)


def _fastapi(service: Service, access: Access) -> FastAPI:
    async def admit(request: Request) -> None:
        access.check_reader(dict(request.headers.raw))
        check_length(int(request.headers.get("content-length", 0)))

    app = FastAPIOffline(
        title="failsoft",
        version=version("failsoft"),
        summary="Scoring that keeps giving good answers when the feature store does not.",
        lifespan=lambda _: service.running(),
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    app.include_router(probe_routes(service))
    app.include_router(page_routes())
    app.include_router(feast_routes())
    for router in (
        monitoring_routes(service),
        chaos_routes(service, access),
        status_routes(service, access),
        what_if_routes(service),
    ):
        app.include_router(router, dependencies=[Depends(admit)])
    for error in (HTTPException, FailsoftError, RequestValidationError, Exception):
        app.add_exception_handler(error, _answer_with_problem)
    app.openapi = lambda: document(app, service)  # type: ignore[method-assign]
    return app


async def _answer_with_problem(_: Request, error: Exception) -> Response:
    return problem_for(error)
