"""Requests that wait together share one round trip and one model call.

There is no timer: a lone request waits for nothing, and under load whatever arrives during one
batch forms the next. A second lane takes only large batches, so that one is prepared or scored
while the store works on the other.
"""

import asyncio
import sys
from collections import deque
from collections.abc import Callable
from itertools import accumulate
from time import monotonic

import msgspec

from failsoft.errors import OverloadError
from failsoft.log import log
from failsoft.scoring.batch import Batch, Request
from failsoft.scoring.scorer import Scored, Scorer
from failsoft.vigil import Vigil

Deliver = Callable[[Scored | Exception, int], None]
"""Takes a batch's answers, and the row at which a request's own begin. It must not raise."""

_ENOUGH_ROWS = 1000
"""A larger batch is no cheaper by the row."""
_SECOND_LANE_ROWS = 256
"""With fewer, the extra round trips cost single requests more than the overlap gains."""
_ENOUGH_GATHERED = 64
_LATE_SHARE, _FEWEST_LATE = 0.4, 16
"""So many of a batch's answers go out during the next round trip, and take about as long.

The others go first, so that callers who come straight back make the next batch a larger one.
"""


class _Waiting(msgspec.Struct):
    """The requests that will make one batch."""

    scorer: Scorer
    arrived: float
    requests: list[Request] = []
    deliveries: list[Deliver] = []
    weight: int = 0


class Batcher:
    def __init__(self, max_queued_rows: int) -> None:
        self._max_queued_rows = max_queued_rows
        self._most_weight = (max_queued_rows + 1) // 2
        """One large request must not lock everyone else out."""
        self._queue: deque[_Waiting] = deque()
        self._queued_rows = 0
        self._idle: dict[int, asyncio.Future[None]] = {}
        """The lanes that wait, by the fewest rows that they take."""
        self._note_idle_lanes()

    def check_room(self) -> None:
        """Ask before parsing a request, so that turning one away costs next to nothing."""
        if self._queued_rows >= self._max_queued_rows:
            raise OverloadError(f"{self._max_queued_rows:,} rows are waiting. Retry in a second.")

    def submit(self, scorer: Scorer, request: Request, deliver: Deliver) -> None:
        """It takes a callback, because a future for each request costs a tenth of the rate."""
        weight = len(request.ids[0])
        if weight > self._most_weight:
            weight = self._most_weight
        queue = self._queue
        if not queue or (last := queue[-1]).scorer is not scorer or last.weight >= _ENOUGH_ROWS:
            queue.append(last := _Waiting(scorer, monotonic()))
        last.requests.append(request)
        last.deliveries.append(deliver)
        last.weight += weight
        self._queued_rows += weight
        if self._queued_rows >= self._wake_at:
            self._idle.pop(self._wake_at).set_result(None)
            self._note_idle_lanes()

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
        await asyncio.gather(self._run_lane(1), self._run_lane(_SECOND_LANE_ROWS))

    async def _run_lane(self, fewest_rows: int) -> None:
        vigil = Vigil()
        while True:
            if self._queued_rows < fewest_rows:
                woken = self._idle[fewest_rows] = self._loop.create_future()
                self._note_idle_lanes()
                with vigil:
                    await woken
            if self._queued_rows > 1 and all(
                each.is_open for each in self._queue[0].scorer.reader.guards
            ):
                await self._let_more_gather()
            if self._queue:
                await self._answer(self._queue.popleft())

    def _note_idle_lanes(self) -> None:
        self._wake_at = min(self._idle, default=sys.maxsize)

    async def _let_more_gather(self) -> None:
        """Requests gather during a round trip. With none to make, turns of the loop stand in."""
        gathered = 0
        while gathered < self._queued_rows < _ENOUGH_GATHERED:
            gathered = self._queued_rows
            await _let_requests_in()

    async def _answer(self, waiting: _Waiting) -> None:
        self._queued_rows -= waiting.weight
        batch = Batch(waiting.requests)
        scored: Scored | Exception
        try:
            scored = await waiting.scorer.score(batch, waiting.arrived)
        except Exception as error:  # A fault of ours fails this batch, and not every later one.
            log.exception("request_failed")
            scored = error
        starts = accumulate(batch.sizes, initial=0)
        answers = list(zip(waiting.deliveries, starts, strict=False))
        late = max(_FEWEST_LATE, int(len(answers) * _LATE_SHARE))
        if len(answers) > late:
            _deliver(scored, answers[:-late])
            await _let_requests_in()
        if self._queue:
            self._loop.call_soon(_deliver, scored, answers[-late:])
        else:
            _deliver(scored, answers[-late:])


def _deliver(scored: Scored | Exception, answers: list[tuple[Deliver, int]]) -> None:
    for deliver, start in answers:
        deliver(scored, start)


async def _let_requests_in() -> None:
    for _ in range(2):  # In each turn of the loop, callbacks run before sockets are read.
        await asyncio.sleep(0)
