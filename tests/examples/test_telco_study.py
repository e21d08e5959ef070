"""The published figures are those of "Putting It All Together in Pipelines".

The search over the grid of 81 takes too long for here. docs/studies.md has its command.
"""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from failsoft_offline.studies.pipeline.folds import Shuffled
from failsoft_offline.studies.pipeline.grids import read_grid
from failsoft_offline.studies.pipeline.study import FULL, study_pipeline
from failsoft_offline.studies.pipeline.subject import Subject, seeded_pipeline

pytest.importorskip("sklearn", "1.10", "The example's grid sets LogisticRegression's alpha.")

EXAMPLE = Path(__file__).parents[2] / "examples" / "telco"


def published(figures):
    return pytest.approx(figures, abs=0.0005)


@pytest.fixture(scope="module")
def example(shared_data):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        telco, cases = map(importlib.import_module, ("telco", "cases"))
        rows = telco.load(shared_data / "telco_churn.csv")
        yield SimpleNamespace(telco=telco, cases=cases, rows=rows)


def test_the_study(example):
    telco, labels = example.telco, example.rows["Churn"].to_numpy()
    pipeline, inputs = seeded_pipeline(telco.make_pipeline()), example.rows[telco.INPUTS]
    categorical = ("PaymentMethod", "bundle", "Contract")
    subject = Subject(
        pipeline, inputs, labels, "roc_auc", Shuffled(labels), categorical=categorical
    )
    results = study_pipeline(subject, FULL)

    figures = [results.cross_validated.mean, results.hold_out.held_out, results.gap_deviation]
    assert figures == published([0.8416, 0.8360, 0.0113])
    kept = [results.features_kept.scores[count].mean for count in (3, 5, 8, 12, 18)]
    assert kept == published([0.8205, 0.8348, 0.8395, 0.8418, 0.8416])
    assert [leak.step for leak in results.leaks if leak.flagged] == ["columns__bundle"]

    checks = {(check.change, check.column): check for check in results.serving}
    scores = {
        ("none", None): 0.0154,
        ("unseen_category", "PaymentMethod"): 0.0211,
        ("unseen_category", "bundle"): 0.0210,
        ("nan", "TotalCharges"): 0.0064,
    }
    assert {name: checks[name].score for name in scores} == published(scores)
    assert {checks[it, None].result for it in ("shuffled", "extra_column", "saved")} == {"same"}
    assert "bundle" in checks["missing_column", "bundle"].error
    assert {check.column for check in results.serving if not check.passed} == {"Contract"}
    assert len(read_grid(EXAMPLE / "grid.py", pipeline)) == 81


def test_the_cases(example, shared_data):
    cases, rows = example.cases, example.rows
    harmless = [cases.scaler(rows), cases.imputer(pd.read_csv(shared_data / "titanic.csv"))]
    assert [leak.adds for leak in harmless] == published([0.000001, 0.0001])
    assert not any(leak.flagged for leak in harmless)
    means, flips = cases.bundle_means(rows), cases.coin_flips()
    assert (means.flagged, means.outside.mean) == (True, published(0.8450))
    assert (flips.flagged, flips.adds) == (True, pytest.approx(0.27, rel=0.05))
    scores = list(cases.treatments(rows).values())
    assert scores == published([0.8087, 0.8249, 0.8416, 0.8415, 0.8399])
