"""Entity keys as Feast serializes them, without a protocol buffer for each id."""

import struct
from collections.abc import Sequence

from feast.infra.key_encoding_utils import serialize_entity_key, serialize_entity_key_prefix
from feast.protos.feast.types.Value_pb2 import ValueType
from feast.repo_config import RepoConfig

from failsoft.core.schema import Id, Ids, KeyGroup, KeyType, Schema
from failsoft.store.protos import entity_key

_pack_text_head = struct.Struct("<II").pack
_pack_int32 = struct.Struct("<IIi").pack
_pack_int64 = struct.Struct("<IIq").pack


class EntityKeys:
    def __init__(self, schema: Schema, group: KeyGroup, config: RepoConfig) -> None:
        view, version = schema.views[group.views[0]], config.entity_key_serialization_version
        self._keys = [
            (key, schema.keys[key].type)
            for _, key in sorted(zip(view.join_keys, group.keys, strict=True))
        ]
        self._prefix = (
            serialize_entity_key_prefix(list(view.join_keys), version)
            if group.keys
            else serialize_entity_key(entity_key(view, (), ()), version)
        )

    def of(self, ids: Ids, rows: slice) -> list[bytes]:
        keys = [self._prefix] * (rows.stop - rows.start)
        for position, kind in self._keys:
            keys = _extended(keys, ids[position][rows], kind)
        return keys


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
