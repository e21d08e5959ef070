"""Small pipelines that show which steps leak, measured as in `failsoft study pipeline`."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import typer
from grid import RARE_GROUPED
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.pipeline import make_pipeline as chain
from sklearn.preprocessing import StandardScaler
from telco import INPUTS, LABEL, NUMBERS, load, make_pipeline

from failsoft_offline.reports.formatting import number
from failsoft_offline.reports.page import Table
from failsoft_offline.studies.pipeline.folds import Shuffled
from failsoft_offline.studies.pipeline.leaks import Leak, find_leaks
from failsoft_offline.studies.pipeline.subject import Measure, Subject, seeded_pipeline

CsvFile = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]


class LabelMeans(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Each value's mean label, with neither the target encoder's shrinking nor its inner folds."""

    def fit(self, column: pd.DataFrame, labels: Any) -> Self:
        self.means_ = pd.Series(labels).groupby(column.iloc[:, 0].to_numpy()).mean()
        self.overall_ = np.mean(labels)
        return self

    def transform(self, column: pd.DataFrame) -> pd.DataFrame:
        return column.iloc[:, 0].map(self.means_).fillna(self.overall_).to_frame()


def show(telco: CsvFile, titanic: CsvFile) -> None:
    """Print what three steps add when fitted on all rows, and what `bundle` is worth."""
    rows = load(telco)
    leaks = {
        "Telco: scaler": scaler(rows),
        "Titanic: imputer": imputer(pd.read_csv(titanic)),
        "Telco: label means by bundle": bundle_means(rows),
        "Coin flips: best 20 of 2,000 (accuracy)": coin_flips(),
    }
    cells = [
        (name, number(it.inside.mean), number(it.outside.mean), number(it.adds, 6), str(it.flagged))
        for name, it in leaks.items()
    ]
    header = ("Step", "Within folds", "On all rows", "Added", "Flagged")
    typer.echo(Table(header, cells).as_markdown() + "\n")
    scores = [(name, number(score)) for name, score in treatments(rows).items()]
    typer.echo(Table(("Telco", "ROC-AUC"), scores).as_markdown())


def scaler(rows: pd.DataFrame) -> Leak:
    return find_leaks(_subject(_plain(), rows[NUMBERS], rows[LABEL]))[1]


def imputer(passengers: pd.DataFrame) -> Leak:
    inputs = passengers[["Age", "Fare", "Pclass", "SibSp", "Parch"]]
    return find_leaks(_subject(_plain(), inputs, passengers["Survived"]))[0]


def bundle_means(rows: pd.DataFrame) -> Leak:
    pipeline = _numbers_and_bundle().set_params(columns__bundle=LabelMeans())
    return find_leaks(_subject(pipeline, rows[INPUTS], rows[LABEL]))[-1]


def coin_flips() -> Leak:
    """Nothing can be learnt here, so any accuracy over a half is the leak."""
    random = np.random.default_rng(0)
    noise, flips = pd.DataFrame(random.normal(size=(200, 2000))), random.integers(0, 2, 200)
    pipeline = chain(SelectKBest(k=20), LogisticRegression(max_iter=2000))
    return find_leaks(_subject(pipeline, noise, flips, "accuracy"))[0]


def treatments(rows: pd.DataFrame) -> dict[str, float]:
    subject = _subject(make_pipeline(), rows[INPUTS], rows[LABEL])
    pipelines = {
        "the three numbers": _numbers_and_bundle().set_params(columns__bundle="drop"),
        "the three numbers, bundle target-encoded": _numbers_and_bundle(),
        "everything, bundle target-encoded": make_pipeline(),
        "everything, bundle one-hot": make_pipeline().set_params(columns__bundle=RARE_GROUPED),
        "everything but bundle": make_pipeline().set_params(columns__bundle="drop"),
    }
    return {name: subject.cross_validate(pipeline).mean for name, pipeline in pipelines.items()}


def _plain() -> Pipeline:
    return chain(
        SimpleImputer(strategy="median"), StandardScaler(), LogisticRegression(max_iter=2000)
    )


def _numbers_and_bundle() -> Pipeline:
    others = ("services", "contract", "categories")
    return make_pipeline().set_params(**{f"columns__{name}": "drop" for name in others})


def _subject(
    pipeline: Pipeline, inputs: pd.DataFrame, labels: Any, measure: Measure = "roc_auc"
) -> Subject:
    labels = np.asarray(labels)
    return Subject(seeded_pipeline(pipeline), inputs, labels, measure, Shuffled(labels))


if __name__ == "__main__":
    typer.run(show)
