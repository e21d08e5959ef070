"""The ways for a Python program to get scores, each timed as its caller sees it.

The code that scores always has the server's core. Redis and the HTTP client have the load's core.
"""

import asyncio
import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection
from itertools import batched
from time import perf_counter
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd
import uvloop

import failsoft
from failsoft.runtime.requests import MAX_IDS
from loadtest.harness import servers
from loadtest.harness.cores import Cores
from loadtest.harness.errors import LoadTestError
from loadtest.harness.peer_servers import scoring_variables
from loadtest.harness.workload import Deployment

if TYPE_CHECKING:
    from loadtest.peers.scoring import Scoring

_SDK_IDS_PER_READ = 10_000
"""Limits the memory of a read. From 1,000 to 12,000, the time per row is about the same."""


@dataclass(frozen=True)
class Call:
    seconds: float
    scores: list[float | None]
    degraded: int = 0
    """The number of rows that were flagged."""


Caller = Callable[[list[list[str]]], list[Call]]
"""Makes one call for each list of ids, one after another. A list of one id is a single call."""


@contextmanager
def sync_api(deployment: Deployment, cores: Cores) -> Iterator[Caller]:
    """Call `score` and `score_batch`."""
    id_field = deployment.workload.record.id_field

    def call(ids: list[str]) -> Call:
        start = perf_counter()
        if len(ids) == 1:
            answer = client.score({id_field: ids[0]})
            return Call(perf_counter() - start, [answer.score], answer.degraded)
        frame = client.score_batch({id_field: ids})
        return _batch_call(perf_counter() - start, frame)

    def call_all(requests: list[list[str]]) -> list[Call]:
        with cores.using_server_core():
            return list(map(call, requests))

    with ExitStack() as stack:
        with cores.using_server_core():  # The client's threads stay on the core where they start.
            client = stack.enter_context(_open_client(deployment))
        yield call_all


@contextmanager
def async_api(deployment: Deployment, cores: Cores) -> Iterator[Caller]:
    """Call `ascore` and `ascore_batch`. Each run opens a client, as it has its own event loop."""
    id_field = deployment.workload.record.id_field

    async def call(client: failsoft.Client, ids: list[str]) -> Call:
        start = perf_counter()
        if len(ids) == 1:
            answer = await client.ascore({id_field: ids[0]})
            return Call(perf_counter() - start, [answer.score], answer.degraded)
        frame = await client.ascore_batch({id_field: ids})
        return _batch_call(perf_counter() - start, frame)

    async def call_all(requests: list[list[str]]) -> list[Call]:
        with cores.using_server_core():
            async with _open_client(deployment) as client:
                return [await call(client, ids) for ids in requests]

    yield lambda requests: asyncio.run(call_all(requests))


@contextmanager
def over_http(deployment: Deployment, cores: Cores) -> Iterator[Caller]:
    """Call `failsoft serve` on one kept-alive connection. Batches over its limit are split."""
    id_field = deployment.workload.record.id_field

    def post(connection: HTTPConnection, path: str, ids: object) -> Any:
        body = msgspec.json.encode({id_field: ids})
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        content = response.read()
        if response.status != 200:
            raise LoadTestError(f"{path} answered {response.status}: {content[:200]!r}.")
        return msgspec.json.decode(content)

    def call(connection: HTTPConnection, ids: list[str]) -> Call:
        start = perf_counter()
        if len(ids) == 1:
            rows = [post(connection, "/v1/score", ids[0])]
        else:
            rows = []
            for part in batched(ids, MAX_IDS, strict=False):
                rows += post(connection, "/v1/score/batch", part)["results"]
        seconds = perf_counter() - start
        return Call(seconds, [row["score"] for row in rows], sum(row["degraded"] for row in rows))

    def call_all(requests: list[list[str]]) -> list[Call]:
        # A connection per run, because the server closes one that is idle between runs.
        with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
            calls = [call(connection, ids) for ids in requests]
        server.wait_until_idle()
        return calls

    with servers.failsoft(deployment, cores) as server:
        servers.wait_for_first_pass(server)
        yield call_all


@contextmanager
def feast_sdk(deployment: Deployment, cores: Cores) -> Iterator[Caller]:
    """Call Feast's SDK and `predict_proba`, tuned as in `peers/scoring.py`.

    It runs and is timed in a process of its own, so that its settings for scikit-learn and the
    garbage collector do not help failsoft.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with cores.using_server_core():
            process.submit(_set_environment, scoring_variables(deployment)).result()
        yield lambda requests: process.submit(_call_sdk, requests).result()


def _open_client(deployment: Deployment) -> failsoft.Client:
    workspace = deployment.workspace
    return failsoft.open(workspace.root, as_of=workspace.facts().as_of)


def _batch_call(seconds: float, frame: pd.DataFrame) -> Call:
    return Call(seconds, frame["score"].tolist(), int(frame["degraded"].sum()))


def _set_environment(variables: dict[str, str]) -> None:
    os.environ.update(servers.environment(**variables))


@cache
def _tuned_sdk() -> tuple[asyncio.Runner, Scoring]:
    from loadtest.peers.scoring import Scoring  # It reads the environment on import.

    runner, scoring = asyncio.Runner(loop_factory=uvloop.new_event_loop), Scoring()
    runner.run(scoring.tune())
    return runner, scoring


def _call_sdk(requests: list[list[str]]) -> list[Call]:
    runner, scoring = _tuned_sdk()

    async def call(ids: list[str]) -> Call:
        start = perf_counter()
        scores: list[float | None] = []
        for part in batched(ids, _SDK_IDS_PER_READ, strict=False):
            scores += await scoring.scores(list(part))
        return Call(perf_counter() - start, scores)

    async def call_all() -> list[Call]:
        return [await call(ids) for ids in requests]

    return runner.run(call_all())
