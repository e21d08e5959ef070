"""Handles a scoring request from any transport: access, admission, errors and counting."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

from failsoft.core.columns import Columns
from failsoft.errors import (
    FailsoftError,
    InternalError,
    ModelHungError,
    OverloadError,
    RejectedError,
    RequestError,
)
from failsoft.features.provenance import Provenance
from failsoft.log import log
from failsoft.model.runner import HUNG
from failsoft.runtime.access import Access, Headers
from failsoft.runtime.requests import Parsed, Parser, parse_faults
from failsoft.runtime.results import ResultBuilder, row_error
from failsoft.runtime.service import Service
from failsoft.scoring.counters import BATCH
from failsoft.scoring.scorer import Scored, Scorer

type Render[T] = Callable[[ResultBuilder, Parsed, Scored, int], T]
"""Makes the transport's answer for a request, whose rows start at that row of the batch."""
type Respond[T] = Callable[[T | FailsoftError], None]
"""Takes the answer or the error. It must not raise."""


class ScoringHandler[T]:
    """One route's handler. All its methods run on the service's event loop."""

    def __init__(
        self, service: Service, route: str, render: Render[T], access: Access | None = None
    ) -> None:
        """`route` is `SINGLE` or `BATCH`. Without `access`, every caller is trusted."""
        self._service, self._route, self._render, self._access = service, route, render, access
        self._is_batch = route == BATCH
        self._counters = service.scorer.counters
        self._use_scorer(service.scorer)

    def handle(
        self,
        headers: Headers,
        content: bytes,
        respond: Respond[T],
        may_shed: bool = True,
        scorer: Scorer | None = None,
    ) -> None:
        """Call `respond` once: now, or when the request's batch has been scored.

        It takes a callback, because a task for each request would cost more than the scoring.

        Args:
            headers: The caller's credentials, by lower-case name.
            content: The request, as JSON.
            respond: Gets the answer, or the error that stands for it.
            may_shed: False if the transport has already made the request wait its turn.
            scorer: The one to use, where several requests must get the same model.
        """
        began, batcher = perf_counter(), self._service.batcher
        scorer = scorer or self._service.scorer
        try:
            if self._access:
                self._access.check_reader(headers)
            if may_shed:
                batcher.check_room()
            if scorer.policies is not self._parser.policies:
                self._use_scorer(scorer)
            parsed = self._parser.parse(content)
            if parsed.faults:
                if self._access:
                    self._access.check_admin(headers)
                parsed.request.faults = parse_faults(parsed.faults, scorer.schema)
        except Exception as error:
            return respond(self.fail(error, began))
        answer = partial(self._answer, respond, began, self._results, parsed)
        if parsed.given_ids[0]:
            return batcher.submit(scorer, parsed.request, answer)
        return answer(Scored([], None, [], {}, Columns.empty(scorer.runner.manifest.columns, 0)), 0)

    def fail(self, error: Exception, began: float) -> FailsoftError:
        """Count a request that failed, and return the error that its caller should get."""
        if not isinstance(error, FailsoftError):
            log.error("request_failed", exc_info=error)
            error = InternalError()
        elif isinstance(error, OverloadError):
            self._counters.count("shed_requests")
        self._counters.count_request(self._route, error.status, perf_counter() - began)
        # Its frames hold the request's body, in a cycle that the collector would free only later.
        error.__traceback__ = error.__context__ = None
        return error

    def _answer(
        self,
        respond: Respond[T],
        began: float,
        results: ResultBuilder,
        parsed: Parsed,
        scored: Scored | FailsoftError,
        start: int,
    ) -> None:
        if isinstance(scored, FailsoftError):
            return respond(self.fail(scored, began))
        try:
            if not self._is_batch:
                if scored.provenance[start].rejected:
                    raise _rejection(scored.provenance[start])
                if start in scored.errors:
                    cause = scored.errors[start]
                    raise (ModelHungError if cause == HUNG else RequestError)(row_error(cause))
            answer = self._render(results, parsed, scored, start)
        except Exception as error:
            return respond(self.fail(error, began))
        respond(answer)
        return self._counters.count_request(self._route, 200, perf_counter() - began)

    def _use_scorer(self, scorer: Scorer) -> None:
        """Neither keeps the scorer, so that an idle route holds no old snapshot."""
        allow_overrides = self._service.settings.allow_overrides
        self._parser = Parser(scorer, self._is_batch, allow_overrides)
        self._results = ResultBuilder(scorer.runner)


def _rejection(provenance: Provenance) -> FailsoftError:
    lookups = {view: it.lookup for view, it in provenance.views.items() if it.source is None}
    if "ok" in lookups.values():
        return RequestError("The policy gives no score when a supplied feature is null.")
    causes = ", ".join(f"{view} is {lookup}" for view, lookup in lookups.items())
    is_temporary = not set(lookups.values()) <= {"not_found", "expired"}
    return RejectedError(
        f"The policy gives no score when {causes}.", provenance.views, is_temporary
    )
