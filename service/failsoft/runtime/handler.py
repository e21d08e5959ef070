"""Handles a request from any transport: access, admission, errors and counting."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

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
from failsoft.runtime.feature_requests import Body, ParsedFeatures
from failsoft.runtime.requests import Parsed, Parser, parse_faults
from failsoft.runtime.results import ResultBuilder, row_error
from failsoft.runtime.service import Service
from failsoft.scoring.counters import BATCH, FEATURES
from failsoft.scoring.feature_server import Query, Served
from failsoft.scoring.policies import Policies
from failsoft.scoring.scorer import Scored, Scorer

type Render[T] = Callable[[ResultBuilder, Parsed, Scored, int], T]
"""Makes the transport's answer for a request, whose rows start at that row of the batch."""
type Respond[T] = Callable[[T | FailsoftError], None]
"""Takes the answer or the error. It must not raise."""


class Handler[T](ABC):
    """One route's handler. All its methods run on the service's event loop."""

    _render: Callable[[Any, Any, int], T]
    """Makes the answer from what `_parse` gave, the scored batch and the request's first row."""

    def __init__(self, service: Service, route: str, access: Access | None) -> None:
        """Without `access`, every caller is trusted."""
        self._service, self._route, self._access = service, route, access
        self._counters = service.scorer.counters

    def handle(
        self,
        headers: Headers,
        content: bytes | Body,
        respond: Respond[T],
        may_shed: bool = True,
        scorer: Scorer | None = None,
    ) -> None:
        """Call `respond` once: now, or when the request's batch has been scored.

        It takes a callback, because a task for each request would cost more than the scoring.

        Args:
            headers: The caller's credentials, by lower-case name.
            content: The request, as JSON. One for features may be decoded already.
            respond: Gets the answer, or the error that stands for it.
            may_shed: False if the transport has already made the request wait its turn.
            scorer: The one to use, where several requests must get the same model.
        """
        began, batcher = perf_counter(), self._service.batcher
        try:
            if self._access:
                self._access.check_reader(headers)
            if may_shed:
                batcher.check_room()
            batch_scorer, parsed = self._parse(content, scorer)
            if parsed.faults:
                if self._access:
                    self._access.check_admin(headers)
                parsed.request.faults = parse_faults(parsed.faults, batch_scorer.resolver.schema)
        except Exception as error:
            return respond(self.fail(error, began))
        answer = partial(self._answer, respond, began, self._render, parsed)
        if parsed.request.ids[0]:
            return batcher.submit(batch_scorer, parsed.request, answer)
        return answer(
            Scored([], None, [], {}, Columns.empty(batch_scorer.runner.manifest.columns, 0)), 0
        )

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

    @abstractmethod
    def _parse(self, content: Any, scorer: Scorer | None) -> tuple[Any, Parsed | ParsedFeatures]:
        """Return the `BatchScorer` for the request, and the request."""

    def _answer(
        self,
        respond: Respond[T],
        began: float,
        render: Callable[[Any, Any, int], T],
        parsed: Parsed | ParsedFeatures,
        scored: Scored | Served | FailsoftError,
        start: int,
    ) -> None:
        if isinstance(scored, FailsoftError):
            return respond(self.fail(scored, began))
        try:
            answer = render(parsed, scored, start)
        except Exception as error:
            return respond(self.fail(error, began))
        respond(answer)
        return self._counters.count_request(self._route, 200, perf_counter() - began)


class ScoringHandler[T](Handler[T]):
    def __init__(
        self, service: Service, route: str, render: Render[T], access: Access | None = None
    ) -> None:
        """`route` is `SINGLE` or `BATCH`."""
        super().__init__(service, route, access)
        self._render_with = render
        self._policies: Policies | None = None

    def _parse(self, content: bytes, scorer: Scorer | None) -> tuple[Any, Parsed]:
        current = scorer or self._service.scorer
        if current.policies is not self._policies:
            self._use_scorer(scorer or self._service.model_scorer())
        return current, self._parser.parse(content)

    def _use_scorer(self, scorer: Scorer) -> None:
        """Nothing keeps the scorer, so that an idle route holds no old snapshot."""
        is_batch, results = self._route == BATCH, ResultBuilder(scorer.runner)
        self._parser = Parser(scorer, is_batch, self._service.settings.allow_overrides)
        self._policies, render = scorer.policies, self._render_with
        self._render = partial(render, results) if is_batch else partial(_one_row, render, results)


class FeatureHandler[T](Handler[T]):
    def __init__(
        self,
        service: Service,
        render: Callable[[ParsedFeatures, Served, int], T],
        access: Access | None = None,
    ) -> None:
        super().__init__(service, FEATURES, access)
        self._render = render

    def _parse(self, content: bytes | Body, scorer: Scorer | None) -> tuple[Query, ParsedFeatures]:
        parsed = self._service.feature_parser.parse(content)
        return parsed.shape.query, parsed


def _one_row[T](
    render: Render[T], results: ResultBuilder, parsed: Parsed, scored: Scored, start: int
) -> T:
    """A single request fails as a whole where its row has no score."""
    if scored.provenance[start].rejected:
        raise _rejection(scored.provenance[start])
    if start in scored.errors:
        cause = scored.errors[start]
        raise (ModelHungError if cause == HUNG else RequestError)(row_error(cause))
    return render(results, parsed, scored, start)


def _rejection(provenance: Provenance) -> FailsoftError:
    lookups = {view: it.lookup for view, it in provenance.views.items() if it.source is None}
    if "ok" in lookups.values():
        return RequestError("The policy gives no score when a supplied feature is null.")
    causes = ", ".join(f"{view} is {lookup}" for view, lookup in lookups.items())
    is_temporary = not set(lookups.values()) <= {"not_found", "expired"}
    return RejectedError(
        f"The policy gives no score when {causes}.", provenance.views, is_temporary
    )
