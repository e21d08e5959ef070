import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

from failsoft.workspace.settings import load_settings
from failsoft_offline.applications import application_of
from failsoft_offline.studies.errors import StudyError
from failsoft_offline.studies.pipeline.file_subject import _repeated_entities, file_subject
from failsoft_offline.studies.pipeline.study import QUICK, study_pipeline
from tests.offline.adopt.repos import INPUTS, TRAINING, plain_owner, plain_pipeline, users
from tests.offline.shop.shops import files_of


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    owner = plain_owner(tmp_path_factory.mktemp("owner"))
    owner.adopt(plain_pipeline(), TRAINING)
    return owner.workspace


@pytest.fixture(scope="module")
def application(workspace):
    return application_of(workspace, load_settings(workspace))


def saved(rows, folder):
    rows.to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv"


def test_a_study_only_reads_the_workspace_and_the_repo(workspace, application, tmp_path):
    before = files_of(workspace.root.parent)
    subject = application.pipeline_subject(QUICK, saved(TRAINING, tmp_path), None)
    results = study_pipeline(subject, QUICK)
    folds = StratifiedKFold(5, shuffle=True, random_state=42)
    expected = cross_val_score(
        plain_pipeline(), TRAINING[INPUTS], TRAINING["label"], cv=folds, scoring="roc_auc"
    )
    assert results.cross_validated.folds == pytest.approx(expected)
    assert ("unseen_category", "plan") in {(it.change, it.column) for it in results.serving}
    assert files_of(workspace.root.parent) == before


def test_a_frozen_model_is_not_evaluated_on_rows_that_it_knows(tmp_path):
    rows = users(400).assign(label=np.random.default_rng(0).integers(2, size=400))
    inputs, coins = rows[["spend", "visits"]], rows["label"]
    frozen = pytest.importorskip("sklearn.frozen")
    memorized = frozen.FrozenEstimator(DecisionTreeClassifier().fit(inputs, coins))
    owner = plain_owner(tmp_path)
    owner.adopt(CalibratedClassifierCV(memorized).fit(inputs, coins))
    subject = file_subject(owner.workspace, saved(rows, tmp_path), "label", most_rows=1000)
    assert subject.cross_validate(subject.pipeline).mean == pytest.approx(0.5, abs=0.1)


def test_the_rows_of_one_id_stay_on_one_side(workspace, tmp_path):
    rows = pd.concat([TRAINING] * 3, ignore_index=True).astype({"user_id": "Int64"})
    rows.loc[:2, "user_id"] = None
    subject = file_subject(workspace, saved(rows, tmp_path), None, most_rows=1000)
    for train, test in [*subject.folds, *subject.splitter.hold_outs(2).values()]:
        assert set(rows["user_id"][train].dropna()).isdisjoint(rows["user_id"][test].dropna())


def test_of_several_keys_the_one_with_most_values_stays_together():
    ids = pd.DataFrame({"city": np.repeat([1, 2], 12), "rider": np.tile(range(12), 2)})
    assert _repeated_entities(ids).tolist() == ids["rider"].tolist()


@pytest.mark.parametrize(
    ("rows", "message"),
    [(TRAINING[:20], "at least 25 rows"), (TRAINING.assign(label="yes"), "'no' has 0")],
)
def test_too_few_rows_are_refused(application, tmp_path, rows, message):
    with pytest.raises(StudyError, match=message):
        application.pipeline_subject(QUICK, saved(rows, tmp_path), None)


def test_what_an_adopted_workspace_lacks_is_named(application):
    with pytest.raises(StudyError, match="Give --data"):
        application.pipeline_subject(QUICK, None, None)
    with pytest.raises(StudyError, match="needs a shop's order lines"):
        application.shop_to_study()
