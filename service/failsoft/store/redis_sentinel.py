"""Redis behind Sentinel: a node whose address follows the primary."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from failsoft.errors import MisconfiguredError, StoreError
from failsoft.store.guard import Terms
from failsoft.store.redis_link import Address, Link
from failsoft.store.redis_node import Node
from failsoft.store.redis_wire import packed

_PAUSE_SECONDS = 0.2
_ANSWER_SECONDS = 0.5
_PATIENCE_ROUNDS = 15
"""Long enough to connect to the primary that one Sentinel names, before asking the next."""
_SENTINEL_ONLY_OPTIONS = {"force_master_ip", "min_other_sentinels", "sentinel_kwargs"}


class SentinelPrimary(Node):
    """It keeps asking: after a planned failover the old primary still answers, with old rows."""

    def __init__(
        self,
        name: str,
        sentinels: Sequence[Address],
        options: Mapping[str, Any],
        terms: Terms,
        probe_key: bytes,
    ) -> None:
        own = {key: options[key] for key in options.keys() - _SENTINEL_ONLY_OPTIONS}
        super().__init__(name, Link(StoreError("no Sentinel was asked"), own), terms, probe_key)
        self._sentinels = [Link(each, options.get("sentinel_kwargs", {})) for each in sentinels]
        self._forced_host = options.get("force_master_ip")
        self._question = packed(b"SENTINEL", b"GET-MASTER-ADDR-BY-NAME", name.encode())
        self._following: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self._locate()
        self._following = asyncio.create_task(self._follow())
        await super().open()

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
        for sentinel in self._sentinels:
            await sentinel.close()
        await super().close()

    async def _follow(self) -> None:
        failing_rounds = 0
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            failing_rounds = failing_rounds + 1 if self.guard.is_open else 0
            if failing_rounds == _PATIENCE_ROUNDS:
                # One that is cut off from the others goes on naming the primary that they left.
                self._pass_over_the_first_sentinel()
                failing_rounds = 0
            await self._locate()

    async def _locate(self) -> None:
        """While no Sentinel answers, the last primary that one named stays."""
        for sentinel in list(self._sentinels):
            try:
                if not (named := await sentinel.ask(self._question, _ANSWER_SECONDS)):
                    raise MisconfiguredError("it knows no such sentinel_master")
            except StoreError as error:
                self._pass_over_the_first_sentinel()
                if isinstance(self._link.address, StoreError):
                    self._link.address = type(error)(f"asking Sentinel: {error}")
            else:
                self._link.address = (self._forced_host or named[0].decode(), int(named[1]))
                return

    def _pass_over_the_first_sentinel(self) -> None:
        self._sentinels.append(self._sentinels.pop(0))
