"""The routes for scores and features. FastAPI's own work would be many times a request's."""

import asyncio
from time import perf_counter

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from failsoft.errors import FailsoftError, RequestError
from failsoft.http.bodies import SMALL_BODY_BYTES, Bodies, has_more_values
from failsoft.http.buffers import Buffers
from failsoft.http.problems import problem_for
from failsoft.runtime.access import Access, Headers
from failsoft.runtime.feature_requests import MAX_VALUES, ParsedFeatures
from failsoft.runtime.feature_results import Degraded
from failsoft.runtime.handler import FeatureHandler, ScoringHandler
from failsoft.runtime.requests import MAX_IDS
from failsoft.runtime.results import ResultBuilder
from failsoft.runtime.service import Service
from failsoft.scoring.counters import BATCH, FEATURES

_LARGE_AT_ONCE = 2
"""Parsed and scored, a body takes many times its size. Two keep the store and the model busy."""
_OTHER_VALUES = 100_000
"""Room for a policy and faults."""


class ScoringRoute:
    """An ASGI app that reads the body, within the worker's memory limits, and calls the handler."""

    def __init__(
        self, service: Service, access: Access, path: str, bodies: Bodies, buffers: Buffers
    ) -> None:
        self._service, self._access, self._bodies, self._buffers = service, access, bodies, buffers
        self._large_requests, self._submitting = asyncio.Semaphore(_LARGE_AT_ONCE), asyncio.Lock()
        render = ResultBuilder.batch_json if path == BATCH else ResultBuilder.single_json
        self._handler = (
            FeatureHandler(service, ParsedFeatures.json, access)
            if path == FEATURES
            else ScoringHandler(service, path, render, access)
        )
        self.take = self._handler.handle
        """For a small request whose body has already been read."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, headers = perf_counter(), dict(scope["headers"])
        try:
            self._access.check_reader(headers)  # Before a stranger's long body is read.
            answer = await self._read_and_score(headers, receive)
        except Exception as error:
            answer = self._handler.fail(error, began)
        await as_response(answer)(scope, receive, send)

    async def _read_and_score(self, headers: Headers, receive: Receive) -> bytes | FailsoftError:
        answers: asyncio.Queue[bytes | FailsoftError] = asyncio.Queue()
        async with self._bodies.read(receive, int(headers.get(b"content-length", 0))) as content:
            if len(content) <= SMALL_BODY_BYTES:
                self.take(headers, content, answers.put_nowait)
                return await answers.get()
            async with self._large_requests:
                self._check_count_of_values(content)
                await self._buffers.wait_for_room()
                async with self._submitting:
                    self.take(headers, content, answers.put_nowait, may_shed=False)
                    # The batcher takes it meanwhile. Two would fill its queue, and shed others.
                    await asyncio.sleep(0)
                return await answers.get()

    def _check_count_of_values(self, content: bytes) -> None:
        """The parser builds a whole list before it finds it too long, at ten times the size."""
        schema = self._service.scorer.schema
        most = (len(schema.keys) + len(schema.columns)) * MAX_IDS
        if isinstance(self._handler, FeatureHandler):
            most = MAX_VALUES
        if has_more_values(content, most + _OTHER_VALUES):
            raise RequestError(
                f"The body has too many values. A request may have at most {MAX_IDS:,} ids."
            )


def as_response(answer: bytes | FailsoftError) -> Response:
    if isinstance(answer, bytes):
        headers = {"Failsoft-Degraded": "true"} if isinstance(answer, Degraded) else None
        return Response(answer, headers=headers, media_type="application/json")
    return problem_for(answer)
