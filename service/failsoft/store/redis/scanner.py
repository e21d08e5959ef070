"""Lists the keys of each Redis primary, and hears of their changes by `CLIENT TRACKING`."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import Any

from feast.repo_config import RepoConfig

from failsoft.core.schema import Schema
from failsoft.errors import MisconfiguredError, StoreError
from failsoft.store.keys import EntityKeys
from failsoft.store.redis.cluster import Cluster
from failsoft.store.redis.connection import Address, RedisConnection
from failsoft.store.redis.naming import key_suffix
from failsoft.store.redis.node import Node
from failsoft.store.redis.protocol import pack_command
from failsoft.store.scanner import Changes, Scanner, StoreStatus

_ANSWER_SECONDS = 2
_KEYS_PER_PAGE = b"250"
_ASK_AGAIN_SECONDS = 60
"""After a refusal, since the grant may be added while the service runs."""
_SUBSCRIBE_AGAIN_SECONDS = 1
_SLOT_MAP_SECONDS = 5
_MOST_CHANGED_KEYS = 200_000
_HELLO = pack_command(b"HELLO", b"3")
"""It selects the protocol that has notifications. No ACL forbids it, so it is also the ping."""
_INFO = [pack_command(b"INFO", section) for section in (b"server", b"stats", b"keyspace")]
_SCAN, _TRACKING, _STATUS, _EXPIRY = "+scan", "+client|tracking", "+info", "+pttl"


class _Primary:
    """Notifications have a connection of their own, since any error reply closes one."""

    def __init__(self, like: RedisConnection, address: Address) -> None:
        self._address, self.commands = address, like.another(address)
        self.notifications = like.another(address, self._take_notification)
        self.subscribed_at = self.tried_at = 0.0
        self.changed: set[bytes] = set()
        self.was_flushed = False
        self.has_expiring_keys = True

    def renew_notifications(self) -> RedisConnection:
        self.notifications = self.commands.another(self._address, self._take_notification)
        return self.notifications

    async def close(self) -> None:
        await self.commands.close()
        await self.notifications.close()

    def _take_notification(self, message: list[Any]) -> None:
        if message[0] != b"invalidate":
            return
        self.was_flushed |= message[1] is None
        self.changed.update(message[1] or ())
        if len(self.changed) > _MOST_CHANGED_KEYS:
            self.changed, self.subscribed_at = set(), time.time()


class RedisScanner(Scanner):
    seconds_per_cell = 0
    """It is less than decoding the value takes, which the caller already counts."""

    def __init__(self, config: RepoConfig, schema: Schema, servers: Node | Cluster) -> None:
        """`servers` says where the primaries are. Its own connections are not used."""
        self._servers, self._suffix = servers, key_suffix(config)
        prefixes = {EntityKeys(schema, group, config).prefix for group in schema.key_groups}
        # Redis refuses a prefix that starts with another.
        shortest = [it for it in prefixes if not it.startswith(tuple(prefixes - {it}))]
        words = [word for prefix in shortest for word in (b"PREFIX", prefix)]
        self._subscribe = pack_command(b"CLIENT", b"TRACKING", b"ON", b"BCAST", *words)
        self._primaries: dict[Address, _Primary] = {}
        self._refused: dict[str, float] = {}
        self._slots_asked_at = time.time()

    @property
    def missing_grants(self) -> list[str]:
        return sorted(self._refused)

    @property
    def can_list(self) -> bool:
        return _SCAN not in self._refused

    async def keys(self) -> AsyncIterator[list[bytes]]:
        for primary in await self._current_primaries():
            cursor = None
            while cursor != b"0":
                command = pack_command(b"SCAN", cursor or b"0", b"COUNT", _KEYS_PER_PAGE)
                if not (replies := await self._ask(primary.commands, _SCAN, [command])):
                    raise StoreError("Redis refused to list its keys")
                [(cursor, keys)] = replies
                yield self._entity_keys(keys)

    async def status(self) -> StoreStatus | None:
        primaries = await self._current_primaries()
        asked = (self._ask(each.commands, _STATUS, _INFO) for each in primaries)
        run_ids, evictions = [], 0
        for primary, replies in zip(
            primaries, await asyncio.gather(*asked, return_exceptions=True), strict=True
        ):
            if isinstance(replies, BaseException):
                self._slots_asked_at = 0
                raise replies
            text = b"".join(replies or ()).decode(errors="replace")
            if not (run_id := re.search(r"run_id:(\w+)", text)):
                return None
            run_ids.append(run_id[1])
            evictions += sum(map(int, re.findall(r"evicted_keys:(\d+)", text)))
            primary.has_expiring_keys = bool(re.search(r"expires=[1-9]", text))
        return StoreStatus(" ".join(sorted(run_ids)), evictions=evictions)

    async def changes(self) -> Changes:
        try:
            primaries = await self._current_primaries()
        except StoreError:
            return Changes()
        await asyncio.gather(*map(self._keep_subscribed, primaries))
        keys: list[bytes] = []
        was_flushed = False
        for primary in primaries:
            keys += self._entity_keys(primary.changed)
            was_flushed |= primary.was_flushed
            primary.changed, primary.was_flushed = set(), False
        times = [primary.subscribed_at for primary in primaries]
        return Changes(keys, max(times) if all(times) else None, was_flushed)

    async def expiries(self, keys: Sequence[bytes]) -> Sequence[float | None]:
        expiries: list[float | None] = [None] * len(keys)
        if not any(primary.has_expiring_keys for primary in self._primaries.values()):
            return expiries
        rows_by_primary = defaultdict(list)
        for row, key in enumerate(keys):
            node = self._servers.primary_of(key + self._suffix)
            rows_by_primary[self._primaries.get(_address_of(node))].append(row)
        for primary, rows in rows_by_primary.items():
            commands = [pack_command(b"PTTL", keys[row] + self._suffix) for row in rows]
            now, replies = (
                time.time(),
                primary and await self._ask(primary.commands, _EXPIRY, commands),
            )
            for row, left in zip(rows, replies or (), strict=False):
                if isinstance(left, int) and left >= 0:
                    expiries[row] = now + left / 1000
        return expiries

    async def close(self) -> None:
        for primary in self._primaries.values():
            await primary.close()

    async def _current_primaries(self) -> list[_Primary]:
        if not any(breaker.has_answered for breaker in self._servers.breakers):
            raise StoreError("Redis has not answered yet")  # A wrong password is no missing grant.
        if (
            isinstance(self._servers, Cluster)
            and time.time() - self._slots_asked_at > _SLOT_MAP_SECONDS
        ):
            self._slots_asked_at = time.time()
            self._servers.expire_slot_map()
        nodes = {_address_of(node): node for node in self._servers.primaries()}
        if not nodes:
            raise StoreError("no node of the Cluster has answered")
        for address in self._primaries.keys() - nodes.keys():
            await self._primaries.pop(address).close()
        for address in nodes.keys() - self._primaries.keys():
            self._primaries[address] = _Primary(nodes[address].connection, address)
        return list(self._primaries.values())

    async def _keep_subscribed(self, primary: _Primary) -> None:
        """Once a ping returns, all earlier notifications have arrived."""
        connection = primary.notifications
        try:
            if primary.subscribed_at:
                await connection.ask(_HELLO, _ANSWER_SECONDS)
                if connection.connected_at > primary.subscribed_at:
                    primary.subscribed_at = 0
            is_due = time.time() - primary.tried_at > _SUBSCRIBE_AGAIN_SECONDS
            if not primary.subscribed_at and is_due and self._may_try(_TRACKING):
                primary.tried_at = time.time()
                await connection.close()  # Redis refuses a prefix that a connection already has.
                connection = primary.renew_notifications()
                if await self._ask(connection, _TRACKING, [_HELLO, self._subscribe]):
                    primary.subscribed_at = time.time()
        except StoreError:
            primary.subscribed_at = 0

    async def _ask(
        self, connection: RedisConnection, grant: str, commands: list[bytes]
    ) -> list[Any] | None:
        """The replies, or None if Redis does not allow the command, or does not have it."""
        if not self._may_try(grant):
            return None
        await connection.connect()
        try:
            replies = await connection.ask_all(commands, _ANSWER_SECONDS)
        except MisconfiguredError:
            self._refused[grant] = time.time()
            return None
        self._refused.pop(grant, None)
        return replies

    def _may_try(self, grant: str) -> bool:
        return time.time() - self._refused.get(grant, 0) > _ASK_AGAIN_SECONDS

    def _entity_keys(self, keys: Sequence[bytes] | set[bytes]) -> list[bytes]:
        suffix = self._suffix
        return [key[: -len(suffix)] for key in keys if key.endswith(suffix)]


def _address_of(node: Node) -> Address:
    if isinstance(address := node.connection.address, StoreError):
        raise StoreError(str(address))
    return address
