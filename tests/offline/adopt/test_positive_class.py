"""Which class a score is the probability of."""

import json

import joblib
import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from failsoft.errors import FailsoftError
from failsoft.model import repository
from failsoft.model.predictor import Predictor
from failsoft_offline.adopt.inputs import values_of
from failsoft_offline.adopt.scoring import score_entities
from failsoft_offline.replay.choices import Choices
from failsoft_offline.studies.pipeline.file_subject import file_subject
from failsoft_offline.studies.pipeline.serving_checks import check_serving
from tests.offline.adopt.repos import (
    IDS,
    INPUTS,
    TRAINING,
    batch,
    plain_pipeline,
    scores,
    sources,
    users,
)
from tests.offline.replay.replays import replay
from tests.running import failsoft

NUMBERS = TRAINING[["spend", "visits"]]
FRAUD = TRAINING.assign(label=np.where(TRAINING["label"] == "yes", "fraud", "legit"))
PIPELINE = plain_pipeline(rows=FRAUD)
CHANCE_OF_FRAUD = PIPELINE.predict_proba(FRAUD[INPUTS])[:, 0]


def fitted(model, first="fraud", second="legit"):
    return model.fit(NUMBERS, np.where(FRAUD["label"] == "fraud", first, second))


def served(owner):
    with owner.serving() as client:
        return scores(batch(client, IDS))


def store_as_format_1(workspace):
    for path in workspace.model_dir.rglob("manifest.json"):
        stored = json.loads(path.read_text())
        stored = {name: value for name, value in stored.items() if not name.startswith("positive")}
        auto = [step for step in stored["auto"] if step != "stale"]
        path.write_text(json.dumps(stored | {"format": 1, "auto": auto}))


def test_a_first_adopt_with_other_labels_stops_and_names_the_flag(owner):
    with pytest.raises(FailsoftError, match="--positive-class 'fraud' or --positive-class 'legit'"):
        owner.adopt(PIPELINE)
    assert not owner.workspace.root.exists()


def test_the_flag_sets_the_class_of_served_reduced_and_ranked_scores(owner):
    joblib.dump(PIPELINE, model := owner.root / "model.joblib")
    FRAUD.to_csv(rows := owner.root / "rows.csv", index=False)
    printed = failsoft(
        *("adopt", "--dir", owner.workspace.root, "--feast-repo", owner.repo),
        *("--feature-service", "scoring", "--model", model, "--positive-class", "fraud"),
        *("--training-data", rows, "--label", "label"),
    ).stdout
    assert "class 'fraud', against 'legit'" in printed
    assert served(owner) == pytest.approx(CHANCE_OF_FRAUD)
    assert score_entities(owner.workspace)["score"].to_numpy() == pytest.approx(CHANCE_OF_FRAUD)

    reduced = repository.load_model(owner.workspace.model_dir).reduced[frozenset(["account"])]
    usual_plan = FRAUD[INPUTS].assign(plan=FRAUD["plan"].mode()[0])
    with owner.serving() as client:
        results = batch(client, IDS + 1000, NUMBERS)
    assert "reduced" in sources(results)
    assert scores(results) == pytest.approx(reduced.predict_proba(usual_plan)[:, 0])


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=2),
    ],
)
def test_compiled_code_scores_the_first_class(owner, model):
    manifest = owner.adopt(fitted(model), positive_class="fraud").manifest
    predictor = Predictor.of(model, manifest)
    assert predictor.is_compiled
    expected = model.predict_proba(NUMBERS)[:, 0]
    assert predictor.predict(values_of(manifest.schema, FRAUD)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "positive"),
    [
        (fitted(FixedThresholdClassifier(LogisticRegression(), pos_label="fraud")), "fraud"),
        (fitted(FixedThresholdClassifier(LogisticRegression(), pos_label=0), 0, 1), 0),
        (
            fitted(
                make_pipeline(
                    StandardScaler(),
                    TunedThresholdClassifierCV(
                        LogisticRegression(), scoring=make_scorer(f1_score, pos_label="fraud"), cv=2
                    ),
                )
            ),
            "fraud",
        ),
        (fitted(LogisticRegression(), "YES", "no"), "YES"),
        (fitted(LogisticRegression(), "True", "false"), "True"),
        (fitted(LogisticRegression(), 1.0, 2.0), 1.0),
        (fitted(LogisticRegression(), True, False), True),
    ],
)
def test_without_the_flag_it_is_pos_label_or_a_word_for_yes(owner, model, positive):
    owner.adopt(model)
    expected = model.predict_proba(NUMBERS)[:, list(model.classes_).index(positive)]
    assert served(owner) == pytest.approx(expected)


