"""The Python API: the service's own handler, on an event loop in a background thread."""

import asyncio
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec
import pandas as pd
import uvloop

from failsoft.errors import ClosedError
from failsoft.features.provenance import ViewReport
from failsoft.runtime.batch_parts import Table, join_parts, score_parts
from failsoft.runtime.feature_requests import Body
from failsoft.runtime.handler import FeatureHandler, ScoringHandler
from failsoft.runtime.online_response import (
    EntityRows,
    Features,
    OnlineFeatures,
    body_for,
    online_features,
)
from failsoft.runtime.python_values import split_batch, to_json
from failsoft.runtime.requests import MAX_IDS
from failsoft.runtime.results import ResultBuilder
from failsoft.runtime.service import Service
from failsoft.scoring.counters import BATCH, SINGLE
from failsoft.workspace.paths import Workspace

_COMPILED_PART_ROWS = 1000
"""A compiled model runs on the event loop, and the store would be idle during a larger part."""


class Answer(msgspec.Struct, frozen=True):
    """The answer of `POST /v1/score`, without the id."""

    score: float
    """The positive class's probability, or a regressor's prediction."""
    degraded: bool
    """Whether a fallback stood in for any feature view."""
    model: str
    views: dict[str, ViewReport]
    """For each feature view: `lookup`, `source` and `age_seconds`."""
    features: dict[str, Any] | None = None
    """The values that the model saw, if the request had `explain`."""
    supplied: list[str] = []
    """The stored features that the request replaced."""
    scores: dict[str, float] | None = None
    """Each class's probability, if there are more than two."""
    decision: bool | None = None
    """Whether the score reaches the model's threshold. None without one, or for a guess."""


_decode_answer = msgspec.json.Decoder(Answer).decode


def open(directory: str | os.PathLike[str] = "failsoft-workspace", **settings: Any) -> Client:
    """Load a workspace for scoring in this process. It writes nothing, and starts no server.

    It blocks until the model is loaded and the store has been tried once, so call it at start-up.

    Args:
        directory: The workspace.
        **settings: Any setting, such as `as_of` or `deadline_ms`. These win over `FAILSOFT_*`
            variables and `failsoft.toml`.

    Returns:
        A client. Use it in `with` or `async with`, or call its `close`.

    Raises:
        FailsoftError: The workspace, its model or a setting is wrong. A store that is down is not
            an error.
    """
    return Client(Service.load(Workspace(Path(directory)), settings, state=None))


