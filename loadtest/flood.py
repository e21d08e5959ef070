"""`python -m loadtest.flood`: memory and answers under three floods of ill-behaved clients."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import httpx
import msgspec
from typer import Argument

from failsoft.http.bodies import MAX_BODY_BYTES
from failsoft.runtime.requests import MAX_IDS
from loadtest.harness import shop
from loadtest.harness.command_line import (
    Cache,
    Customers,
    Seconds,
    cache_folder,
    fail_if_missed,
    run,
    select_by_name,
)
from loadtest.harness.cores import pick_cores
from loadtest.harness.report import Check, at_most, must_be_zero, print_checks
from loadtest.harness.servers import Server, failsoft

_PIPELINED, _PIPELINING_CLIENTS = 300_000, 4
_LARGE_BODIES = 130
_CLIENTS_THAT_NEVER_READ = 100
_PIECE_BYTES = 2**16


def _message(path: str, body: dict[str, object], padded_to: int = 0) -> bytes:
    content = msgspec.json.encode(body).ljust(padded_to)
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(content)}\r\n\r\n"
    return head.encode() + content


def _largest_batch(server: Server) -> dict[str, object]:
    ids = server.api.workload.record.ids
    batch = [ids[row % len(ids)] for row in range(MAX_IDS)]
    return {server.api.id_field: batch, "explain": True}


async def _send(writer: asyncio.StreamWriter, data: bytes) -> None:
    """Send in pieces, so that no client buffers its own copy of `data`."""
    for start in range(0, len(data), _PIECE_BYTES):
        writer.write(data[start : start + _PIECE_BYTES])
        await writer.drain()


async def _client(server: Server, data: bytes, *, reads: bool) -> None:
    """Send `data`, and stay connected until cancelled or dropped."""
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    try:
        with suppress(ConnectionError):
            await asyncio.gather(
                _send(writer, data), _discard(reader) if reads else _wait_forever()
            )
    finally:
        writer.transport.abort()


async def _discard(reader: asyncio.StreamReader) -> None:
    while await reader.read(_PIECE_BYTES):
        pass


async def _wait_forever() -> None:
    await asyncio.Event().wait()


async def pipelined(server: Server) -> None:
    """Send many requests without waiting for answers. Half of the clients read their answers."""
    one = _message("/v1/score", {server.api.id_field: server.api.workload.record.ids[0]})
    data = one * _PIPELINED
    await asyncio.gather(
        *(_client(server, data, reads=each % 2 == 0) for each in range(_PIPELINING_CLIENTS))
    )


async def large_bodies(server: Server) -> None:
    """Send bodies of the largest size.

    One in ten is full of short ids: far over the limit, and the most memory to parse.
    """
    good = _message("/v1/score/batch", _largest_batch(server), MAX_BODY_BYTES)
    too_many = ["12"] * (MAX_BODY_BYTES // len('"12",') - 100)
    bad = _message("/v1/score/batch", {server.api.id_field: too_many}, MAX_BODY_BYTES)
    await asyncio.gather(
        *(_client(server, good if each % 10 else bad, reads=True) for each in range(_LARGE_BODIES))
    )


async def never_reading(server: Server) -> None:
    data = _message("/v1/score/batch", _largest_batch(server)) * 3
    await asyncio.gather(
        *(_client(server, data, reads=False) for _ in range(_CLIENTS_THAT_NEVER_READ))
    )


Flood = Callable[[Server], Awaitable[None]]
FLOODS: dict[str, Flood] = {
    "pipelined": pipelined,
    "large-bodies": large_bodies,
    "never-reading": never_reading,
}


@dataclass
class _ProbeResult:
    """The results of one normal client, which asks for one score at a time."""

    outcomes: Counter[str] = field(default_factory=Counter)
    slowest_seconds: float = 0


async def _probe(server: Server, seconds: float) -> _ProbeResult:
    seen, api, end = _ProbeResult(), server.api, time.monotonic() + seconds
    requested_id = api.workload.record.ids[0]
    async with httpx.AsyncClient(base_url=server.url, trust_env=False, timeout=5) as client:
        while (began := time.monotonic()) < end:
            outcome = "failed"
            with suppress(httpx.TransportError):
                answer = await client.post("/v1/score", json={api.id_field: requested_id})
                if answer.is_success and api.is_correct(answer.json(), requested_id):
                    outcome = "right"
            seen.outcomes[outcome] += 1
            seen.slowest_seconds = max(seen.slowest_seconds, time.monotonic() - began)
            await asyncio.sleep(0.02)
    return seen


async def _probe_during(floods: list[Flood], server: Server, seconds: float) -> _ProbeResult:
    flooding = asyncio.gather(*(flood(server) for flood in floods))
    try:
        return await _probe(server, seconds)
    finally:
        flooding.cancel()
        with suppress(asyncio.CancelledError):
            await flooding


def _peak_bytes(server: Server) -> int:
    """Return the peak resident memory as the kernel recorded it. Sampling could miss a peak."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def flood(
    names: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(FLOODS)}.")] = None,
    seconds: Seconds = 30,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Run the floods at once against one worker, and fail on a missed target."""
    floods, cores = list(select_by_name(FLOODS, names).values()), pick_cores()
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.pin_to_load_core()
        with workload.on_own_redis() as (deployment, _), failsoft(deployment, cores) as server:
            asyncio.run(_probe(server, 1))
            idle = server.process.memory_info().rss
            seen = asyncio.run(_probe_during(floods, server, seconds))
            growth = (_peak_bytes(server) - idle) / 1e6
    what, right = "a well-behaved client", seen.outcomes["right"]
    checks = [
        at_most(f"peak memory above the idle {idle / 1e6:.0f} MB", growth, 200, "{:.0f} MB"),
        Check(f"{what}: right answers", f"{right:,}", "some", right > 0),
        must_be_zero(f"{what}: failed or wrong", seen.outcomes["failed"]),
        at_most(f"{what}: slowest answer", seen.slowest_seconds, 2, "{:.2f} s"),
    ]
    print_checks(checks)
    fail_if_missed(checks)


if __name__ == "__main__":
    run(flood)
