"""A churn pipeline for IBM's Telco sample data, with numbers, text and a step of its own.

The saved pipeline refers to `count_services`, so this folder must be on PYTHONPATH to load it.
"""

from pathlib import Path

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.pipeline import make_pipeline as chain
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

SEED = 42
FOLDS = StratifiedKFold(5, shuffle=True, random_state=SEED)

KEY, LABEL = "customerID", "Churn"
NUMBERS = ["tenure", "MonthlyCharges", "TotalCharges"]
SERVICES = [
    *("PhoneService", "MultipleLines", "InternetService", "OnlineSecurity", "OnlineBackup"),
    *("DeviceProtection", "TechSupport", "StreamingTV", "StreamingMovies"),
]
CONTRACTS = ["Month-to-month", "One year", "Two year"]
CATEGORIES = [
    *("gender", "SeniorCitizen", "Partner", "Dependents"),
    *("PaperlessBilling", "PaymentMethod", "InternetService"),
]
INPUTS = list(dict.fromkeys([*NUMBERS, *SERVICES, "Contract", *CATEGORIES, "bundle"]))


def load(csv: Path) -> pd.DataFrame:
    """The customers who have had a bill. The label is 1 for those who left."""
    rows = pd.read_csv(csv).query("tenure > 0").reset_index(drop=True)
    return rows.assign(
        TotalCharges=pd.to_numeric(rows["TotalCharges"]),
        bundle=rows[SERVICES].agg("|".join, axis=1),
        Churn=(rows[LABEL] == "Yes").astype(int),
    )


def split(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows, and the fifth that is held out."""
    train, held_out = train_test_split(rows, test_size=0.2, stratify=rows[LABEL], random_state=SEED)
    return train, held_out


def count_services(services: pd.DataFrame) -> pd.DataFrame:
    return services.isin(["Yes", "DSL", "Fiber optic"]).sum(axis=1).to_frame("services")


def make_pipeline() -> Pipeline:
    columns = [
        ("numbers", chain(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
        ("services", chain(FunctionTransformer(count_services), StandardScaler()), SERVICES),
        ("contract", OrdinalEncoder(categories=[CONTRACTS]), ["Contract"]),
        ("categories", OneHotEncoder(handle_unknown="ignore", drop="if_binary"), CATEGORIES),
        ("bundle", TargetEncoder(cv=FOLDS), ["bundle"]),
    ]
    return Pipeline(
        [("columns", ColumnTransformer(columns)), ("model", LogisticRegression(max_iter=2000))]
    )
