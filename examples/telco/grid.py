"""81 variants of the Telco pipeline, for `failsoft study pipeline --grid`."""

from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from telco import FOLDS

RARE_GROUPED = OneHotEncoder(
    min_frequency=20, handle_unknown="infrequent_if_exist", sparse_output=False
)

GRID = {
    "columns__numbers__standardscaler": [StandardScaler(), MinMaxScaler(), RobustScaler()],
    "columns__bundle": [TargetEncoder(cv=FOLDS), RARE_GROUPED, "drop"],
    "features_kept": [8, 12, "all"],
    "model__alpha": [1 / 0.03, 1 / 0.3, 1 / 3],
}
