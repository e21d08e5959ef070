"""The part of a feature view that Feast's drivers read, so that serving needs no registry."""

from datetime import timedelta

from feast import FeatureView, Field, types
from feast.feature_view import DUMMY_ENTITY_FIELD
from feast.protos.feast.core.FeatureView_pb2 import FeatureViewSpec

from failsoft.core.schema import Schema, View

_FEAST_TYPES = {
    "float64": types.Float64,
    "float32": types.Float32,
    "decimal": types.Decimal,
    "int64": types.Int64,
    "int32": types.Int32,
    "bool": types.Bool,
    "timestamp": types.UnixTimestamp,
    "string": types.String,
    "bytes": types.Bytes,
}


def serialize_view(view: FeatureView) -> bytes:
    """The value for `View.definition`. It leaves out the sources, which may hold passwords."""
    spec = FeatureViewSpec(
        entities=view.entities,
        entity_columns=[each.to_proto() for each in view.entity_columns],
        features=[each.to_proto() for each in view.features],
        tags=view.tags,
    )
    return bytes(spec.SerializeToString(deterministic=True))


def feast_view(schema: Schema, view: View) -> FeatureView:
    """Without a recorded definition, it has no tags and no entity names."""
    table = FeatureView(name=view.feast_name, ttl=timedelta(seconds=view.ttl_seconds or 0))
    table.current_version_number = view.version
    if view.definition:
        spec = FeatureViewSpec.FromString(view.definition)
        table.entities, table.tags = list(spec.entities), dict(spec.tags)
        table.entity_columns = list(map(Field.from_proto, spec.entity_columns))
        table.features = list(map(Field.from_proto, spec.features))
        return table
    key_types = {key.name: key.type for key in schema.keys}
    keys = zip(view.join_keys, view.keys, strict=True)
    table.entity_columns = [_field(name, key_types[key]) for name, key in keys]
    table.entity_columns = table.entity_columns or [DUMMY_ENTITY_FIELD]
    table.features = [_field(each.feast_name, each.type) for each in view.features]
    return table


def _field(name: str, kind: str) -> Field:
    return Field(name=name, dtype=_FEAST_TYPES.get(kind, types.Invalid))