class Client:
    """Scores as the HTTP service does. Threads and event loops may share one client.

    Calls that overlap share a round trip and a model call. A new model, snapshot or policy in the
    workspace is picked up within seconds.
    """

    def __init__(self, service: Service) -> None:
        """Use `failsoft.open` to get one."""
        self._service = service
        self._single = ScoringHandler(service, SINGLE, ResultBuilder.single_json)
        self._batch = ScoringHandler(service, BATCH, ResultBuilder.table)
        self._features = FeatureHandler(service, online_features)
        self._lock = threading.Lock()
        self._pending: set[Future[Any]] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_closed = False
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
        run = partial(uvloop.run, _run(service, started))
        self._thread = threading.Thread(target=run, name="failsoft", daemon=True)
        self._thread.start()
        self._loop, self._stop = started.result()

    def score(self, request: Mapping[str, Any]) -> Answer:
        """Score one id.

        Args:
            request: The body of `POST /v1/score`, such as `{"customer_id": 12349}`.

        Raises:
            RequestError: The request is malformed, or the pipeline fails on its row.
            RejectedError: A lookup was empty, and the policy rejects the row.
            ModelHungError: The model does not answer for any row.
            ClosedError: The client is closed, or belongs to the process that forked this one.
        """
        return _decode_answer(self._submit_one(request).result())

    async def ascore(self, request: Mapping[str, Any]) -> Answer:
        """`score`, without blocking the caller's event loop."""
        return _decode_answer(await asyncio.wrap_future(self._submit_one(request)))

    def score_batch(self, request: Mapping[str, Any]) -> pd.DataFrame:
        """Score any number of ids.

        Args:
            request: The body of `POST /v1/score/batch`. A list may also be an array or a Series,
                and `features` a DataFrame.

        Returns:
            A row for each id, in order, with the id fields, `score`, `degraded` and `error`. The
            score is NaN where the policy rejects the row, or where `error` says why the pipeline
            failed. With more than two classes, each has a column `score:LABEL`. With `explain`,
            each feature has one. A model with a threshold adds `decision`.

        Raises:
            RequestError: The request is malformed.
            ClosedError: As for `score`.
        """
        return join_parts(self._submit_batch(request).result())

    async def ascore_batch(self, request: Mapping[str, Any]) -> pd.DataFrame:
        """`score_batch`, without blocking the caller's event loop."""
        return join_parts(await asyncio.wrap_future(self._submit_batch(request)))

    def get_online_features(
        self,
        features: Features,
        entity_rows: EntityRows,
        full_feature_names: bool = False,
        include_feature_view_version_metadata: bool = False,
        *,
        policy: Any = None,
    ) -> OnlineFeatures:
        """Read features, with the arguments and the result of Feast's method of this name.

        Args:
            features: References such as `view:feature`, or a feature service or its name.
            entity_rows: A dict for each row, or a dict of columns.
            policy: As in the HTTP body.

        Raises:
            RequestError: The request is malformed, or an on-demand view fails on its rows.
            RejectedError: The store failed, and no copy can stand in for some row.
            ClosedError: As for `score`.
        """
        metadata = include_feature_view_version_metadata
        body = body_for(features, entity_rows, full_feature_names, metadata, policy)
        return self._submit_features(body).result()

    async def get_online_features_async(
        self,
        features: Features,
        entity_rows: EntityRows,
        full_feature_names: bool = False,
        include_feature_view_version_metadata: bool = False,
        *,
        policy: Any = None,
    ) -> OnlineFeatures:
        """`get_online_features`, without blocking the caller's event loop."""
        metadata = include_feature_view_version_metadata
        body = body_for(features, entity_rows, full_feature_names, metadata, policy)
        return await asyncio.wrap_future(self._submit_features(body))

    def close(self) -> None:
        """Wait for the calls in progress, and close the store's connections."""
        if self._thread.is_alive():
            with self._lock:
                was_closed, self._is_closed = self._is_closed, True
            if not was_closed:
                wait(self._pending.copy())
                self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    async def aclose(self) -> None:
        """`close`, without blocking the caller's event loop."""
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _submit_one(self, request: Mapping[str, Any]) -> Future[bytes]:
        return self._submit(partial(self._single.handle, {}, to_json(request), may_shed=False))

    def _submit_features(self, body: Body) -> Future[OnlineFeatures]:
        return self._submit(partial(self._features.handle, {}, body, may_shed=False))

    def _submit_batch(self, request: Mapping[str, Any]) -> Future[list[Table]]:
        scorer = self._service.model_scorer()
        size = _COMPILED_PART_ROWS if scorer.runner.is_compiled else MAX_IDS
        parts = list(split_batch(request, size))

        def start(respond: Callable[[Any], None]) -> None:
            task = asyncio.create_task(score_parts(self._batch, scorer, parts))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: respond(task.exception() or task.result()))

        return self._submit(start)

    def _submit(self, start: Callable[[Callable[[Any], None]], None]) -> Future[Any]:
        """Call `start` on the event loop, with the function that takes its answer or error."""
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # A caller that gives up must not break its batch.

        def respond(answer: Any) -> None:
            self._pending.discard(future)
            (future.set_exception if isinstance(answer, Exception) else future.set_result)(answer)

        if self._thread.is_alive():  # After a fork it is not, and the lock may be held for ever.
            with self._lock:
                if not self._is_closed:
                    self._pending.add(future)
                    self._loop.call_soon_threadsafe(start, respond)
                    return future
        raise ClosedError("The client is closed, or was opened before a fork. Open a new one.")


async def _run(service: Service, started: Future[Any]) -> None:
    stop = asyncio.Event()
    try:
        async with service.running():
            started.set_result((asyncio.get_running_loop(), stop))
            await stop.wait()
    except Exception as error:
        if started.done():
            raise
        started.set_exception(error)
