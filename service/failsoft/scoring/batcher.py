"""Requests that wait together share one round trip and one model call.

A lone request waits for nothing, and under load whatever arrives during one batch forms the next.
A second consumer opens only when many rows are waiting, so that one batch is prepared or scored
while the store works on the other.

Small and large requests have a queue each, so that a small one never waits for a large one's
batch. A consumer whose batch is unusually slow is replaced, so that its queue moves on.
"""

import asyncio
import math
import sys
from collections import deque
from collections.abc import Callable
from itertools import accumulate
from time import monotonic
from typing import Any, Protocol

import msgspec

from failsoft.concurrency.busy_poll import BusyPoll
from failsoft.errors import FailsoftError, InternalError, OverloadError
from failsoft.features.batch import Batch, Request
from failsoft.features.resolver import FeatureResolver
from failsoft.log import log
from failsoft.scoring.scorer import Scored, Scorer, SplitBatchError

type Deliver[T] = Callable[[T | FailsoftError, int], None]
"""Takes a batch's answers, and the row at which a request's own begin. It must not raise."""

_SMALL_REQUEST_ROWS = 32
_ENOUGH_ROWS = 1000
"""A larger batch is no cheaper by the row."""
_SECOND_CONSUMER_ROWS = 256
"""With fewer, the extra round trips cost single requests more than the overlap gains."""
_SLOW_SECONDS = 0.1
"""A batch is slow after this long, or after twice the quickest recent batch if that is longer.

With a model that is always slow, more consumers would only make smaller batches and longer waits.
"""
_RECENT_BATCHES = 8
_ENOUGH_WAITING = 64
_LATE_SHARE, _FEWEST_LATE = 0.4, 16
"""So many of a batch's answers go out during the next round trip, and take about as long.

The others go first, so that callers who come straight back make the next batch a larger one.
"""


class BatchScorer[T](Protocol):
    """A `Scorer`, or a `Query` for features alone. Requests for the same one share batches."""

    @property
    def resolver(self) -> FeatureResolver: ...

    async def score(self, batch: Batch, arrived: float) -> T: ...


class _PendingBatch(msgspec.Struct):
    """The requests that will make one batch."""

    scorer: BatchScorer[Any]
    arrived: float
    requests: list[Request] = []
    deliveries: list[Deliver[Any]] = []
    weight: int = 0

    def split(self, parts: int) -> list[_PendingBatch]:
        """The same requests, in up to that many batches. They no longer count as waiting."""
        size = math.ceil(len(self.requests) / parts)
        slices = [slice(start, start + size) for start in range(0, len(self.requests), size)]
        now = monotonic()
        return [
            _PendingBatch(self.scorer, now, self.requests[it], self.deliveries[it]) for it in slices
        ]


class Batcher:
    def __init__(self, max_queued_rows: int) -> None:
        self._max_queued_rows = max_queued_rows
        self._most_weight = (max_queued_rows + 1) // 2
        """One large request must not lock everyone else out."""
        self._small = _Queue(most_slow_batches=32)
        self._large = _Queue(most_slow_batches=6)

    def check_room(self) -> None:
        """Ask before parsing a request, so that turning one away costs next to nothing."""
        if self._small.rows + self._large.rows >= self._max_queued_rows:
            raise OverloadError(f"{self._max_queued_rows:,} rows are waiting. Retry in a second.")

    def submit[T](self, scorer: BatchScorer[T], request: Request, deliver: Deliver[T]) -> None:
        """It takes a callback, because a future for each request costs a tenth of the rate."""
        weight = len(request.ids[0])
        queue = self._small if weight <= _SMALL_REQUEST_ROWS else self._large
        if weight > self._most_weight:
            weight = self._most_weight
        last = queue.last_batches.get(scorer)
        if last is None or last.weight + weight > _ENOUGH_ROWS:
            last = queue.last_batches[scorer] = _PendingBatch(scorer, monotonic())
            queue.batches.append(last)
        last.requests.append(request)
        last.deliveries.append(deliver)
        last.weight += weight
        queue.rows += weight
        if queue.rows >= queue.wake_at:
            queue.wake_consumer()

    async def score(self, scorer: Scorer, request: Request) -> tuple[Scored, int]:
        """`submit`, for a caller that can wait."""
        delivered: asyncio.Queue[tuple[Scored | FailsoftError, int]] = asyncio.Queue()
        self.submit(scorer, request, lambda scored, start: delivered.put_nowait((scored, start)))
        scored, start = await delivered.get()
        if isinstance(scored, FailsoftError):
            raise scored
        return scored, start

    async def run(self) -> None:
        await asyncio.gather(self._small.run(), self._large.run())


