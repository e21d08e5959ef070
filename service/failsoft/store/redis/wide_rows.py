"""Chooses between HMGET and HGETALL for a row with many fields.

Redis keeps a small hash as a list, which HMGET searches once for each field that it asks for.
With 275 fields that takes 15 times as long as HGETALL. A large hash is a table, where HMGET is
quick and does not fetch what nobody asked for.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
from time import monotonic
from typing import Any

from failsoft.store.redis.naming import event_time_field

FEWEST_FIELDS = 64
"""With fewer, even the searches cost less than reading the hash's other fields."""

_SAMPLE_SECONDS = 60
_MOST_LIST_FIELDS, _MOST_LIST_BYTES = 512, 64
"""Redis's default limits for keeping a hash as a list."""


class WideRows:
    """For one set of fields. It learns from the hashes that it has read."""

    def __init__(self, fields: Sequence[bytes]) -> None:
        self._fields = fields
        self._reads_whole = False
        self._sample_at = 0.0
        self._names: list[bytes] = []
        """The fields of the last hash, in its order. Most hashes have the same."""
        self._pick: Callable[[list[Any]], tuple[Any, ...]] = self._picker([])

    def rows_to_read_whole(self, count: int) -> int:
        """How many of the next rows HGETALL should read: all, none, or one as a sample."""
        if monotonic() >= self._sample_at:
            self._names = []
            return count if self._reads_whole else 1
        return count if self._reads_whole else 0

    def as_fields(self, replies: list[Any]) -> list[Any] | None:
        """HGETALL's replies as HMGET would give them. None if Redis refuses the command."""
        rows = []
        for given in replies:
            reply = list(chain.from_iterable(given.items())) if isinstance(given, dict) else given
            if not isinstance(reply, list):
                if is_refused_hgetall(reply):
                    self._reads_whole, self._sample_at = False, math.inf
                    return None
                rows.append(reply)
            elif not reply:
                rows.append([None] * len(self._fields))
            else:
                if (names := reply[::2]) != self._names:
                    self._names, self._pick = names, self._picker(names)
                    self._reads_whole = _is_list(reply)
                    self._sample_at = monotonic() + _SAMPLE_SECONDS
                reply.append(None)
                rows.append(list(self._pick(reply)))
        return rows

    def _picker(self, names: list[bytes]) -> Callable[[list[Any]], tuple[Any, ...]]:
        """A field that the hash lacks is taken from the end of the reply, where None is put."""
        places = dict(zip(names, range(1, 2 * len(names), 2), strict=True))
        return itemgetter(*[places.get(field, -1) for field in self._fields])


def is_refused_hgetall(reply: object) -> bool:
    """A Redis user needs only HMGET, and a proxy may lack the command."""
    return isinstance(reply, Exception) and "hgetall" in str(reply).lower()


def _is_list(reply: list[bytes]) -> bool:
    """A list keeps the order of writing, and Feast writes a row's event time first."""
    return (
        reply[0].startswith(event_time_field(""))
        and len(reply) <= 2 * _MOST_LIST_FIELDS
        and max(map(len, reply)) <= _MOST_LIST_BYTES
    )
