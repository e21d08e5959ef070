"""Requests that wait together share one round trip and one model call.

There is no timer: a lone request waits for nothing, and under load whatever arrives during one
batch forms the next.
"""

import asyncio
from time import monotonic
from typing import NamedTuple

from failsoft.errors import OverloadError
from failsoft.scoring.batch import Batch, Request
from failsoft.scoring.scorer import Scored, Scorer

Answer = tuple[Scored, int]
"""A batch's answers, and the row at which a request's own begin."""


class _Waiting(NamedTuple):
    scorer: Scorer
    request: Request
    answer: asyncio.Future[Answer]
    arrived: float
    weight: int


class Batcher:
    def __init__(self, max_queued_rows: int) -> None:
        self._max_queued_rows = max_queued_rows
        self._queue: list[_Waiting] = []
        self._queued_rows = 0
        self._idle: asyncio.Future[None] | None = None

    def check_room(self) -> None:
        """Ask before parsing a request, so that turning one away costs next to nothing."""
        if self._queued_rows >= self._max_queued_rows:
            raise OverloadError(f"{self._max_queued_rows:,} rows are waiting. Retry in a second.")

    def submit(self, scorer: Scorer, request: Request) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = self._loop.create_future()
        # One large request must not lock everyone else out.
        weight = min(len(request.ids[0]), (self._max_queued_rows + 1) // 2)
        self._queue.append(_Waiting(scorer, request, answer, monotonic(), weight))
        self._queued_rows += weight
        if self._idle:
            self._idle.set_result(None)
            self._idle = None
        return answer

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        while True:
            if not self._queue:
                self._idle = self._loop.create_future()
                await self._idle
            await self._answer(self._take())

    def _take(self) -> list[_Waiting]:
        """All that is waiting, up to the first request that a newer scorer has parsed."""
        taken, self._queue, self._queued_rows = self._queue, [], 0
        scorer = taken[0].scorer
        if taken[-1].scorer is not scorer:
            self._queue = [each for each in taken if each.scorer is not scorer]
            self._queued_rows = sum(each.weight for each in self._queue)
            return [each for each in taken if each.scorer is scorer]
        return taken

    async def _answer(self, taken: list[_Waiting]) -> None:
        try:
            batch = Batch([each.request for each in taken])
            scored = await taken[0].scorer.score(batch, taken[0].arrived)
        except Exception as error:  # A fault of ours fails this batch, and not every later one.
            for each in taken:
                if not each.answer.done():
                    each.answer.set_exception(error)
            return
        start = 0
        for each, size in zip(taken, batch.sizes, strict=True):
            if not each.answer.done():
                each.answer.set_result((scored, start))
            start += size
