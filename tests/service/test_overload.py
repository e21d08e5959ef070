import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from failsoft.store.deadline import Deadline
from tests.service.site import lookups


def test_a_busy_loop_is_not_mistaken_for_a_slow_store():
    async def wait_beside_a_busy_loop():
        loop = asyncio.get_running_loop()
        with Deadline(0.05):
            for _ in range(3):
                loop.call_soon(time.sleep, 0.06)
                await asyncio.sleep(0.001)
        return "answered"

    assert asyncio.run(wait_beside_a_busy_loop()) == "answered"


def test_a_deadline_ends_each_wait_that_is_too_long_and_no_other():
    async def waits():
        deadline = Deadline(0.03)
        for _ in range(2):
            with pytest.raises(TimeoutError), deadline:
                await asyncio.sleep(60)
            with deadline:
                await asyncio.sleep(0)
            await asyncio.sleep(0.06)
        return asyncio.current_task().cancelling()

    assert asyncio.run(waits()) == 0


def test_too_many_waiting_rows_are_shed_and_service_resumes(site):
    def ask(_):
        return client.post("/v1/score/batch", json={"user_id": list(range(40))})

    with site.serving_chaos(max_queued_rows=100) as client, ThreadPoolExecutor(12) as threads:
        client.fault(kind="latency", delay_ms=600)
        responses = list(threads.map(ask, range(12)))
        client.delete("/v1/chaos")
        shed = [response for response in responses if response.status_code == 503]
        assert {response.status_code for response in responses} == {200, 503}
        assert {response.headers["Retry-After"] for response in shed} == {"1"}
        assert f"failsoft_shed_requests_total {len(shed)}.0" in client.get("/metrics").text
        assert lookups(client.score(1)) == {"ok"}
        assert client.empties()["empties"] == {}


def test_requests_queued_during_a_timeout_fall_back_at_once(site):
    with (
        site.serving_chaos(deadline_ms=700, breaker_failures=2) as client,
        ThreadPoolExecutor(6) as threads,
    ):
        client.fault(kind="hang")
        results = list(threads.map(client.score, range(6)))
        (store,) = client.get("/readyz").json()["stores"].values()
    assert [lookups(result) for result in results] == [{"timeout"}] * 6
    assert store["breaker"] == "closed"  # A second round trip would have opened it.
