"""Redis behind Sentinel: a node whose address follows the primary."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from failsoft.errors import MisconfiguredError, StoreError
from failsoft.store.breaker import BreakerConfig
from failsoft.store.redis.connection import Address, RedisConnection
from failsoft.store.redis.node import Node
from failsoft.store.redis.protocol import pack_command

_PAUSE_SECONDS = 0.2
_ANSWER_SECONDS = 0.5
_MASTERS = pack_command(b"SENTINEL", b"MASTERS")
_SENTINEL_ONLY_OPTIONS = {"force_master_ip", "min_other_sentinels", "sentinel_kwargs"}


class _Report(NamedTuple):
    epoch: int
    """Each failover raises it. A Sentinel that was cut off during one is left with a lower one."""
    primary: Address


class SentinelPrimary(Node):
    """Polls the Sentinels, because after a planned failover the old primary serves old rows."""

    def __init__(
        self,
        name: str,
        sentinels: Sequence[Address],
        options: Mapping[str, Any],
        breaker_config: BreakerConfig,
        probe_key: bytes,
    ) -> None:
        own = {key: options[key] for key in options.keys() - _SENTINEL_ONLY_OPTIONS}
        connection = RedisConnection(StoreError("no Sentinel was asked"), own)
        super().__init__(name, connection, breaker_config, probe_key)
        self._reports: dict[RedisConnection, _Report | None] = {
            RedisConnection(each, options.get("sentinel_kwargs", {})): None for each in sentinels
        }
        self._forced_host = options.get("force_master_ip")
        self._name = name.encode()
        self._get_address = pack_command(b"SENTINEL", b"GET-MASTER-ADDR-BY-NAME", self._name)
        self._following: list[asyncio.Task[None]] = []

    async def open(self) -> None:
        await asyncio.gather(*map(self._poll, self._reports))
        self._following = [asyncio.create_task(self._follow(each)) for each in self._reports]
        await super().open()

    async def close(self) -> None:
        for task in self._following:
            task.cancel()
        for sentinel in self._reports:
            await sentinel.close()
        await super().close()

    async def _follow(self, sentinel: RedisConnection) -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            await self._poll(sentinel)

    async def _poll(self, sentinel: RedisConnection) -> None:
        """Update the address. A silent Sentinel's last report counts while the primary answers."""
        try:
            self._reports[sentinel] = await self._report_of(sentinel)
        except StoreError as error:
            if self.breaker.is_open:
                self._reports[sentinel] = None
            if isinstance(self.connection.address, StoreError):
                self.connection.address = type(error)(f"asking Sentinel: {error}")
        if reports := list(filter(None, self._reports.values())):
            self.connection.address = max(reports, key=lambda report: report.epoch).primary

    async def _report_of(self, sentinel: RedisConnection) -> _Report:
        for fields in await sentinel.ask(_MASTERS, _ANSWER_SECONDS):
            master = dict(zip(fields[::2], fields[1::2], strict=True))
            # The address in that list lags behind during a failover.
            if master[b"name"] == self._name and (
                named := await sentinel.ask(self._get_address, _ANSWER_SECONDS)
            ):
                primary = (self._forced_host or named[0].decode(), int(named[1]))
                return _Report(int(master[b"config-epoch"]), primary)
        raise MisconfiguredError("it knows no such sentinel_master")
