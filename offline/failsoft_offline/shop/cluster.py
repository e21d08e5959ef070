"""Computes features on a Dask cluster. Lines are sent to it, so it needs no shared disk."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from failsoft.errors import SettingsError
from failsoft_offline.shop.orders import Mapper

_CONNECT_SECONDS = 10


@contextmanager
def mapper_at(scheduler: str | None) -> Iterator[Mapper]:
    """Yield a `map` that runs on that scheduler's cluster, or in this process without one."""
    if scheduler is None:
        yield map
        return
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError(
            "--scheduler needs Dask's client. "
            "Run `pip install '.[cluster]'` in your checkout of failsoft."
        ) from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as cause:
        raise SettingsError(
            f"No Dask scheduler answers at {scheduler}: {cause}. "
            "Start one, or leave out --scheduler."
        ) from cause
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            client.run(exec, "import failsoft_offline.shop.orders")
        except (TimeoutError, ImportError) as cause:
            raise SettingsError(
                f"The cluster at {scheduler} cannot do the work: {cause}. "
                "Start workers that have this version of failsoft installed."
            ) from cause
        yield partial(_map, client)


def _map(
    client: Any, work: Callable[[pa.Table], pd.DataFrame], groups: Iterable[pa.Table]
) -> Iterator[pd.DataFrame]:
    """Yield results in order. Only enough groups are sent ahead to keep every thread busy."""
    ahead = 2 * sum(client.nthreads().values())
    running: deque[Any] = deque()
    for group in groups:
        running.append(client.submit(work, client.scatter([group], hash=False)[0], pure=False))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
