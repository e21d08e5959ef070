"""The answer of `Client.get_online_features`, which is Feast's own class."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from feast import FeatureService
from feast.online_response import OnlineResponse
from feast.protos.feast.serving.ServingService_pb2 import GetOnlineFeaturesResponse
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import python_values_to_proto_values
from google.protobuf.timestamp_pb2 import Timestamp
from msgspec import Raw

from failsoft.core.cells import python_column
from failsoft.core.columns import Columns
from failsoft.core.packed import messages_of, value_type
from failsoft.errors import RequestError
from failsoft.runtime.feature_requests import Body, ParsedFeatures
from failsoft.runtime.feature_results import computed_columns
from failsoft.runtime.python_values import option_json, python_list
from failsoft.scoring.feature_server import Served

_FIELDS: dict[type, str] = {
    float: "double_val",
    int: "int64_val",
    bool: "bool_val",
    str: "string_val",
    bytes: "bytes_val",
    Decimal: "decimal_val",
}

type Features = Sequence[str] | FeatureService | str
type EntityRows = Sequence[Mapping[str, Any]] | Mapping[str, Any]


class OnlineFeatures(OnlineResponse):
    """Feast's `OnlineResponse`, with `to_dict`, `to_df` and `to_arrow`."""

    views: dict[str, dict[str, list[str | None]]] | None = None
    """If it is degraded: each view's `lookup` and `source`, with one entry for each row."""

    @property
    def degraded(self) -> bool:
        """Whether a fallback stood in for any row."""
        return self.views is not None


def body_for(
    features: Features, rows: EntityRows, full_names: bool, metadata: bool, policy: Any
) -> Body:
    """The request for the arguments of Feast's `get_online_features`."""
    if isinstance(rows, Sequence):
        if any(not isinstance(row, Mapping) or row.keys() != rows[0].keys() for row in rows):
            raise RequestError("All of `entity_rows` must be dicts with the same keys.")
        rows = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    service = features.name if isinstance(features, FeatureService) else features
    is_service = isinstance(service, str)
    return Body(
        {name: python_list(name, column) for name, column in rows.items()},
        service if isinstance(service, str) else None,
        Raw() if is_service else Raw(option_json(service)),
        full_names,
        metadata,
        Raw() if policy is None else Raw(option_json(policy)),
    )


def online_features(parsed: ParsedFeatures, served: Served, start: int) -> OnlineFeatures:
    """The answer to the request whose rows start at that row of the batch."""
    layout, count = parsed.shape.layout, len(parsed.request.ids[0])
    schema, rows, views = layout.selection.schema, slice(start, start + count), None
    present, no_times = ["PRESENT"] * count, [Timestamp()] * count
    statuses = [present] * len(schema.views)
    if served.provenance is not None:
        statuses, views = layout.statuses(served.provenance[rows])
    times = [list(map(_timestamp, each)) for each in served.times[:, rows].tolist()]
    message, stored = (
        GetOnlineFeaturesResponse(metadata=_metadata(layout.metadata)),
        served.values.take(rows),
    )
    add = message.results.add
    for ids in parsed.echoed:
        add(values=python_values_to_proto_values(ids), statuses=present, event_timestamps=no_times)
    for column in layout.selection.columns:
        view = schema.view_of_column[column]
        add(values=_messages(stored, column), statuses=statuses[view], event_timestamps=times[view])
    for values in computed_columns(served, start):
        add(values=values, statuses=present, event_timestamps=no_times)
    types = (value_type(schema.columns[column]) for column in layout.selection.columns)
    answer = OnlineFeatures(message, dict(zip(layout.selection.names, types, strict=False)))
    answer.views = views
    return answer


def _metadata(metadata: dict[str, Any]) -> Any:
    return metadata | {"feature_names": {"val": metadata["feature_names"]}}


def _messages(stored: Columns, column: int) -> list[Value]:
    feature, cells = stored.features[column], stored.cells(column)
    if feature.is_packed:
        return messages_of(cells)
    if feature.type == "timestamp":
        return [Value(unix_timestamp_val=int(it)) if it == it else Value() for it in cells.tolist()]
    return list(map(_message, python_column(feature, cells)))


def _message(value: Any) -> Value:
    """Feast's own conversion would take a column of empty texts for nulls."""
    if value is None or value != value:
        return Value()
    content: Any = str(value) if isinstance(value, Decimal) else value
    return Value(**{_FIELDS[type(value)]: content})


def _timestamp(seconds: float) -> Timestamp:
    whole, microseconds = divmod(round(seconds * 1e6), 10**6)
    return Timestamp(seconds=whole, nanos=microseconds * 1000)
