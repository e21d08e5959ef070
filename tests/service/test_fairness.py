"""No request waits long for another: not in the store, and not for the batcher."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from failsoft.features.batch import Request
from failsoft.model.runner import Runner
from failsoft.runtime.service import Service
from failsoft.runtime.state import claim_state
from failsoft.store.breaker import CircuitBreaker
from tests.service.site import NOW, ROWS, SQLITE, Site, expected_scores, redis_store

SLOW_ID = "0"


@asynccontextmanager
async def scoring(site):
    """A function that submits so many copies of an id. Without HTTP, their order is known."""
    flags = {"refresh_seconds": 0, "as_of": NOW, "deadline_ms": 20_000}
    with claim_state(site.workspace.state_dir) as state:
        service = Service.load(site.workspace, flags, state)

        async def score(user_id, count):
            request = Request([[user_id] * count], service.scorer.policies.default)
            scored, start = await service.batcher.score(service.scorer, request)
            expected = expected_scores(ROWS.loc[[user_id]]).item()
            assert scored.scores[start : start + count] == pytest.approx([expected] * count)

        async with service.running(), asyncio.timeout(30):
            yield lambda *request: asyncio.Task(score(*request), eager_start=True)


@pytest.mark.parametrize("store", ["redis", "sqlite"])
@pytest.mark.parametrize("sizes", [[10_000], [5000] * 4, [700] * 12], ids=len)
def test_a_single_request_waits_for_two_round_trips_at_most(
    tmp_path, redis_server, monkeypatch, store, sizes
):
    site = Site.make(tmp_path, SQLITE if store == "sqlite" else redis_store(redis_server))
    attempt, is_single = CircuitBreaker._attempt, []

    async def recorded(breaker, round_trip):
        await asyncio.sleep(0.002)  # Long enough for all callers to queue up.
        result = await attempt(breaker, round_trip)
        is_single.append(len(round_trip.args[0] if store == "redis" else result.times[0]) == 1)
        return result

    async def round_trips_waited():
        async with scoring(site) as submit:
            monkeypatch.setattr(CircuitBreaker, "_attempt", recorded)
            batches, waited = [submit("1", size) for size in sizes], []
            while not all(each.done() for each in batches):
                before = len(is_single)
                await submit("2", 1)
                waited.append([*is_single[before:], True].index(True))
            await asyncio.gather(*batches)
            return waited

    assert 0 < max(asyncio.run(round_trips_waited())) <= 2


@pytest.mark.parametrize("slow_sizes", [[1], [1] * 5, [2000] * 2, [1, 300, 2000, 2000]], ids=str)
def test_batches_that_are_slow_in_the_model_hold_up_no_other(site, monkeypatch, slow_sizes):
    predict = Runner.predict

    async def others_are_answered_first():
        entered, release = asyncio.Semaphore(0), asyncio.Event()

        async def slow_for_one_id(runner, values, *rest):
            if (values.numbers == ROWS.loc[SLOW_ID, "spend"]).any():
                entered.release()
                await release.wait()
            return await predict(runner, values, *rest)

        async with scoring(site) as submit:
            monkeypatch.setattr(Runner, "predict", slow_for_one_id)
            slow = []
            for size in slow_sizes:
                slow.append(submit(SLOW_ID, size))
                await entered.acquire()
            for size in (1, 100, 2000):
                await submit("1", size)
            assert not any(each.done() for each in slow)
            release.set()
            await asyncio.gather(*slow, submit("1", 1), submit("1", 2000))

    asyncio.run(others_are_answered_first())
