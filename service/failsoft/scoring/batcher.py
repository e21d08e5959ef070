"""Requests that wait together share one round trip and one model call.

There is no timer: a lone request waits for nothing, and under load whatever arrives during one
batch forms the next. A second lane takes only full batches, so that one is prepared or scored
while the store works on the other.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic

import msgspec

from failsoft.errors import OverloadError
from failsoft.scoring.batch import Batch, Request
from failsoft.scoring.scorer import Scored, Scorer
from failsoft.vigil import Vigil

Deliver = Callable[[Scored | Exception, int], None]
"""Takes a batch's answers, and the row at which a request's own begin. It must not raise."""

_ENOUGH_ROWS = 1000
"""A larger batch is no cheaper by the row."""
_ENOUGH_GATHERED = 64


class _Waiting(msgspec.Struct):
    scorer: Scorer
    request: Request
    deliver: Deliver
    arrived: float
    weight: int


class Batcher:
    def __init__(self, max_queued_rows: int) -> None:
        self._max_queued_rows = max_queued_rows
        self._most_weight = (max_queued_rows + 1) // 2
        """One large request must not lock everyone else out."""
        self._queue: deque[_Waiting] = deque()
        self._queued_rows = 0
        self._idle: dict[int, asyncio.Future[None]] = {}
        """The lanes that wait, by the fewest rows that they take."""

    def check_room(self) -> None:
        """Ask before parsing a request, so that turning one away costs next to nothing."""
        if self._queued_rows >= self._max_queued_rows:
            raise OverloadError(f"{self._max_queued_rows:,} rows are waiting. Retry in a second.")

    def submit(self, scorer: Scorer, request: Request, deliver: Deliver) -> None:
        """It takes a callback, because a future for each request costs a tenth of the rate."""
        weight = len(request.ids[0])
        if weight > self._most_weight:
            weight = self._most_weight
        self._queue.append(_Waiting(scorer, request, deliver, monotonic(), weight))
        self._queued_rows += weight
        if self._idle and (fewest := min(self._idle)) <= self._queued_rows:
            self._idle.pop(fewest).set_result(None)

    async def score(self, scorer: Scorer, request: Request) -> tuple[Scored, int]:
        """`submit`, for a caller that can wait."""
        delivered: asyncio.Queue[tuple[Scored | Exception, int]] = asyncio.Queue()
        self.submit(scorer, request, lambda scored, start: delivered.put_nowait((scored, start)))
        scored, start = await delivered.get()
        if isinstance(scored, Exception):
            raise scored
        return scored, start

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        await asyncio.gather(self._run_lane(1), self._run_lane(_ENOUGH_ROWS))

    async def _run_lane(self, fewest_rows: int) -> None:
        vigil = Vigil()
        while True:
            if self._queued_rows < fewest_rows:
                woken = self._idle[fewest_rows] = self._loop.create_future()
                with vigil:
                    await woken
            if len(self._queue) > 1 and all(
                each.is_open for each in self._queue[0].scorer.reader.guards
            ):
                await self._let_more_gather()
            if self._queue:
                await self._answer(self._take())

    async def _let_more_gather(self) -> None:
        """Requests gather during a round trip. With none to make, turns of the loop stand in."""
        gathered = 0
        while gathered < self._queued_rows < _ENOUGH_GATHERED:
            gathered = self._queued_rows
            for _ in range(2):  # Callbacks run before the sockets are read.
                await asyncio.sleep(0)

    def _take(self) -> list[_Waiting]:
        """The oldest requests, up to a batch's worth or the first that a newer scorer parsed."""
        queue, scorer = self._queue, self._queue[0].scorer
        taken, rows = [], 0
        while queue and rows < _ENOUGH_ROWS and queue[0].scorer is scorer:
            taken.append(waiting := queue.popleft())
            rows += waiting.weight
        self._queued_rows -= rows
        return taken

    async def _answer(self, taken: list[_Waiting]) -> None:
        batch = Batch([each.request for each in taken])
        scored: Scored | Exception
        try:
            scored = await taken[0].scorer.score(batch, taken[0].arrived)
        except Exception as error:  # A fault of ours fails this batch, and not every later one.
            scored = error
        if self._queue:  # The store can work on the next batch while this one's answers go out.
            self._loop.call_soon(_deliver, taken, batch, scored)
        else:
            _deliver(taken, batch, scored)


def _deliver(taken: list[_Waiting], batch: Batch, scored: Scored | Exception) -> None:
    start = 0
    for each, size in zip(taken, batch.sizes, strict=True):
        each.deliver(scored, start)
        start += size
