"""Random pipelines from every step that compiles, and rows with nulls and unseen categories."""

import warnings
from dataclasses import dataclass
from importlib.metadata import version
from random import Random

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from packaging.version import Version
from sklearn import ensemble, feature_selection, linear_model, model_selection, preprocessing, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier, XGBRegressor

from failsoft.core.columns import Columns
from failsoft.core.frames import frame_of
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.model.manifest import Manifest

_VERSION = Version(version("scikit-learn"))
NUMBERS = ["spend", "ratio", "visits", "age"]
CATEGORIES = ["city", "plan", "tier"]
TYPICAL = {"spend": 1.0, "ratio": 0.5, "visits": 2, "age": 30, "is_new": 0}
TYPICAL |= {"city": "c0", "plan": "free", "tier": 10}
_METHODS = ["sigmoid", "isotonic", "temperature" if Version("1.8") <= _VERSION else "sigmoid"]


def manifest_with(given_as=None, **fields):
    """`given_as` applies to the categories."""
    features = (
        Feature("spend", has_nulls=True),
        Feature("ratio", "float32"),
        Feature("visits", "int64"),
        Feature("age", "int32", has_nulls=True),
        Feature("is_new", "bool"),
        Feature("city", "string", has_nulls=True, given_as=given_as),
        Feature("plan", "string", given_as=given_as),
        Feature("tier", "int64", given_as=given_as if given_as == "category" else None),
    )
    inputs = tuple(feature.name for feature in reversed(features))
    schema = Schema((Key("id", "string"),), (View("all", ("id",), features),), inputs)
    return Manifest(schema=schema, auto=("reject",), example=TYPICAL, **fields)


def random_values(manifest, count, seed, *, surprises=0.0):
    """Numbers lie on a grid. `surprises` is the share of cells of a kind that training lacks."""
    random = np.random.default_rng(seed)

    def mixed(usual, others, share):
        cells = np.array(usual, object)
        rare = random.random(count) < share
        cells[rare] = random.choice(np.array(others, object), rare.sum())
        return cells.tolist()

    # Trees split halfway between two training values, so the finer grid has their thresholds.
    step = 8 if surprises else 4
    cities = [f"c{place}" for place in np.minimum(random.geometric(0.3, count) - 1, 11)]
    cells = [
        mixed(np.round(random.normal(0, 3, count) * step) / step, [None], 0.1),
        mixed(random.integers(0, 4 * step, count) / (4 * step), [None, 1e30], surprises),
        mixed(random.poisson(3, count), [None, 2.5, 2**60 + 1], surprises),
        mixed(random.integers(18, 60, count), [None], 0.1),
        random.integers(0, 2, count).tolist(),
        mixed(mixed(cities, [None], 0.1), ["Zürich", np.nan], surprises),
        mixed(random.choice(["free", "paid"], count).tolist(), ["", None], surprises),
        mixed(random.choice([10, 20, 30, 40], count), [25, None], surprises),
    ]
    return Columns.empty(manifest.columns, count).with_cells(enumerate(cells))


def training_rows(manifest, task, count=300):
    values = random_values(manifest, count, seed=0)
    spend, ratio, visits, age, is_new, city, plan, tier = np.nan_to_num(values.numbers, nan=5)
    signal = spend / 3 + ratio - visits / 3 + age / 30 + is_new + city % 3 - plan + tier % 20 / 10
    signal += np.random.default_rng(0).normal(0, 0.7, count)
    classes = {"binary": 2, "multiclass": 3}.get(task)
    labels = pd.qcut(signal, classes, labels=False) if classes else np.exp(signal / 3)
    return frame_of(values.select(manifest.input_columns)), labels


@dataclass
class Drawn:
    pipeline: object
    manifest: Manifest
    tolerance: float


def random_pipeline(seed):
    """Each kind of estimator and each task takes its turn. The rest is drawn."""
    random = Random(seed)
    kind = list(_ESTIMATORS)[seed % len(_ESTIMATORS)]
    task = ("binary", "multiclass", "regression")[seed // len(_ESTIMATORS) % 3]
    estimator = _ESTIMATORS[kind](random, task == "regression")
    if kind.endswith("on categories"):
        given_as, steps = "category", []
    else:
        given_as = random.choice([None, "text_with_nan"])
        steps = _preprocessing(random, task, given_as, kind)
    if task != "regression" and (random.random() < 0.3 or isinstance(estimator, LinearSVC)):
        estimator = CalibratedClassifierCV(estimator, method=random.choice(_METHODS), cv=2)
    pipeline = make_pipeline(*steps, estimator)
    if (wrapper := random.random()) < 0.1:
        pipeline = model_selection.GridSearchCV(pipeline, {}, cv=[(np.arange(300), np.arange(300))])
    elif wrapper < 0.3 and task == "binary":
        pipeline = model_selection.FixedThresholdClassifier(pipeline, threshold=0.3)
    manifest = manifest_with(
        given_as, positive_index=random.randrange(2) if task == "binary" else 1
    )
    with warnings.catch_warnings(action="ignore"):
        pipeline.fit(*training_rows(manifest, task))
    return Drawn(pipeline, manifest, 1e-6 if kind.startswith("xgboost") else 1e-9)


def _preprocessing(random, task, given_as, kind):
    takes_nan = kind not in ("linear", "boosting")
    is_dense = kind == "histogram" or (kind in ("tree", "forest") and random.random() < 0.7)
    keeps_nan = (
        takes_nan and (is_dense or kind in ("xgboost", "lightgbm")) and random.random() < 0.5
    )
    numbers = [_scaler(random)]
    if not keeps_nan:
        strategy = random.choice(["mean", "median", "most_frequent", "constant"])
        numbers.insert(0, SimpleImputer(strategy=strategy, add_indicator=random.random() < 0.5))
        if random.random() < 0.25:
            encode = random.choice(["ordinal", "onehot", "onehot-dense"])
            numbers.append(preprocessing.KBinsDiscretizer(4, encode=encode, strategy="uniform"))
    categories = [_encoder(random, task, keeps_nan)]
    if random.random() < 0.5:
        missing = np.nan if given_as else None
        strategy = random.choice(["most_frequent", "constant"])
        imputer = SimpleImputer(missing_values=missing, strategy=strategy, fill_value="unknown")
        categories.insert(0, imputer)
    has_imputer = len(categories) > 1
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(*numbers), NUMBERS),
            ("texts", make_pipeline(*categories), CATEGORIES[:2] if has_imputer else CATEGORIES),
        ],
        remainder=random.choice(["drop", "passthrough"]),
        sparse_threshold=0 if is_dense else random.choice([0, 1]),
        transformer_weights=random.choice([None, {"numbers": 0.5}]),
    )
    later = [
        preprocessing.StandardScaler(with_mean=False),
        preprocessing.MaxAbsScaler(),
        feature_selection.VarianceThreshold(),
        "passthrough" if keeps_nan else feature_selection.SelectKBest(_spread, k=5),
    ]
    return [Pipeline([("columns", columns), *(("later", it) for it in random.sample(later, 1))])]


