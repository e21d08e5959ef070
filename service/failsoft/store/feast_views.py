"""The part of a feature view that Feast's drivers read, so that serving needs no registry."""

from datetime import timedelta

from feast import FeatureView, Field
from feast.feature_view import DUMMY_ENTITY_FIELD
from feast.protos.feast.core.FeatureView_pb2 import FeatureViewSpec
from feast.types import from_value_type

from failsoft.core.packed import value_type
from failsoft.core.schema import Feature, Schema, View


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
    key_fields = [_field(Feature(name, key_types[key])) for name, key in keys]
    table.entity_columns = key_fields or [DUMMY_ENTITY_FIELD]
    table.features = list(map(_field, view.features))
    return table


def pinned_version(view: View) -> int | None:
    return view.version if view.version or view.name.endswith("@v0") else None


def view_reference(view: View) -> str:
    """What a request to Feast calls the view."""
    version = pinned_version(view)
    return view.feast_name if version is None else f"{view.feast_name}@v{version}"


def _field(feature: Feature) -> Field:
    return Field(name=feature.feast_name, dtype=from_value_type(value_type(feature)))
