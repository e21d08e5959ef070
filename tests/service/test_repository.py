import json

import joblib
import pytest

from failsoft.errors import ModelError
from failsoft.model import repository
from failsoft.model.repository import current_manifest, load_model, publish, rollback
from tests.service.site import ROWS, expected_scores, fitted


def test_rollback_restores_the_pipeline_its_statistics_and_its_reduced_models(tmp_path):
    first = publish(tmp_path, fitted())
    publish(tmp_path, fitted(seed=1))
    assert rollback(tmp_path) == first

    model = load_model(tmp_path)
    assert model.manifest.statistics == fitted().manifest.statistics
    assert model.reduced.keys() == fitted().reduced.keys()
    plain = joblib.load(tmp_path / "pipeline.joblib")
    assert (expected_scores(ROWS, plain) == expected_scores(ROWS)).all()
    with pytest.raises(ModelError, match="no model before"):
        rollback(tmp_path)


def test_publishing_the_current_model_again_keeps_the_way_back(tmp_path):
    first = publish(tmp_path, fitted())
    assert publish(tmp_path, fitted(seed=1)) == publish(tmp_path, fitted(seed=1))
    assert rollback(tmp_path).id == first.id


class KilledError(Exception):
    pass


@pytest.mark.parametrize(
    ("command", "writes"), [*(("publish", n) for n in range(5)), ("rollback", 0), ("rollback", 1)]
)
def test_a_command_killed_between_two_writes_leaves_a_model_and_can_be_rerun(
    tmp_path, monkeypatch, command, writes
):
    ids = [publish(tmp_path, fitted(seed=seed)).id for seed in (0, 1)]
    run = {
        "publish": lambda: publish(tmp_path, fitted(seed=2)),
        "rollback": lambda: rollback(tmp_path),
    }[command]
    left, write = iter(range(writes)), repository.replace_bytes

    def write_until_killed(path, content):
        if next(left, None) is None:
            raise KilledError
        write(path, content)

    with monkeypatch.context() as patched:
        patched.setattr(repository, "replace_bytes", write_until_killed)
        with pytest.raises(KilledError):
            run()
    assert load_model(tmp_path).manifest.id in ids
    finished = run()
    assert current_manifest(tmp_path) == finished
    assert (finished.previous, finished.id == ids[0]) == (
        (ids[1], False) if command == "publish" else (None, True)
    )


def test_only_the_last_five_models_are_kept(tmp_path):
    ids = [publish(tmp_path, fitted("logistic", seed)).id for seed in range(7)]
    assert {path.name for path in (tmp_path / "versions").iterdir()} == set(ids[-5:])


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 4}, "Upgrade failsoft"), ({"nullable": ["spend"]}, "not the file")],
)
def test_a_newer_or_edited_manifest_is_refused(tmp_path, change, cause):
    publish(tmp_path, fitted())
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path)
