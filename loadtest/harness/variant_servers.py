"""The variants of failsoft that `loadtest.variants` compares with the default setup."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import get_args

from failsoft.chaos.faults import Fault, RowKind
from failsoft.model.manifest import Model
from failsoft.model.repository import load_model, rollback
from loadtest.harness import shop, topologies
from loadtest.harness.cores import Cores
from loadtest.harness.server_apis import ServerApi
from loadtest.harness.servers import HTTP, Server, ServerFactory, failsoft, inject, with_chaos
from loadtest.harness.variant_apis import (
    BreakerOpen,
    Explained,
    Faulted,
    Healthy,
    Keyed,
    Supplied,
    Traced,
)
from loadtest.harness.waiting import wait_until
from loadtest.harness.workload import Deployment, Workload

_HOUR = 3600
_FAULTY_SHARE = 0.5
"""Costs more than 0 or 1: each id is hashed, and each batch has healthy and faulty rows."""


def _server_with(expected: Callable[[Workload, Model], ServerApi]) -> ServerFactory:
    """Return a factory for a default server, whose requests and checks come from `expected`."""

    @contextmanager
    def start(deployment: Deployment, cores: Cores) -> Iterator[Server]:
        with failsoft(deployment, cores) as server:
            yield replace(server, api=expected(deployment.workload, _model_of(deployment)))

    return start


plain = _server_with(Healthy)


@contextmanager
def api_key(deployment: Deployment, cores: Cores) -> Iterator[Server]:
    key = secrets.token_urlsafe()
    with failsoft(deployment, cores, FAILSOFT_API_KEY=key) as server:
        yield replace(server, api=Keyed(deployment.workload, _model_of(deployment), key))


def _under_row_fault(kind: RowKind) -> ServerFactory:
    fault = Fault(kind=kind, rate=_FAULTY_SHARE, duration_seconds=_HOUR)

    @contextmanager
    def start(deployment: Deployment, cores: Cores) -> Iterator[Server]:
        with with_chaos(deployment, cores) as server:
            inject(server, fault)
            expected = Faulted(deployment.workload, _model_of(deployment), fault)
            yield replace(server, api=expected)

    return start


@contextmanager
def open_breaker(deployment: Deployment, cores: Cores) -> Iterator[Server]:
    workload = deployment.workload
    body = {workload.record.id_field: workload.record.ids[0]}
    with with_chaos(deployment, cores) as server:
        inject(server, Fault(kind="outage", duration_seconds=_HOUR))
        wait_until(
            lambda: "circuit_open" in HTTP.post(f"{server.url}/v1/score", json=body).text,
            "the breaker to open",
        )
        yield replace(server, api=BreakerOpen(workload, _model_of(deployment)))


@contextmanager
def cluster(deployment: Deployment, cores: Cores) -> Iterator[Server]:
    with (
        topologies.cluster() as store,
        deployment.workload.loaded_into(store) as own,
        plain(own, cores) as server,
    ):
        yield server


@contextmanager
def sqlite(deployment: Deployment, cores: Cores) -> Iterator[Server]:
    with shop.on_sqlite(deployment.workload).deployed() as own, plain(own, cores) as server:
        yield server


@contextmanager
def logistic(deployment: Deployment, cores: Cores) -> Iterator[Server]:
    """Serve the shop's previous model, which is a logistic regression."""
    with deployment.workload.on_own_redis() as (own, _):
        rollback(own.workspace.model_dir)
        with plain(own, cores) as server:
            yield server


def _model_of(deployment: Deployment) -> Model:
    return load_model(deployment.workspace.model_dir)


VARIANTS: dict[str, ServerFactory] = {
    "explain": _server_with(Explained),
    "supplied": _server_with(Supplied),
    "api-key": api_key,
    "traced": _server_with(Traced),
    **{kind: _under_row_fault(kind) for kind in get_args(RowKind)},
    "circuit_open": open_breaker,
    "cluster": cluster,
    "sqlite": sqlite,
    "logistic": logistic,
}
