from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from failsoft_offline.reports.writing import render
from failsoft_offline.studies.errors import StudyError
from failsoft_offline.studies.pipeline.folds import ByTime, Shuffled
from failsoft_offline.studies.pipeline.grids import read_grid
from failsoft_offline.studies.pipeline.leaks import find_leaks
from failsoft_offline.studies.pipeline.report import page_of
from failsoft_offline.studies.pipeline.search import search
from failsoft_offline.studies.pipeline.serving_checks import check_serving
from failsoft_offline.studies.pipeline.study import QUICK, study_pipeline
from failsoft_offline.studies.pipeline.subject import Subject, seeded_pipeline

RANDOM = np.random.default_rng(0)
NOISE = pd.DataFrame(RANDOM.normal(size=(200, 300))).add_prefix("x")
FLIPS = RANDOM.integers(2, size=200)
ROWS = NOISE[["x0", "x1", "x2", "x3"]]
LABELS = (ROWS["x0"] + ROWS["x1"] + NOISE["x9"] > 0).to_numpy(int)
WITH_PLAN = ROWS.assign(plan=RANDOM.choice(["free", "pro"], 200).astype(object))
BRIEF = replace(QUICK, other_hold_outs=0)


def subject_of(pipeline, inputs=ROWS, labels=LABELS, measure="roc_auc", **more):
    splitter = Shuffled(labels, stratified=measure != "r2")
    return Subject(seeded_pipeline(pipeline), inputs, labels, measure, splitter, **more)


def plain():
    return Pipeline([("scale", StandardScaler()), ("model", LogisticRegression())])


def encoding(**options):
    columns = make_column_transformer(
        (OneHotEncoder(**options), ["plan"]), remainder=MinMaxScaler()
    )
    return make_pipeline(columns, LogisticRegression())


def test_a_leaking_selector_is_flagged_and_a_scaler_on_either_side_is_not():
    steps = StandardScaler(), SelectKBest(k=10), MinMaxScaler(), LogisticRegression()
    leaks = find_leaks(subject_of(make_pipeline(*steps), NOISE, FLIPS))
    assert [(leak.step, leak.flagged) for leak in leaks] == [
        ("standardscaler", False),
        ("selectkbest", True),
        ("minmaxscaler", False),
    ]
    assert leaks[1].inside.mean < 0.6 < 0.7 < leaks[1].outside.mean


def test_nested_steps_are_found_and_the_model_is_not_one():
    union = make_union(SelectKBest(k=2), make_pipeline(FunctionTransformer(), StandardScaler()))
    leaks = find_leaks(subject_of(make_pipeline(union, plain())))
    assert [leak.step for leak in leaks] == [
        "featureunion__selectkbest",
        "featureunion__pipeline__standardscaler",
        "pipeline__scale",
    ]


