"""The two scoring routes, as plain ASGI: FastAPI's own work per request would halve the rate."""

from time import perf_counter

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from failsoft.errors import OverloadError
from failsoft.http.access import Access, Headers
from failsoft.http.bodies import check_length, read_body
from failsoft.http.problems import EXPECTED, RETRY_SOON, problem, problem_for
from failsoft.http.requests import Parser
from failsoft.http.results import Results
from failsoft.log import log
from failsoft.scoring.reports import Report
from failsoft.scoring.scorer import Scorer
from failsoft.service import Service

SINGLE, BATCH = "/v1/score", "/v1/score/batch"

Answer = tuple[int, list[tuple[bytes, bytes]], bytes]
"""Status, headers and body."""

_encode = msgspec.json.Encoder().encode
_JSON = (b"content-type", b"application/json")


class ScoringRoute:
    def __init__(self, service: Service, access: Access, path: str) -> None:
        self._service, self._access, self._path = service, access, path
        self._is_batch = path == BATCH
        self._tally = service.scorer.tally
        self._adapt_to(service.scorer)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, headers, body = await self.answer(dict(scope["headers"]), receive)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def answer(self, headers: Headers, body: bytearray | Receive) -> Answer:
        """It never raises. Given the whole body, it awaits nothing but the batcher's future."""
        began = perf_counter()
        try:
            self._access.check_reader(headers)
            if not isinstance(body, bytearray):
                check_length(int(headers.get(b"content-length", 0)))
                body = await read_body(body)
            answer = await self._score(body, headers)
        except Exception as error:
            if isinstance(error, OverloadError):
                self._tally.count("shed_requests")
            elif not isinstance(error, EXPECTED):
                log.exception("request_failed")
            answer = problem_for(error)
        if isinstance(answer, bytes):
            status, headers_out = 200, [_JSON, (b"content-length", b"%d" % len(answer))]
        else:
            status, headers_out, answer = answer.status_code, answer.raw_headers, bytes(answer.body)
        self._tally.count_request(self._path, status, perf_counter() - began)
        return status, headers_out, answer

    async def _score(self, content: bytearray, headers: Headers) -> bytes | Response:
        scorer, batcher = self._service.scorer, self._service.batcher
        batcher.check_room()
        if scorer is not self._scorer:
            self._adapt_to(scorer)
        parser, results = self._parser, self._results
        body = parser.decode(content)
        given = parser.given_ids(body)
        request = parser.request(body, given)
        if parser.has_faults(body):
            self._access.check_admin(headers)
            request.faults = parser.faults(body)
        if not given[0]:
            return _encode({"results": []})
        scored, start = await batcher.submit(scorer, request)
        answers = results.of(scored, start, given, body.explain)
        if self._is_batch:
            return _encode({"results": answers})
        if scored.reports[start].rejected:
            return _rejection(scored.reports[start])
        if answers[0].error:
            return problem(422, answers[0].error)
        return _encode(answers[0])

    def _adapt_to(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._parser = Parser(scorer, self._is_batch)
        self._results = Results(scorer)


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
