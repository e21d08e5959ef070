import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from failsoft.core.fills import column_statistics
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.model import repository
from failsoft.model.manifest import Manifest, Model
from failsoft.model.runner import Runner
from failsoft_offline.adopt.inputs import values_of
from failsoft_offline.evaluation.reduced import fit_reduced, losses, rows_to_fit_on


def schema_of(*views):
    """Each argument lists the features of one view, which is named after the first."""
    views = tuple(View(each[0].name, ("id",), tuple(each)) for each in views)
    inputs = tuple(feature.name for view in views for feature in view.features)
    return Schema((Key("id", "string"),), views, inputs)


def reduced_of(pipeline, schema, rows, **fields):
    statistics = column_statistics(rows, schema.columns)
    manifest = Manifest(schema=schema, auto=("median",), statistics=statistics, **fields)
    runner = Runner.load(model := Model(manifest, pipeline))
    reduced = fit_reduced(
        model, values_of(schema, rows), lambda it: runner.predict_now(it, None).scores
    )
    return Model(manifest, pipeline, reduced)


def served_without(view, model, rows):
    """The scores of the full model, and of the reduced one."""
    runner, schema = Runner.load(model), model.manifest.schema
    route = 1 + list(model.reduced).index(frozenset([view]))
    held = values_of(schema, rows.assign(**{view: model.manifest.typical_row[view]}))
    full = runner.predict_now(values_of(schema, rows), None).scores
    return full, runner.predict_now(held, np.full(len(rows), route)).scores


@pytest.mark.parametrize(("views", "models"), [(1, 0), (2, 2), (3, 6), (4, 14), (5, 5)])
def test_every_proper_subset_of_a_few_views_gets_a_model(views, models):
    assert len(set(losses(schema_of(*([Feature(name)] for name in "abcde"[:views]))))) == models


@pytest.mark.parametrize(
    ("last", "cuts", "positive_index"),
    [
        (LinearRegression(), None, 1),
        (LogisticRegression(), [2], 1),
        (LogisticRegression(), [2], 0),
        (LogisticRegression(), [1, 3], 1),
    ],
)
def test_it_gives_the_mean_score_of_the_rows_that_look_alike(last, cuts, positive_index):
    random = np.random.default_rng(0)
    level = random.integers(0, 3, 1500)
    rows = pd.DataFrame({"plan": np.array(["b", "c", "a"])[level]})
    rows["calls"] = level + random.integers(0, 2, len(rows))
    amounts = rows["calls"] + random.normal(size=len(rows))
    columns = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    pipeline = make_pipeline(columns, last).fit(
        rows, np.digitize(amounts, cuts) if cuts else amounts
    )
    schema = schema_of([Feature("plan", "string")], [Feature("calls", "int64")])
    model = reduced_of(pipeline, schema, rows, positive_index=positive_index)
    full, reduced = served_without("calls", model, rows)
    expected = pd.DataFrame(full).groupby(rows["plan"]).transform("mean").to_numpy()
    assert reduced.reshape(expected.shape) == pytest.approx(expected, abs=0.03)
    assert reduced.ndim == 1 or reduced.sum(axis=1) == pytest.approx(1)


class Ageing:
    def predict(self, rows):
        return rows["days"].to_numpy()


def test_it_learns_from_timestamps():
    rows = pd.DataFrame({"days": np.tile([0.0, 10.0], 100)})
    rows["since"] = pd.to_datetime(rows["days"], unit="D", utc=True)
    schema = schema_of([Feature("days")], [Feature("since", "timestamp")])
    full, reduced = served_without("days", reduced_of(Ageing(), schema, rows), rows)
    assert reduced == pytest.approx(full, abs=0.05)


def test_the_full_model_stands_in_where_trees_are_further_off(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 21))).add_prefix("x")
    first, *others = map(Feature, rows)
    pipeline = LinearRegression().fit(rows, rows.sum(axis=1))
    repository.publish(tmp_path, reduced_of(pipeline, schema_of([first], others), rows))
    model = repository.load_model(tmp_path)
    assert model.reduced[frozenset(["x0"])] is model.pipeline
    full, reduced = served_without("x0", model, rows)
    assert reduced == pytest.approx(full - rows["x0"] + rows["x0"].median())


def test_many_wide_views_are_fitted_on_fewer_rows():
    def rows_for(views):
        features = ([Feature(f"x{view}_{at}") for at in range(10)] for view in range(views))
        model = Model(Manifest(schema=schema_of(*features), auto=("median",)), LinearRegression())
        return len(rows_to_fit_on(model, 1_000_000))

    assert (rows_for(2), rows_for(25)) == (100_000, 2_000)