def test_a_search_gives_what_scikit_learn_gives_without_sharing_fits(tmp_path):
    (tmp_path / "grid.py").write_text(
        "from sklearn.preprocessing import MinMaxScaler\n"
        "GRID = {'scale': [MinMaxScaler(), 'passthrough'], 'features_kept': [1, 3],"
        " 'model__C': [0.01, 9]}"
    )
    subject = subject_of(plain(), labels=FLIPS)
    hold_out = subject.splitter.hold_outs(0)["seed 42"]
    ours = search(subject, read_grid(tmp_path / "grid.py", subject.pipeline), hold_out, most=8)

    folds = StratifiedKFold(5, shuffle=True, random_state=42)
    pipeline = Pipeline([("scale", None), ("keep", SelectKBest()), ("model", LogisticRegression())])
    grid = {"scale": [MinMaxScaler(), "passthrough"], "keep__k": [1, 3], "model__C": [0.01, 9]}
    theirs = GridSearchCV(pipeline, grid, cv=folds, scoring="roc_auc").fit(ROWS, FLIPS)
    expected = sorted(theirs.cv_results_["mean_test_score"], reverse=True)
    assert [each.on_all_rows for each in ours.candidates] == pytest.approx(expected)
    nested = cross_val_score(theirs, ROWS, FLIPS, cv=folds, scoring="roc_auc")
    assert ours.nested.folds == pytest.approx(nested)
    assert ours.winner_adds == pytest.approx(theirs.best_score_ - nested.mean())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("grid.toml", "\ufeffmodel__C = [1e-2, 3]\r\n"),
        ("GRID.JSON", '[{"model__C": [0.01]}, {"model__C": [3]}]'),
        ("grid.py", "import numpy\nGRID = {'model__C': numpy.array([0.01, 3])}"),
    ],
)
def test_a_grid_in_each_format(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_grid(tmp_path / name, plain()) == [{"model__C": 0.01}, {"model__C": 3}]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("grid.toml", "C = [1]", "Did you mean model__C?"),
        ("grid.toml", "model__C = 1", "a list of values"),
        ("grid.toml", "model__C = []", "non-empty"),
        ("grid.toml", "", "names no parameter"),
        ("grid.json", '{"model__C": [1],}', "line 1"),
        ("grid.json", f'{{"model__C": {[1] * 1001}}}', "1,001 combinations"),
        ("grid.py", "grid = {}", "does not define GRID"),
        ("grid.py", "import nothing_such", "nothing_such"),
        ("grid.csv", "", r"not a \.py, \.toml or \.json"),
    ],
    ids=range(9),
)
def test_a_wrong_grid_is_explained(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(StudyError, match=message):
        read_grid(tmp_path / name, plain())


def test_a_pipeline_or_a_candidate_that_fails_is_explained():
    with pytest.raises(StudyError, match=r"candidate of the grid fails.*'C' parameter"):
        study_pipeline(subject_of(plain()), BRIEF, [{"model__C": -1}])
    rare = WITH_PLAN.assign(plan=["rare", *WITH_PLAN["plan"][1:]])
    with pytest.raises(StudyError, match=r"unknown categories.*handle_unknown"):
        study_pipeline(subject_of(encoding(), rare), BRIEF)


def failures(subject):
    model = subject.fit(subject.pipeline, subject.all_rows)
    checks = check_serving(subject, model, subject.all_rows)
    return {(check.change, check.result) for check in checks if not check.passed}


def test_serving_checks_find_each_flaw():
    strict = subject_of(encoding(), WITH_PLAN, categorical=("plan",))
    assert failures(strict) == {("unseen_category", "error"), ("nan", "error")}
    by_position = subject_of(DecisionTreeClassifier(), takes_array=True)
    assert failures(by_position) == {("shuffled", "differs"), ("extra_column", "error")}
    forgiving = FunctionTransformer(lambda rows: rows.reindex(columns=ROWS.columns).fillna(0))
    assert failures(subject_of(make_pipeline(forgiving, LogisticRegression()))) == {
        ("missing_column", "differs"),
        ("saved", "error"),
    }


def test_a_changed_cell_keeps_the_dtype_that_the_pipeline_needs():
    typed = WITH_PLAN.assign(size=LABELS).astype({"plan": "category", "size": "category"})
    boosted = subject_of(LGBMClassifier(verbose=-1), typed, categorical=("plan", "size"))
    assert {change for change, _ in failures(boosted)}.isdisjoint({"unseen_category", "nan"})
    hours = FunctionTransformer(lambda rows: rows["at"].dt.hour.fillna(0).to_frame())
    times = pd.DataFrame({"at": pd.date_range("2024", periods=200, freq="h", tz="UTC")})
    assert ("nan", "error") not in failures(
        subject_of(make_pipeline(hours, LogisticRegression()), times)
    )


@pytest.mark.parametrize(
    ("subject", "at_least"),
    [
        (subject_of(make_pipeline(StandardScaler(), Ridge()), ROWS, LABELS + 0.0, "r2"), 0.3),
        (subject_of(plain(), ROWS, np.array([*"abc"])[LABELS + (ROWS["x0"] > 0)], "accuracy"), 0.6),
        (
            subject_of(DecisionTreeClassifier(max_depth=2), ROWS.mask(ROWS > 2), takes_array=True),
            0.6,
        ),
        (subject_of(encoding(sparse_output=False).set_output(transform="pandas"), WITH_PLAN), 0.8),
    ],
    ids=["regressor", "three classes", "bare model with NaN", "pandas output"],
)
def test_each_kind_of_pipeline_is_studied(subject, at_least):
    results = study_pipeline(subject, BRIEF)
    kept = results.features_kept.scores
    assert results.cross_validated.mean > at_least
    assert kept[1].mean < kept[2].mean
    assert not any(leak.flagged for leak in results.leaks)
    assert f"{kept[2].mean:.4f}" in render(page_of(results))


@given(st.integers(0, 11), st.integers(3, 40), st.integers(0, 8))
def test_a_shops_folds_learn_from_all_labels_that_were_known_and_no_other(first, count, others):
    months = np.repeat(np.datetime64("2020-01") + np.arange(first, first + count, dtype="m8[M]"), 2)
    known_on = months + np.timedelta64(30, "D")
    splitter = ByTime(months, max(1, round(count * 0.24)), timedelta(days=30))
    hold_outs = list(splitter.hold_outs(others).values())
    outer = [*hold_outs, *splitter.folds(np.arange(len(months)))]
    for train, test in [*outer, *(fold for it in outer for fold in splitter.folds(it.train))]:
        assert len(train)
        assert known_on[train].max() <= months[test].min()
    for train, test in outer:
        assert train.tolist() == np.flatnonzero(known_on <= months[test].min()).tolist()
    assert months[hold_outs[0].test].max() == months.max()
    assert len(hold_outs) <= 1 + others
