"""The faults that drills cause in a real Postgres, under load."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from loadtest.drills.proxy import Proxy
from loadtest.harness.databases import PrivatePostgres, postgres_store_at
from loadtest.harness.postgres_shop import loaded
from loadtest.harness.workload import Deployment, Workload

_FAULT_SECONDS = 1.5


@dataclass(frozen=True)
class PostgresSetup:
    server: PrivatePostgres
    proxy: Proxy
    deployment: Deployment


@dataclass(frozen=True)
class PostgresFault:
    cause: Callable[[PostgresSetup], None]
    """It returns as soon as the server answers again."""
    through_proxy: bool = False
    causes_empties: ClassVar[bool] = True
    swaps_model: ClassVar[bool] = False

    @contextmanager
    def set_up(self, workload: Workload) -> Iterator[PostgresSetup]:
        with loaded(workload) as server, Proxy(server.port) as proxy:
            port = proxy.port if self.through_proxy else server.port
            with workload.deployed(postgres_store_at(port)) as deployment:
                yield PostgresSetup(server, proxy, deployment)


def kill(setup: PostgresSetup) -> None:
    setup.server.kill()
    time.sleep(_FAULT_SECONDS)
    setup.server.start()


def pause(setup: PostgresSetup) -> None:
    setup.server.pause()
    time.sleep(_FAULT_SECONDS)
    setup.server.resume()


def slow_link(setup: PostgresSetup) -> None:
    setup.proxy.delay = 0.2
    time.sleep(_FAULT_SECONDS)
    setup.proxy.delay = 0


def cut_replies(setup: PostgresSetup) -> None:
    setup.proxy.cut = True
    time.sleep(_FAULT_SECONDS)
    setup.proxy.cut = False


POSTGRES_FAULTS = {
    "killed": PostgresFault(kill),
    "paused": PostgresFault(pause),
    "slow-link": PostgresFault(slow_link, through_proxy=True),
    "cut-replies": PostgresFault(cut_replies, through_proxy=True),
}
