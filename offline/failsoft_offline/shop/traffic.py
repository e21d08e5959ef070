"""Sends light traffic to the demo, so that the status page has data and shows faults at once."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from failsoft_offline.shop.features import KEY
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.offline_store import read_features

REQUESTS_PER_SECOND = 20


@contextmanager
def demo_traffic(url: str, shop: Shop) -> Iterator[None]:
    """Score random customers, one at a time, until the block ends."""
    customers, key = read_features(shop)[KEY].tolist(), shop.settings.api_key
    headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
    stopped = threading.Event()

    def send_requests() -> None:
        rng = random.Random(0)
        with httpx.Client(base_url=url, headers=headers, trust_env=False) as client:
            while not stopped.wait(rng.expovariate(REQUESTS_PER_SECOND)):
                with suppress(httpx.TransportError):  # The service is starting or stopping.
                    client.post("/v1/score", json={KEY: rng.choice(customers)})

    threading.Thread(target=send_requests, name="traffic", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
