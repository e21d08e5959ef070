"""Three views of a customer, and the feature service that the churn model reads."""

from datetime import timedelta

from feast import Entity, FeatureService, FeatureView, Field, FileSource, ValueType
from feast.types import FeastType, Float64, Int64, String

customer = Entity(name="customer", join_keys=["customerID"], value_type=ValueType.STRING)
customers = FileSource(
    name="customers", path="data/customers.parquet", timestamp_field="event_timestamp"
)


def _view(name: str, texts: list[str], **numbers: FeastType) -> FeatureView:
    types = dict.fromkeys(texts, String) | numbers
    return FeatureView(
        name=name,
        entities=[customer],
        ttl=timedelta(days=365),
        schema=[Field(name=feature, dtype=dtype) for feature, dtype in types.items()],
        source=customers,
    )


profile = _view("profile", ["gender", "Partner", "Dependents"], SeniorCitizen=Int64)
services = _view(
    "services",
    [
        *("PhoneService", "MultipleLines", "InternetService", "OnlineSecurity", "OnlineBackup"),
        *("DeviceProtection", "TechSupport", "StreamingTV", "StreamingMovies", "bundle"),
    ],
)
billing = _view(
    "billing",
    ["Contract", "PaperlessBilling", "PaymentMethod"],
    tenure=Int64,
    MonthlyCharges=Float64,
    TotalCharges=Float64,
)

churn = FeatureService(name="churn", features=[profile, services, billing])
