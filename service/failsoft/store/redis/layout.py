"""How Feast lays rows out in Redis: one hash per entity, with a field per feature and per view."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any, cast

import numpy as np
from feast.repo_config import RepoConfig
from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp

from failsoft.core.columns import Columns
from failsoft.core.outcomes import ERROR, OK
from failsoft.core.schema import Ids, KeyGroup, Schema
from failsoft.store.keys import EntityKeys
from failsoft.store.numbers import NUMBER_FIELDS, decode_numbers
from failsoft.store.protos import Serialized, decode_each, decode_rows
from failsoft.store.reader import Rows
from failsoft.store.redis.naming import event_time_field, feature_field, key_suffix
from failsoft.store.redis.protocol import pack_command
from failsoft.store.redis.wide_rows import FEWEST_FIELDS, WideRows

Reply = Sequence[bytes | None]

_FEW_VIEWS = 4


class HashLayout:
    """The views that share a hash, and the one HMGET that reads them all."""

    def __init__(self, schema: Schema, group: KeyGroup, config: RepoConfig) -> None:
        self.views = group.views
        views = [schema.views[position] for position in self.views]
        self._entity_keys = EntityKeys(schema, group, config)
        self._project = key_suffix(config)
        self._columns = [schema.column_index[it.name] for view in views for it in view.features]
        self._schema = schema
        kind, *other_types = schema.columns_by_type
        is_plain = kind in NUMBER_FIELDS and not other_types and len(schema.key_groups) == 1
        self._only_type = kind if is_plain else None
        fields = [
            feature_field(view.table, feature.feast_name)
            for view in views
            for feature in view.features
        ] + [event_time_field(view.table) for view in views]
        self.blank_reply: Reply = (None,) * len(fields)
        self.wide = WideRows(fields) if len(fields) >= FEWEST_FIELDS else None
        command = pack_command(b"HMGET", b"", *fields).replace(b"%", b"%%")
        self._command = command.replace(b"$0\r\n", b"$%d\r\n%b", 1)
        is_one_text = [schema.keys[key].type for key in group.keys] == ["string"]
        self._text_key = group.keys[0] if is_one_text else None
        self._template = cache(self._make_template)

    def keys(self, ids: Ids, rows: slice) -> list[bytes]:
        project = self._project
        return [key + project for key in self._entity_keys.of(ids, rows)]

    def commands(self, ids: Ids, rows: slice) -> list[bytes]:
        """One HMGET for each row."""
        if self._text_key is None:
            command = self._command
            return [command % (len(key), key) for key in self.keys(ids, rows)]
        # Commands for ids of one length differ only in the id, so no key needs to be built.
        template, texts = self._template, cast(Sequence[str], ids[self._text_key][rows])
        return [template(len(text)) % text for text in map(str.encode, texts)]

    def whole_commands(self, ids: Ids, rows: slice) -> list[bytes]:
        """One HGETALL for each row."""
        return [pack_command(b"HGETALL", key) for key in self.keys(ids, rows)]

    def _make_template(self, length: int) -> bytes:
        """The command for a text id of that many bytes, with `%b` in place of the id."""
        (key,) = self.keys([["0" * length]] * len(self._schema.keys), slice(0, 1))
        before, _, after = (self._command % (len(key), key)).partition(key)
        end = len(key) - len(self._project)
        parts = before + key[: end - length], key[end:] + after
        return b"%b".join(part.replace(b"%", b"%%") for part in parts)

    def decode_healthy(self, replies: list[Any]) -> Rows | None:
        """A quick way for the usual case: one hash, with numbers of one type. Else None."""
        if not self._only_type or set(map(type, replies)) != {list}:
            return None
        width, views = len(self._columns), len(self.views)
        cells: list[Any] = []
        times = np.empty((views, len(replies)))
        try:
            if views <= _FEW_VIEWS:  # The times come last, and are taken off one view at a time.
                cells += chain.from_iterable(replies)
                for view in reversed(range(views)):
                    times[view] = list(map(_seconds, cells[width + view :: width + view + 1]))
                    del cells[width + view :: width + view + 1]
            else:
                stamps: list[Any] = []
                for reply in replies:
                    stamps += reply[width:]
                    cells += reply
                    del cells[-views:]
                times.T.flat = np.fromiter(map(_seconds, stamps), np.float64, len(stamps))
        except DecodeError:
            return None
        numbers = decode_numbers(self._only_type, cells)
        if numbers is None:
            return None
        return Rows(
            Columns(self._schema.stored_columns, numbers.reshape(-1, width).T.copy()), times
        )

    def split(self, replies: list[Any]) -> tuple[dict[int, Serialized], dict[int, Serialized]]:
        """The replies' values by column, and their event times by view."""
        whole = (reply if isinstance(reply, list) else self.blank_reply for reply in replies)
        fields, count = list(zip(*whole, strict=True)), len(self._columns)
        return (
            dict(zip(self._columns, fields[:count], strict=True)),
            dict(zip(self.views, fields[count:], strict=True)),
        )


def decode_replies(schema: Schema, layouts: Sequence[HashLayout], replies: list[Any]) -> Rows:
    """Takes each layout's replies in turn: a list of fields, an outcome or an exception each."""
    if rows := layouts[0].decode_healthy(replies):
        return rows
    count = len(replies) // len(layouts)
    times = np.empty((len(schema.views), count))
    failures = np.zeros(times.shape, np.uint8)
    columns: dict[int, Serialized] = {}
    for position, layout in enumerate(layouts):
        own = replies[position * count : (position + 1) * count]
        if set(map(type, own)) != {list}:
            failures[layout.views] = list(map(_failure_in, own))
        values, raw_times = layout.split(own)
        columns |= values
        for view, raw in raw_times.items():
            times[view], corrupt = decode_each(_seconds, raw)
            if corrupt:
                failures[view, corrupt] = ERROR
    return decode_rows(schema, [columns[column] for column in sorted(columns)], times, failures)


def _failure_in(reply: object) -> int:
    if isinstance(reply, list):
        return OK
    return reply if isinstance(reply, int) else ERROR


@lru_cache(maxsize=4096)
def _seconds(raw: bytes | None) -> float:
    if raw is None:
        return math.nan
    time = Timestamp.FromString(raw)
    return float(time.seconds + time.nanos / 1e9)
