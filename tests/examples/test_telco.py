"""The published figures are those of "Putting It All Together in Pipelines"."""

import importlib
import io
import pickle
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from failsoft_offline.adopt.adopt import TrainingData, adopt
from tests.offline.adopt.repos import Owner, batch, check_served

pytest.importorskip("sklearn", "1.9", "The example gives TargetEncoder its folds.")

EXAMPLE = Path(__file__).parents[2] / "examples" / "telco"
CUSTOMER = "0604-THJFP"


@pytest.fixture(scope="module")
def example(shared_data, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        telco, build = map(importlib.import_module, ("telco", "build"))
        owner = Owner(tmp_path_factory.mktemp("telco"))
        rows = telco.load(shared_data / "telco_churn.csv")
        train, held_out = telco.split(rows)
        auc = build.fit(rows, owner.root)
        pipeline = joblib.load(owner.root / "pipeline.joblib")
        yield SimpleNamespace(**locals())


def test_the_roc_auc_figures(example):
    assert (len(example.rows), example.rows["bundle"].nunique()) == (7032, 322)
    figures = [*example.build.cross_validate(example.rows).values(), example.auc]
    assert figures == pytest.approx([0.8087, 0.8416, 0.8360], abs=0.0005)


def test_the_published_scores_over_http_and_every_other_customers(example):
    owner, root = example.owner, example.owner.root
    example.build.make_feature_repo(example.rows, owner.repo, None)
    training = TrainingData(root / "train.csv", "Churn")
    adopted = adopt(owner.workspace, owner.repo, "churn", root / "pipeline.joblib", training)
    assert (adopted.reduced_models, adopted.notes) == (6, [])
    cases = [
        ({}, "auto", 0.0154),
        ({"PaymentMethod": "Crypto"}, "auto", 0.0211),
        ({"bundle": "unheard of"}, "auto", 0.0210),
        ({"TotalCharges": None}, "nan", 0.0064),
    ]
    ids = example.rows[["customerID"]]
    with owner.serving() as client:
        for features, policy, published in cases:
            body = {"customerID": CUSTOMER, "features": features, "policy": policy}
            score = client.post("/v1/score", json=body).json()["score"]
            assert score == pytest.approx(published, abs=0.00005)
        lost = client.post("/v1/score", json={"customerID": "nobody", "policy": "nan"})
        assert (lost.status_code, "unknown categories [nan]" in lost.text) == (422, True)
        metrics = client.get("/metrics").text
        assert batch(client, pd.DataFrame({"customerID": ["nobody"]}))[0]["degraded"]
    for feature in ("PaymentMethod", "bundle"):
        assert f'failsoft_unseen_categories_total{{feature="{feature}"}} 1' in metrics
    check_served(owner, ids, example.pipeline.predict_proba(owner.sdk_values("churn", ids))[:, 1])


def test_the_other_serving_cases_on_the_pipeline(example):
    pipeline, inputs = example.pipeline, example.telco.INPUTS
    row = example.held_out[:1]
    assert row["customerID"].item() == CUSTOMER
    score = pipeline.predict_proba(row[inputs])
    assert np.array_equal(pipeline.predict_proba(row[inputs[::-1]].assign(extra=1)), score)
    with pytest.raises(ValueError, match="Contract"):
        pipeline.predict_proba(row[inputs].drop(columns="Contract"))
    joblib.dump(pipeline, saved := io.BytesIO())
    assert np.array_equal(joblib.load(io.BytesIO(saved.getvalue())).predict_proba(row), score)

    counter = "columns__services__functiontransformer__func"
    with pytest.raises((pickle.PicklingError, AttributeError)):
        pickle.dumps(clone(pipeline).set_params(**{counter: lambda rows: rows}))
    strict = clone(pipeline).set_params(
        columns__categories__handle_unknown="error", columns__numbers__simpleimputer="passthrough"
    )
    strict.fit(example.train[inputs], example.train["Churn"])
    with pytest.raises(ValueError, match="unknown categories"):
        strict.predict_proba(row.assign(PaymentMethod="Crypto"))
    with pytest.raises(ValueError, match="NaN"):
        strict.predict_proba(row.assign(TotalCharges=np.nan))