class _Queue:
    """Waiting batches, and their consumers. Each consumer starts at another number of rows."""

    def __init__(self, most_slow_batches: int) -> None:
        """`most_slow_batches` bounds the memory that replaced consumers hold."""
        self.batches: deque[_PendingBatch] = deque()
        self.last_batches: dict[BatchScorer[Any], _PendingBatch] = {}
        """Each scorer's waiting batch that requests may still join."""
        self.rows = 0
        self._idle: dict[int, asyncio.Future[None]] = {}
        self._busy: dict[int, float] = {}
        """When each working consumer took its batch."""
        self._spare_consumers = most_slow_batches
        self._recent_seconds: deque[float] = deque(maxlen=_RECENT_BATCHES)
        self._note_idle_consumers()

    def wake_consumer(self) -> None:
        self._idle.pop(self.wake_at).set_result(None)
        self._note_idle_consumers()

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        async with asyncio.TaskGroup() as consumers:
            for fewest_rows in (1, _SECOND_CONSUMER_ROWS):
                consumers.create_task(self._run_consumer(fewest_rows))
            while True:  # One timer for all batches costs less than a timer for each.
                await asyncio.sleep(_SLOW_SECONDS / 2)
                slow = max(_SLOW_SECONDS, 2 * min(self._recent_seconds, default=0))
                for fewest_rows, began in list(self._busy.items()):
                    if self._spare_consumers and monotonic() - began > slow:
                        self._spare_consumers -= 1
                        del self._busy[fewest_rows]
                        consumers.create_task(self._run_consumer(fewest_rows))

    async def _run_consumer(self, fewest_rows: int) -> None:
        """Score batches until another consumer has replaced this one."""
        busy_poll = BusyPoll()
        while True:
            if self.rows < fewest_rows:
                woken = self._idle[fewest_rows] = self._loop.create_future()
                self._note_idle_consumers()
                with busy_poll:
                    await woken
            if self.rows > 1 and all(
                each.is_open for each in self.batches[0].scorer.resolver.reader.breakers
            ):
                await self._wait_for_more()
            if self.batches:
                began = self._busy[fewest_rows] = monotonic()
                await self._answer(self._take_batch())
                self._recent_seconds.append(monotonic() - began)
                if self._busy.get(fewest_rows) != began:
                    self._spare_consumers += 1
                    return
                del self._busy[fewest_rows]

    def _take_batch(self) -> _PendingBatch:
        batch = self.batches.popleft()
        if self.last_batches[batch.scorer] is batch:
            del self.last_batches[batch.scorer]
        return batch

    def _note_idle_consumers(self) -> None:
        self.wake_at = min(self._idle, default=sys.maxsize)

    async def _wait_for_more(self) -> None:
        """Requests gather during a round trip. With none to make, turns of the loop stand in."""
        gathered = 0
        while gathered < self.rows < _ENOUGH_WAITING:
            gathered = self.rows
            await _read_sockets()

    async def _answer(self, waiting: _PendingBatch) -> None:
        self.rows -= waiting.weight
        batch = Batch(waiting.requests)
        try:
            scored = await waiting.scorer.score(batch, waiting.arrived)
        except SplitBatchError as split:
            await asyncio.gather(*map(self._answer, waiting.split(split.parts)))
            return
        except Exception:  # A bug fails this batch, and not every later one.
            log.exception("request_failed")
            scored = InternalError()
        starts = accumulate(batch.sizes, initial=0)
        answers = list(zip(waiting.deliveries, starts, strict=False))
        late = max(_FEWEST_LATE, int(len(answers) * _LATE_SHARE))
        if len(answers) > late:
            _deliver(scored, answers[:-late])
            await _read_sockets()
        if self.batches:
            self._loop.call_soon(_deliver, scored, answers[-late:])
        else:
            _deliver(scored, answers[-late:])


def _deliver(scored: object, answers: list[tuple[Deliver[Any], int]]) -> None:
    for deliver, start in answers:
        deliver(scored, start)


async def _read_sockets() -> None:
    for _ in range(2):  # In each turn of the loop, callbacks run before sockets are read.
        await asyncio.sleep(0)
