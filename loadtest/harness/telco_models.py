"""Ordinary pipelines on Telco's rows, and their conversion to ONNX."""

import runpy
from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from lightgbm import LGBMClassifier
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from typer import Argument
from xgboost import XGBClassifier

EXAMPLE = Path(__file__).parents[2] / "examples" / "telco"
TelcoFile = Annotated[Path, Argument(exists=True, dir_okay=False, help="IBM's Telco churn file.")]

NUMBERS = ["tenure", "MonthlyCharges", "TotalCharges", "SeniorCitizen"]
CATEGORIES = [
    *("gender", "Partner", "Dependents", "PhoneService", "MultipleLines", "InternetService"),
    *("OnlineSecurity", "OnlineBackup", "DeviceProtection", "TechSupport", "StreamingTV"),
    *("StreamingMovies", "Contract", "PaperlessBilling", "PaymentMethod"),
]
INPUTS, LABEL = [*NUMBERS, *CATEGORIES, "bundle"], "Churn"

ESTIMATORS: dict[str, Callable[[], Any]] = {
    "xgboost": lambda: XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.05, n_jobs=1),
    "lightgbm": lambda: LGBMClassifier(n_estimators=300, learning_rate=0.05, n_jobs=1, verbose=-1),
    "forest": lambda: RandomForestClassifier(100, max_depth=12, random_state=0),
}


def read_telco(csv: Path) -> pd.DataFrame:
    rows: pd.DataFrame = runpy.run_path(str(EXAMPLE / "telco.py"))["load"](csv)
    return rows


def fit_pipeline(estimator: Any, rows: pd.DataFrame) -> Pipeline:
    columns = [
        ("numbers", make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
        ("categories", OneHotEncoder(handle_unknown="ignore", sparse_output=False), CATEGORIES),
        (
            "bundle",
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
            ["bundle"],
        ),
    ]
    return make_pipeline(ColumnTransformer(columns), estimator).fit(rows[INPUTS], rows[LABEL])


def pipeline_as_onnx(pipeline: Pipeline) -> bytes:
    """Convert it with one input for all numbers and one for all texts. That is the fastest."""
    columns = copy(pipeline[0])
    columns.transformers_ = [
        (name, step, list(map(INPUTS.index, names))) for name, step, names in columns.transformers_
    ]
    inputs = [
        ("numbers", FloatTensorType([None, len(NUMBERS)])),
        ("texts", StringTensorType([None, len(INPUTS) - len(NUMBERS)])),
    ]
    return _as_onnx(make_pipeline(columns, pipeline[-1]), pipeline[-1], inputs)


def estimator_as_onnx(estimator: Any) -> bytes:
    inputs = [("numbers", FloatTensorType([None, estimator.n_features_in_]))]
    return _as_onnx(estimator, estimator, inputs)


def _as_onnx(model: Any, estimator: Any, inputs: list[tuple[str, Any]]) -> bytes:
    for kind, converter in ((XGBClassifier, convert_xgboost), (LGBMClassifier, convert_lightgbm)):
        choices = {"nocl": [True, False], "zipmap": [True, False]}
        shapes = calculate_linear_classifier_output_shapes
        update_registered_converter(kind, kind.__name__, shapes, converter, options=choices)
    options = {id(estimator): {"zipmap": False}} if is_classifier(estimator) else None
    opsets = {"": 18, "ai.onnx.ml": 3}
    converted = convert_sklearn(model, initial_types=inputs, options=options, target_opset=opsets)
    return bytes(converted.SerializeToString())