def test_a_later_adopt_keeps_the_class_and_another_class_is_another_model(owner):
    first = owner.adopt(PIPELINE, positive_class="fraud").manifest
    assert owner.adopt(PIPELINE).manifest.id == first.id
    assert owner.adopt(PIPELINE, positive_class="legit").manifest.id != first.id
    assert served(owner) == pytest.approx(1 - CHANCE_OF_FRAUD)
    repository.rollback(owner.workspace.model_dir)
    assert served(owner) == pytest.approx(CHANCE_OF_FRAUD)

    (note,) = owner.adopt(fitted(LogisticRegression(), 0, 1)).notes
    assert note == "The positive class was 'fraud', which this model lacks. It is now 1."
    with pytest.raises(FailsoftError, match="--positive-class"):
        owner.adopt(PIPELINE)


def test_a_format_1_model_keeps_its_class_and_id_and_gains_stale(owner):
    old = owner.adopt(PIPELINE, FRAUD, positive_class="legit").manifest
    store_as_format_1(owner.workspace)
    newer = fitted(FixedThresholdClassifier(LogisticRegression(), pos_label="fraud"))
    assert "keeps its positive class 'legit'" in owner.adopt(newer).notes[0]
    assert served(owner) == pytest.approx(newer.predict_proba(NUMBERS)[:, 1])

    restored = repository.rollback(owner.workspace.model_dir)
    assert (restored.id, restored.format) == (old.id, 3)
    assert restored.auto == old.auto == ("snapshot", "stale", "reduced", "median")
    assert served(owner) == pytest.approx(1 - CHANCE_OF_FRAUD)


def test_a_format_1_model_without_training_data_keeps_its_auto(owner):
    owner.adopt(plain_pipeline())
    store_as_format_1(owner.workspace)
    assert repository.load_model(owner.workspace.model_dir).manifest.auto == ("snapshot", "reject")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PIPELINE, "no class 'spam'. Give --positive-class 'fraud' or"),
        (LinearRegression().fit(NUMBERS, NUMBERS["spend"]), "names none. Leave it out"),
        (LogisticRegression().fit(NUMBERS, TRAINING["plan"]), "names 3. Leave it out"),
    ],
)
def test_a_class_that_cannot_be_positive_is_refused(owner, model, message):
    with pytest.raises(FailsoftError, match=message):
        owner.adopt(model, positive_class="spam")


def test_replay_and_the_study_judge_the_positive_class(owner, tmp_path):
    owner.adopt(PIPELINE, FRAUD, positive_class="fraud")
    rows = users(200, seed=1)
    rows["label"] = np.where(rows["spend"] * rows["visits"] > 2, "fraud", "legit")
    rows.to_csv(data := tmp_path / "held_out.csv", index=False)
    chances = PIPELINE.predict_proba(rows[INPUTS])[:, 0]

    choices = Choices(scenarios=("row",), rates=("0.2",), policies=("auto",), seeds=1)
    results = replay(owner.workspace, choices, tmp_path / "out", data=data)
    assert results.data["positive"] == "fraud"
    expected = average_precision_score(rows["label"] == "fraud", chances)
    assert results.healthy_ap == pytest.approx(expected)
    assert results.recommendation.steps == ["snapshot", "stale", "reduced", "median"]

    subject = file_subject(owner.workspace, data, None, most_rows=1000)
    assert check_serving(subject, PIPELINE, subject.all_rows)[0].score == pytest.approx(chances[0])
    assert subject.evaluate(PIPELINE, subject.all_rows) > 0.8