def _spread(rows, labels):
    return np.asarray(abs(rows).sum(axis=0)).ravel()


def _scaler(random):
    return random.choice(
        [
            "passthrough",
            preprocessing.StandardScaler(with_std=random.random() < 0.7),
            preprocessing.MinMaxScaler(clip=random.random() < 0.5),
            preprocessing.MaxAbsScaler(),
            preprocessing.RobustScaler(with_centering=random.random() < 0.7),
        ]
    )


def _encoder(random, task, keeps_nan):
    rare = random.choice([{}, {"min_frequency": 15}, {"max_categories": 3}])
    missing = np.nan if keeps_nan else -2
    one_hot = preprocessing.OneHotEncoder(
        handle_unknown=random.choice(["error", "ignore", "infrequent_if_exist"]),
        drop=random.choice([None, "first", "if_binary"]),
        **rare,
    )
    lenient = {"handle_unknown": "use_encoded_value", "unknown_value": np.nan if keeps_nan else -1}
    options = random.choice([{}, lenient]) | rare
    ordinal = preprocessing.OrdinalEncoder(encoded_missing_value=missing, **options)
    target = preprocessing.TargetEncoder(target_type=task.replace("regression", "continuous"))
    return random.choice([one_hot, one_hot, ordinal, target])


def _linear(random, is_regressor):
    regressors = [linear_model.Ridge(), linear_model.Lasso(0.01), linear_model.PoissonRegressor()]
    classifiers = [
        linear_model.LogisticRegression(max_iter=20),
        linear_model.SGDClassifier("log_loss", alpha=1, random_state=0),
        LinearSVC(max_iter=20),
    ]
    return random.choice(regressors if is_regressor else classifiers)


def _tree(random, is_regressor):
    kind = tree.DecisionTreeRegressor if is_regressor else tree.DecisionTreeClassifier
    return kind(max_depth=random.choice([2, None]), random_state=0)


def _forest(random, is_regressor):
    regressors = [ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor]
    classifiers = [ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier]
    kinds = regressors if is_regressor else classifiers
    kind = random.choice(kinds if Version("1.6") <= _VERSION else kinds[:1])  # For NaN.
    return kind(random.choice([3, 17]), max_depth=random.choice([4, None]), random_state=0)


def _boosting(random, is_regressor):
    if is_regressor:
        return ensemble.GradientBoostingRegressor(n_estimators=6, random_state=0)
    return ensemble.GradientBoostingClassifier(n_estimators=6, random_state=0)


def _histogram(random, is_regressor):
    options = {"max_iter": 4, "min_samples_leaf": 1, "max_leaf_nodes": random.choice([8, 50, 80])}
    options["categorical_features"] = "from_dtype"
    if is_regressor:
        loss = random.choice(["squared_error", "poisson"])
        return ensemble.HistGradientBoostingRegressor(loss, **options)
    return ensemble.HistGradientBoostingClassifier(**options)


def _xgboost(random, is_regressor):
    options = {"n_estimators": 18, "max_depth": random.choice([3, 12]), "min_child_weight": 0}
    options |= {"n_jobs": 1, "enable_categorical": True, "missing": random.choice([np.nan, -1])}
    if is_regressor:
        return XGBRegressor(objective=random.choice(["reg:squarederror", "reg:gamma"]), **options)
    return XGBClassifier(**options)


def _lightgbm(random, is_regressor):
    options = {"n_estimators": 18, "num_leaves": random.choice([6, 100]), "min_child_samples": 1}
    options |= {"n_jobs": 1, "verbose": -1, "min_data_per_group": 5, "cat_smooth": 1}
    forest = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
    options |= random.choice([{}, {}, {"zero_as_missing": True}, {"use_missing": False}, forest])
    if is_regressor:
        return LGBMRegressor(objective=random.choice(["regression", "tweedie"]), **options)
    return LGBMClassifier(**options)


_ESTIMATORS = {
    "linear": _linear,
    "tree": _tree,
    "forest": _forest,
    "boosting": _boosting,
    "histogram": _histogram,
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "histogram on categories": _histogram,
    "xgboost on categories": _xgboost,
    "lightgbm on categories": _lightgbm,
}
