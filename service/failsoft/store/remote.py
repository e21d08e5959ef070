"""Reads a Feast feature server, which is Feast's `remote` online store.

Feast's driver gives every row the first row's event time, sends only an entity's first join key,
and drops the values of an expired row.
"""

import os
import ssl
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import msgspec
import numpy as np
from feast import ValueType
from feast.permissions.client.client_auth_token import get_auth_token
from feast.protos.feast.types.Value_pb2 import Value
from feast.repo_config import RepoConfig
from feast.type_map import PROTO_VALUE_TO_VALUE_TYPE_MAP, python_values_to_proto_values
from google.protobuf.json_format import ParseDict, ParseError

from failsoft.core.outcomes import ERROR
from failsoft.core.packed import value_type
from failsoft.core.schema import Ids, KeyGroup, Schema
from failsoft.errors import StoreError
from failsoft.store.feast_views import view_reference
from failsoft.store.protos import Serialized, decode_each, decode_rows
from failsoft.store.reader import Rows
from failsoft.store.threaded_reader import Query, ThreadedReader

_REPLY_SECONDS = 30
_FIELD_OF_TYPE = {kind: field for field, kind in PROTO_VALUE_TO_VALUE_TYPE_MAP.items()}


class _Column(msgspec.Struct):
    values: list[Any]
    statuses: list[str]
    event_timestamps: list[datetime] = []


class _Metadata(msgspec.Struct):
    feature_names: list[str]


class _Answer(msgspec.Struct):
    metadata: _Metadata
    results: list[_Column]


class _Client:
    def __init__(self, config: RepoConfig) -> None:
        store, self._auth = config.online_store, config.auth_config
        self._http = httpx.Client(
            base_url=store.path,
            verify=_tls_context(store.cert),
            timeout=_REPLY_SECONDS,
            follow_redirects=True,
        )

    def close(self) -> None:
        self._http.close()

    def get_features(self, features: list[str], entities: dict[str, Any]) -> dict[str, _Column]:
        """The columns by their full names."""
        is_open = self._auth.type == "no_auth"
        headers = {} if is_open else {"Authorization": f"Bearer {get_auth_token(self._auth)}"}
        body = {"features": features, "entities": entities, "full_feature_names": True}
        response = self._http.post("/get-online-features", json=body, headers=headers)
        if not response.is_success:
            raise StoreError(f"the feature server answered with status {response.status_code}")
        answer = msgspec.json.decode(response.content, type=_Answer)
        return dict(zip(answer.metadata.feature_names, answer.results, strict=True))


class RemoteReader(ThreadedReader[_Client]):
    def _new_driver(self) -> _Client:
        return _Client(self._config)

    def _query_for(self, schema: Schema) -> Query[_Client]:
        return partial(_read, schema)


def _tls_context(cert: str) -> ssl.SSLContext:
    """It finds the certificates where Feast's client, `requests`, looks for them."""
    path = cert or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    if path and Path(path).is_dir():
        return ssl.create_default_context(capath=path)
    return ssl.create_default_context(cafile=path or None)


def _read(schema: Schema, ids: Ids, client: _Client) -> Rows:
    count = len(ids[0])
    times = np.full((len(schema.views), count), np.nan)
    failures = np.zeros(times.shape, np.uint8)
    columns: dict[str, Serialized] = {}
    for group in schema.key_groups:
        answer = _ask(schema, group, ids, client)
        for position in group.views:
            view = schema.views[position]
            for feature in view.features:
                column = answer[f"{view_reference(view)}__{feature.feast_name}"]
                times[position] = np.fmax(times[position], _times(column))
                serialize = partial(_serialized, value_type(feature))
                columns[feature.name], corrupt = decode_each(serialize, column.values)
                failures[position, corrupt] = ERROR
    ordered = [columns[feature.name] for feature in schema.stored_columns]
    return decode_rows(schema, ordered, times, failures)


def _ask(schema: Schema, group: KeyGroup, ids: Ids, client: _Client) -> dict[str, _Column]:
    """One request, for the views that have the same keys."""
    views = [schema.views[position] for position in group.views]
    features = {f"{view_reference(view)}:{it.feast_name}" for view in views for it in view.features}
    keys = zip(views[0].join_keys, group.keys, strict=True)
    entities = {name: list(ids[position]) for name, position in keys}
    # A view without entities needs some column, to say how many rows are wanted.
    return client.get_features(sorted(features), entities or {"__dummy_id": [""] * len(ids[0])})


def _times(column: _Column) -> Sequence[float]:
    """A missing row is dated 1970. With Redis behind the server, its status does not say so."""
    cells = zip(column.event_timestamps, column.values, strict=True)
    return [
        time.timestamp() if time.timestamp() or value is not None else np.nan
        for time, value in cells
    ]


def _serialized(kind: ValueType, value: Any) -> bytes | None:
    """The server writes most values as protobuf's JSON does, with Base64 and "NaN"."""
    if value is None:
        return None
    if kind == ValueType.ZONED_TIMESTAMP:
        value = datetime.fromisoformat(str(value))
    with suppress(KeyError, ParseError, TypeError):
        if not isinstance(value, dict) and "MAP" not in kind.name and "STRUCT" not in kind.name:
            content = {"val": value} if isinstance(value, list) else value
            return bytes(ParseDict({_FIELD_OF_TYPE[kind]: content}, Value()).SerializeToString())
    try:
        return bytes(python_values_to_proto_values([value], kind)[0].SerializeToString())
    except (TypeError, AssertionError) as error:
        raise ValueError("the value has another type") from error
