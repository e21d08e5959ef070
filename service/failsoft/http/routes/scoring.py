"""The two scoring routes. FastAPI's own work per request would be many times the scoring's."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from failsoft.errors import OverloadError, RequestError
from failsoft.features.provenance import Report
from failsoft.http.bodies import SMALL_BODY_BYTES, Bodies, has_more_values
from failsoft.http.buffers import Buffers
from failsoft.http.problems import EXPECTED, RETRY_SOON, problem, problem_for
from failsoft.log import log
from failsoft.runtime.access import Access, Headers
from failsoft.runtime.requests import MAX_IDS, GivenId, Parser
from failsoft.runtime.results import Results
from failsoft.runtime.service import Service
from failsoft.scoring.scorer import Scored, Scorer

SINGLE, BATCH = "/v1/score", "/v1/score/batch"

Respond = Callable[[bytes | Response], None]
"""Takes the JSON of a 200, or any other response whole."""

_LARGE_AT_ONCE = 2
"""Parsed and scored, a body takes many times its size. Two keep the store and the model busy."""
_OTHER_VALUES = 100_000
"""Room for a policy and faults."""

_encode = msgspec.json.Encoder().encode


class ScoringRoute:
    def __init__(
        self, service: Service, access: Access, path: str, bodies: Bodies, buffers: Buffers
    ) -> None:
        self._service, self._access, self._path = service, access, path
        self._bodies, self._buffers = bodies, buffers
        self._large_requests, self._submitting = asyncio.Semaphore(_LARGE_AT_ONCE), asyncio.Lock()
        self._is_batch = path == BATCH
        self._counters = service.scorer.counters
        self._adapt_to(service.scorer)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """As an ASGI app."""
        began, headers = perf_counter(), dict(scope["headers"])
        try:
            self._access.check_reader(headers)  # Before a stranger's long body is read.
            answer = await self._read_and_score(headers, receive)
        except Exception as error:
            answer = self._problem_for(error)
            self._counters.count_request(self._path, answer.status_code, perf_counter() - began)
        await as_response(answer)(scope, receive, send)

    async def _read_and_score(self, headers: Headers, receive: Receive) -> bytes | Response:
        answers: asyncio.Queue[bytes | Response] = asyncio.Queue()
        async with self._bodies.read(receive, int(headers.get(b"content-length", 0))) as content:
            if len(content) <= SMALL_BODY_BYTES:
                self.take(headers, content, answers.put_nowait)
                return await answers.get()
            async with self._large_requests:
                self._check_count_of_values(content)
                await self._buffers.wait_for_room()
                async with self._submitting:
                    self.take(headers, content, answers.put_nowait, has_waited=True)
                    # A lane takes it meanwhile. Two in the queue would fill it, and shed others.
                    await asyncio.sleep(0)
                return await answers.get()

    def _check_count_of_values(self, content: bytes) -> None:
        """The parser builds a whole list before it finds it too long, at ten times the size."""
        schema = self._service.scorer.schema
        lists = len(schema.keys) + len(schema.columns)
        if has_more_values(content, lists * MAX_IDS + _OTHER_VALUES):
            raise RequestError(
                f"The body has too many values. A request may have at most {MAX_IDS:,} ids."
            )

    def take(
        self, headers: Headers, content: bytes, respond: Respond, has_waited: bool = False
    ) -> None:
        """Calls `respond` once: now, or when the request's batch has been scored."""
        began, scorer, batcher = perf_counter(), self._service.scorer, self._service.batcher
        try:
            self._access.check_reader(headers)
            if not has_waited:
                batcher.check_room()
            if scorer.plans is not self._parser.plans:
                self._adapt_to(scorer)
            body, given, request = self._parser.parse(content)
            if self._parser.has_faults(body):
                self._access.check_admin(headers)
                request.faults = self._parser.faults(body)
        except Exception as error:
            return self._finish(respond, began, self._problem_for(error))
        if not given[0]:
            return self._finish(respond, began, _encode({"results": []}))
        answer = partial(self._answer, respond, began, self._results, given, body.explain)
        return batcher.submit(scorer, request, answer)

    def _answer(
        self,
        respond: Respond,
        began: float,
        results: Results,
        given: Sequence[Sequence[GivenId]],
        explain: bool,
        scored: Scored | Exception,
        start: int,
    ) -> None:
        if isinstance(scored, Exception):
            return self._finish(respond, began, problem_for(scored))
        answer: bytes | Response
        try:
            rows = results.of(scored, start, given, explain)
            if self._is_batch:
                answer = _encode({"results": rows})
            elif scored.reports[start].rejected:
                answer = _rejection(scored.reports[start])
            else:
                answer = problem(422, rows[0].error) if rows[0].error else _encode(rows[0])
        except Exception as error:
            answer = self._problem_for(error)
        return self._finish(respond, began, answer)

    def _problem_for(self, error: Exception) -> Response:
        if isinstance(error, OverloadError):
            self._counters.count("shed_requests")
        elif not isinstance(error, EXPECTED):
            log.exception("request_failed")
        return problem_for(error)

    def _finish(self, respond: Respond, began: float, answer: bytes | Response) -> None:
        respond(answer)
        status = 200 if isinstance(answer, bytes) else answer.status_code
        self._counters.count_request(self._path, status, perf_counter() - began)

    def _adapt_to(self, scorer: Scorer) -> None:
        """Neither keeps the scorer, so that an idle route holds no old snapshot."""
        self._parser = Parser(scorer, self._is_batch)
        self._results = Results(scorer)


def as_response(answer: bytes | Response) -> Response:
    return Response(answer, media_type="application/json") if isinstance(answer, bytes) else answer


def _rejection(report: Report) -> Response:
    lookups = {view: each.lookup for view, each in report.views.items() if each.source is None}
    if "ok" in lookups.values():
        return problem(422, "The policy gives no score when a supplied feature is null.")
    causes = ", ".join(f"{view} is {lookup}" for view, lookup in lookups.items())
    detail = f"The policy gives no score when {causes}."
    views = msgspec.to_builtins(report.views)
    if set(lookups.values()) <= {"not_found", "expired"}:
        return problem(404, detail, views=views)
    return problem(503, detail, RETRY_SOON, views=views)
