import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from failsoft.core.fills import column_statistics
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft_offline.evaluation.reduced import fit_reduced, losses


def schema_of(*features):
    views = tuple(View(f"{each.name}_view", ("id",), (each,)) for each in features)
    return Schema((Key("id", "string"),), views, tuple(each.name for each in features))


@pytest.mark.parametrize(("views", "models"), [(1, 0), (2, 2), (3, 6), (4, 14), (5, 5)])
def test_every_proper_subset_of_a_few_views_gets_a_model(views, models):
    assert len(set(losses(schema_of(*map(Feature, "abcde"[:views]))))) == models


def test_any_pipeline_is_refitted_without_a_view():
    schema = schema_of(Feature("plan", "string"), Feature("calls", "int64"))
    rows = pd.DataFrame({"plan": list("aabb") * 5 + ["a"], "calls": [0, 1] * 10 + [0]})
    labels = 10.0 * (rows["plan"] == "b") + rows["calls"]
    columns = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    pipeline = make_pipeline(columns, LinearRegression()).fit(rows, labels)
    reduced = fit_reduced(pipeline, schema, column_statistics(rows, schema.columns), rows, labels)
    for lost, held, kept in (("plan", "a", "calls"), ("calls", 0, "plan")):
        scores = reduced[frozenset([f"{lost}_view"])].predict(rows.assign(**{lost: held}))
        assert np.allclose(scores, labels.groupby(rows[kept]).transform("mean"))
    assert np.allclose(pipeline.predict(rows), labels)
