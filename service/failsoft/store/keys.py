"""Builds and parses entity keys as Feast serializes them, without a protocol buffer for each id.

A key is a prefix made of the sorted join keys, then the type, length and bytes of each id.
"""

import struct
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from feast.infra.key_encoding_utils import serialize_entity_key, serialize_entity_key_prefix
from feast.protos.feast.types.Value_pb2 import ValueType
from feast.repo_config import RepoConfig

from failsoft.core.schema import Id, Ids, KeyGroup, KeyType, Schema
from failsoft.store.protos import entity_key

_TYPES = {ValueType.STRING: "string", ValueType.INT32: "int32", ValueType.INT64: "int64"}
_TYPE_AND_LENGTH = struct.Struct("<II")
_pack_text_head = _TYPE_AND_LENGTH.pack
_pack_int32 = struct.Struct("<IIi").pack
_pack_int64 = struct.Struct("<IIq").pack


class EntityKeys:
    """Builds the entity keys of the views in one key group."""

    def __init__(self, schema: Schema, group: KeyGroup, config: RepoConfig) -> None:
        view, version = schema.views[group.views[0]], config.entity_key_serialization_version
        self._keys = [
            (key, schema.keys[key].type)
            for _, key in sorted(zip(view.join_keys, group.keys, strict=True))
        ]
        self._join_keys, self._version = tuple(sorted(view.join_keys)), version
        self.prefix = (
            _prefix(tuple(view.join_keys), version)
            if group.keys
            else serialize_entity_key(entity_key(view, (), ()), version)
        )

    def of(self, ids: Ids, rows: slice) -> list[bytes]:
        keys = [self.prefix] * (rows.stop - rows.start)
        for position, kind in self._keys:
            keys = _extended(keys, ids[position][rows], kind)
        return keys

    def parse(self, keys: Iterable[bytes]) -> tuple[list[bytes], list[list[Id]]]:
        """Those of the keys that are this group's, and their ids for each sorted join key."""
        if not self._keys:
            return [key for key in keys if key == self.prefix], []
        own, rows, types = [], [], tuple(kind for _, kind in self._keys)
        for key in keys:
            parsed = parse_key(key, self._join_keys, self._version)
            if parsed and parsed.types == types and not parsed.suffix:
                own.append(key)
                rows.append(parsed.ids)
        columns = zip(types, zip(*rows, strict=True), strict=False)
        return own, [_decoded(kind, column) for kind, column in columns]


def _decoded(kind: KeyType, ids: Sequence[bytes]) -> list[Id]:
    """Bytes that are not UTF-8 become another id, whose row the store will not have."""
    if kind == "string":
        return [each.decode(errors="replace") for each in ids]
    size = 4 if kind == "int32" else 8
    return [int.from_bytes(each[:size], "little", signed=True) for each in ids]


class ParsedKey(NamedTuple):
    types: tuple[str, ...]
    ids: list[bytes]
    suffix: bytes


def text_keys(join_key: str, ids: Sequence[str], version: int) -> list[bytes]:
    """Build the keys of an entity that has one join key, of type string."""
    return _extended([_prefix((join_key,), version)] * len(ids), ids, "string")


def parse_key(key: bytes, join_keys: tuple[str, ...], version: int) -> ParsedKey | None:
    """Split a stored key. None if it has other join keys or another serialization version."""
    if not key.startswith(prefix := _prefix(join_keys, version)):
        return None
    end, types, ids = len(prefix), [], []
    try:
        for _ in join_keys:
            code, length = _TYPE_AND_LENGTH.unpack_from(key, end)
            end += _TYPE_AND_LENGTH.size + length
            types.append(_TYPES[code])
            ids.append(key[end - length : end])
    except struct.error, KeyError:
        return None
    return ParsedKey(tuple(types), ids, key[end:])


@cache
def _prefix(join_keys: tuple[str, ...], version: int) -> bytes:
    return serialize_entity_key_prefix(list(join_keys), version)


def _extended(keys: Sequence[bytes], ids: Sequence[Id], kind: KeyType) -> list[bytes]:
    if kind == "string":
        code = ValueType.STRING
        texts = map(str.encode, ids)  # type: ignore[arg-type]
        pairs = zip(keys, texts, strict=True)
        return [key + _pack_text_head(code, len(text)) + text for key, text in pairs]
    pack, code, size = (
        (_pack_int32, ValueType.INT32, 4) if kind == "int32" else (_pack_int64, ValueType.INT64, 8)
    )
    return [key + pack(code, size, each) for key, each in zip(keys, ids, strict=True)]
