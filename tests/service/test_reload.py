import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.features.snapshot import write_snapshot
from failsoft.model.repository import publish, rollback
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft_offline.jobs.private_redis import PrivateRedis
from tests.running import eventually
from tests.service.site import (
    ROWS,
    Site,
    expected_scores,
    fitted,
    lookups,
    random_rows,
    redis_store,
)

LOST = [{"kind": "error"}]


def refused(client):
    return client.get("/readyz").json()["refused"]


def test_models_are_swapped_under_load_and_each_answer_names_its_own(site):
    first = publish(site.workspace.model_dir, fitted()).id
    done = Event()

    def keep_asking():
        results = []
        while not done.is_set():
            results.append(client.score(len(results) % len(ROWS)))
        return results

    with site.serving() as client, ThreadPoolExecutor(2) as threads:
        askers = [threads.submit(keep_asking) for _ in range(2)]
        try:
            second = publish(site.workspace.model_dir, fitted(seed=1)).id
            eventually(lambda: client.score(1)["model"] == second)
            rollback(site.workspace.model_dir)
            eventually(lambda: client.score(1)["model"] == first)
        finally:
            done.set()
        results = [result for asker in askers for result in asker.result()]

    scores = {first: expected_scores(ROWS), second: expected_scores(ROWS, fitted(seed=1).pipeline)}
    assert {result["model"] for result in results} == {first, second}
    for result in results:
        assert result["score"] == pytest.approx(
            scores[result["model"]][result["user_id"]], abs=1e-12
        )


@pytest.mark.parametrize("damaged", ["pipeline.joblib", "manifest.json"])
def test_a_damaged_model_is_refused_until_it_is_repaired(site, caplog, damaged):
    with site.serving() as client:
        before = client.score(1)
        (site.workspace.model_dir / damaged).write_bytes(b"damaged")
        assert damaged in eventually(lambda: refused(client))["model"]
        assert client.score(1) == before
        assert client.get("/readyz").status_code == 200
        mended = publish(site.workspace.model_dir, fitted(seed=1))
        eventually(lambda: client.score(1)["model"] == mended.id)
        assert refused(client) == {}
    assert "reload_refused" in caplog.text


def test_a_snapshot_is_picked_up_and_replaced(site):
    newer = random_rows(10, seed=5)
    with site.serving_chaos() as client:
        for rows in (ROWS, newer):
            site.snapshot(rows)
            score = pytest.approx(expected_scores(rows)[1], abs=1e-12)
            eventually(lambda: client.score(1, faults=LOST)["score"] == score)  # noqa: B023
        assert len(list(site.workspace.state_dir.rglob("*.arrow"))) == 1


def test_a_deleted_snapshot_stays_in_use_and_is_reported(site):
    site.snapshot()
    with site.serving_chaos() as client:
        before = client.score(1, faults=LOST)
        site.workspace.snapshot_file.unlink()
        assert "was deleted" in eventually(lambda: refused(client))["snapshot"]
        assert client.score(1, faults=LOST) == before
        site.snapshot()
        eventually(lambda: not refused(client))


def test_deleted_settings_and_forgotten_ids_stay_in_use_and_are_reported(site):
    site.snapshot()
    site.workspace.settings_file.write_text(
        'policy = "own"\npolicies.own.steps = ["snapshot", "zero"]'
    )
    forgotten = Forgotten.of(site.workspace)
    forgotten.add("user_id", ["1"])
    forgotten.save(site.workspace)
    with site.serving_chaos() as client:
        site.workspace.settings_file.unlink()
        site.workspace.forgotten_file.unlink()
        eventually(lambda: refused(client).keys() == {"settings", "forgotten"})
        assert client.score(1, faults=LOST, explain=True)["features"]["spend"] == 0


def truncate(path):
    path.write_bytes(path.read_bytes()[:100])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(ROWS.loc["1", "spend"].tobytes())] ^= 1
    path.write_bytes(content)


def write_another_models(path):
    view = View("visits", ("user_id",), (Feature("recency"),))
    schema = Schema((Key("user_id", "string"),), (view,), ("recency",))
    write_snapshot(path, schema, {"visits": ROWS.reset_index()})


@pytest.mark.parametrize("damage", [truncate, flip_a_bit, write_another_models])
def test_a_damaged_snapshot_is_refused_and_the_old_one_stays(site, damage):
    site.snapshot()
    with site.serving_chaos() as client:
        before = client.score(1, faults=LOST)
        damage(site.workspace.snapshot_file)
        assert "failsoft snapshot" in eventually(lambda: refused(client))["snapshot"]
        assert client.score(1, faults=LOST) == before
    with site.serving() as client:
        assert client.get("/readyz").json()["snapshot"] is None
        assert "snapshot" in refused(client)


def test_a_policy_is_reloaded_and_a_wrong_one_refused(site):
    def spend():
        return client.score("nobody", explain=True)["features"]["spend"]

    with site.serving() as client:
        site.workspace.settings_file.write_text('policy = "sentinel"')
        eventually(lambda: spend() == -1)
        for wrong, cause in {'polcy = "zero"': "polcy", 'policy = "indicator"': "--gaps"}.items():
            site.workspace.settings_file.write_text(wrong)
            eventually(lambda: cause in refused(client).get("settings", ""))  # noqa: B023
            assert spend() == -1


def test_a_model_waits_until_the_policy_suits_it(site):
    site.workspace.settings_file.write_text('policy = "nan"')
    with site.serving() as client:
        logistic = publish(site.workspace.model_dir, fitted("logistic"))
        assert "`nan`" in eventually(lambda: refused(client))["model"]
        assert client.score(1)["model"] != logistic.id
        site.workspace.settings_file.write_text('policy = "median"')
        eventually(lambda: client.score(1)["model"] == logistic.id)
        assert refused(client) == {}


def test_a_store_that_moves_is_followed(site):
    with site.serving() as client, PrivateRedis() as empty:
        site.configure(redis_store(empty))
        eventually(lambda: lookups(client.score(1)) == {"not_found"})


def test_a_moved_workspace_serves_and_only_the_state_dir_is_written(site, tmp_path_factory):
    site.snapshot()
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    moved = Site(Workspace(shutil.move(site.workspace.root, elsewhere / "moved")), None)

    def files():
        return {path: path.stat().st_mtime_ns for path in moved.workspace.root.rglob("*")}

    before = files()
    with moved.serving(state_dir=elsewhere / "state") as client:
        assert lookups(client.score(1)) == {"ok"}
    assert files() == before


def test_a_new_store_is_used_only_once_it_answers(site):
    with site.serving() as client, PrivateRedis() as other:
        other.kill()
        site.configure(redis_store(other))
        assert "does not answer" in eventually(lambda: refused(client))["store"]
        assert lookups(client.score(1)) == {"ok"}
        other.start()
        eventually(lambda: lookups(client.score(1)) == {"not_found"})
        assert refused(client) == {}
