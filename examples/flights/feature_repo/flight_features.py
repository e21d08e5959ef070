"""Two views that are pushed every five minutes, one that is written at midnight, and a service."""

from datetime import timedelta

from feast import Entity, FeatureService, FeatureView, Field, FileSource, PushSource, ValueType
from feast.types import Float64, Int64

origin = Entity(name="origin", value_type=ValueType.STRING)
carrier = Entity(name="carrier", value_type=ValueType.STRING)
dest = Entity(name="dest", value_type=ValueType.STRING)


def _history(name: str) -> FileSource:
    path = f"data/{name}.parquet"
    return FileSource(name=f"{name}_history", path=path, timestamp_field="event_timestamp")


def _delays(name: str) -> list[Field]:
    return [Field(name=f"{name}_{each}", dtype=Float64) for each in ("delay", "late_share")]


def _pushed(name: str, entity: Entity) -> FeatureView:
    return FeatureView(
        name=name,
        entities=[entity],
        ttl=timedelta(days=2),
        schema=[*_delays(name), Field(name=f"{name}_waiting", dtype=Int64)],
        source=PushSource(name=f"{name}_push", batch_source=_history(name)),
    )


airport = _pushed("airport", origin)
airline = _pushed("airline", carrier)
route = FeatureView(
    name="route",
    entities=[carrier, origin, dest],
    ttl=timedelta(days=7),
    schema=_delays("route"),
    source=_history("route"),
)

delays = FeatureService(name="delays", features=[airport, airline, route])
