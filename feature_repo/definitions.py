"""The shop's features in Feast. `failsoft ingest` computes them and writes the source."""

from datetime import timedelta

from feast import Entity, FeatureService, FeatureView, Field, FileSource, ValueType
from feast.types import Float64, String

TTL = timedelta(days=45)

customer = Entity(name="customer", join_keys=["customer_id"], value_type=ValueType.STRING)

customer_features = FileSource(
    name="customer_features",
    path="data/customer_features.parquet",
    timestamp_field="event_timestamp",
    description="One row per customer, from the order lines strictly before its event time.",
)

customer_activity = FeatureView(
    name="customer_activity",
    entities=[customer],
    ttl=TTL,
    source=customer_features,
    schema=[
        Field(name="customer_id", dtype=String),
        Field(name="recency_days", dtype=Float64, description="Days since the last line."),
        Field(name="tenure_days", dtype=Float64, description="Days since the first line."),
    ],
)

customer_history = FeatureView(
    name="customer_history",
    entities=[customer],
    ttl=TTL,
    source=customer_features,
    schema=[
        Field(name="customer_id", dtype=String),
        Field(name="frequency", dtype=Float64, description="Distinct orders, without returns."),
        Field(name="money", dtype=Float64, description="Amount spent, less returns."),
        Field(name="return_share", dtype=Float64, description="Share of lines that are returns."),
        Field(name="products", dtype=Float64, description="Distinct products bought."),
    ],
)

repurchase = FeatureService(name="repurchase", features=[customer_activity, customer_history])
