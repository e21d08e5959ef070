"""Replays of a simulated shop, from choices to the two files."""

import html
import json
import shlex
import shutil
import tomllib
from dataclasses import replace

import numpy as np
import pytest
import redis
from sklearn.metrics import average_precision_score

from failsoft.errors import StoreError
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings
from failsoft_offline.evaluation.train_options import Gaps
from failsoft_offline.replay import private_store, running
from failsoft_offline.replay.arms import ReplayError, Setup, Training
from failsoft_offline.replay.choices import Choices
from failsoft_offline.replay.recommendation import simplest
from failsoft_offline.replay.scorer import ReplayScorer
from failsoft_offline.shop import replay_source
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.features import CUTOFF, FEATURES, LABEL
from failsoft_offline.shop.gaps import who_fails
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.models import fit_model, healthy_scores
from failsoft_offline.shop.training import load_history, train
from tests.offline.replay.replays import replay

SLICE = {"scenarios": ("row",), "rates": ("0.2",), "trained": ("clean",), "seeds": 2}
FILLS = Choices(policies=("zero", "sentinel"), **SLICE)


@pytest.fixture(scope="module")
def fills(small_shop, tmp_path_factory):
    return replay(small_shop.workspace, FILLS, tmp_path_factory.mktemp("fills"))


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_loss_is_what_scikit_learn_alone_works_out(small_shop, fills):
    history = load_history(small_shop)
    test, schema = history.at(history.split.test), load_definitions().schema

    def ap(model, rows):
        months = rows.assign(score=healthy_scores(model, rows)).groupby(CUTOFF)
        return np.mean([average_precision_score(it[LABEL], it["score"]) for _, it in months])

    figures = []
    for seed in range(2):
        model = fit_model(history.at(history.split.train), schema, seed=seed, reduced=False)
        zeroed = test.copy()
        zeroed.loc[who_fails(test, "row", 0.2, seed), list(FEATURES)] = 0
        figures.append((ap(model, test), ap(model, test) - ap(model, zeroed)))
    assert (fills.healthy_ap, fills.arms[0].ap_loss) == pytest.approx(np.mean(figures, axis=0))
    assert fills.ceiling.ap >= fills.healthy_ap - fills.arms[0].ap_loss - 0.002


def test_policies_that_cannot_be_told_apart_are_said_to_be(fills):
    assert [rival.tied for rival in fills.recommendation.rivals] == [True, True]
    assert "cannot be told apart" in fills.recommendation.reason
    assert "`auto`, was not replayed" in fills.recommendation.reason
    assert fills.recommendation.chosen_on == "validation"


@pytest.mark.parametrize(("loss_of_auto", "picked"), [(1.01, "auto"), (1.3, "median")])
def test_a_tie_does_not_beat_a_simpler_policy_that_loses_less(loss_of_auto, picked):
    steps = {"reduced,mean": ["reduced", "mean"], "median": ["median"], "auto": ["reduced", "nan"]}
    best, median, auto = (Setup(Training(), name) for name in steps)
    losses = {best: 1.0, median: 1.2, auto: loss_of_auto}
    assert simplest([best, median], losses, steps).policy == picked


def test_it_leaves_the_workspace_and_the_users_store_alone(
    small_shop, fills, tmp_path, redis_server, monkeypatch
):
    monkeypatch.setenv("FAILSOFT_REDIS_URL", redis_server.url)
    monkeypatch.setenv("FAILSOFT_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("FAILSOFT_API_KEY", "the-users-key")
    monkeypatch.setenv("FAILSOFT_POLICY", "reject")
    monkeypatch.setattr(private_store, "redis_is_installed", lambda: False)
    before = contents(small_shop.workspace.root)
    with redis.Redis(port=redis_server.port) as users:
        connections = users.info()["total_connections_received"]
        on_sqlite = replay(small_shop.workspace, FILLS, tmp_path / "out")
        assert users.info()["total_connections_received"] == connections
    assert on_sqlite == fills
    assert contents(small_shop.workspace.root) == before
    assert not (tmp_path / "state").exists()
    assert Settings().policy == "reject"


def test_a_run_whose_store_dies_stops_and_then_resumes(small_shop, fills, tmp_path, monkeypatch):
    servers, run = [], running._SeedRun.run

    class Recorded(private_store.PrivateRedis):
        def start(self):
            servers.append(self)
            super().start()

    def kill_at_second_seed(self, *arguments):
        if self.seed == 1 and len(servers) == 1:
            servers[0].kill()
        seeds.append(self.seed)
        return run(self, *arguments)

    monkeypatch.setattr(private_store, "PrivateRedis", Recorded)
    monkeypatch.setattr(running._SeedRun, "run", kill_at_second_seed)
    seeds, resumed = [], []
    with pytest.raises(StoreError, match="resumes"):
        replay(small_shop.workspace, FILLS, tmp_path)
    assert not (tmp_path / "results.json").exists()
    assert replay(small_shop.workspace, FILLS, tmp_path, resumed.append) == fills
    assert (seeds, resumed) == ([0, 1, 1], [1])


def test_a_gap_trained_winner_comes_with_its_train_command(small_shop, tmp_path):
    choices = Choices(
        scenarios=("view",), rates=("0.5",), policies=("reduced",), trained=("gaps",), seeds=1
    )
    advice = replay(small_shop.workspace, choices, tmp_path).recommendation
    command = shlex.split("failsoft train --gaps view:0.5 --fill median --dir")
    assert shlex.split(advice.train_command) == [*command, str(small_shop.workspace.root)]
    assert advice.train_command in html.unescape((tmp_path / "report.html").read_text())
    pasted = Settings(**tomllib.loads(advice.toml + small_shop.workspace.settings_file.read_text()))
    assert pasted.named_policies[pasted.policy].steps == ("snapshot", "stale", "reduced", "median")


def test_a_winner_unlike_the_published_model_comes_with_its_train_command(small_shop, tmp_path):
    shop = Shop.at(shutil.copytree(small_shop.workspace.root, tmp_path / "copy"))
    train(shop, "logistic", gaps=Gaps("row", 0.2, "zero"), force=True)
    choices = Choices(**SLICE | {"seeds": 1, "trained": ()}, policies=("zero",))
    rivals = replay(shop.workspace, choices, tmp_path).recommendation.rivals
    assert {each.train_command for each in rivals} == {None, "failsoft train --model logistic"}


def test_the_test_months_labels_do_not_change_the_recommendation(
    small_shop, fills, tmp_path, monkeypatch
):
    history = load_history(small_shop)
    tested = history.rows[CUTOFF].isin(history.split.test)
    flipped = replace(history, rows=history.rows.assign(**{LABEL: history.rows[LABEL] ^ tested}))
    monkeypatch.setattr(replay_source, "load_history", lambda *_, **__: flipped)
    results = replay(small_shop.workspace, FILLS, tmp_path)
    assert results.healthy_ap != pytest.approx(fills.healthy_ap, abs=0.05)
    assert results.recommendation.rivals == fills.recommendation.rivals


def test_the_users_own_policy_and_every_other_scenario(small_shop, tmp_path, monkeypatch):
    workspace = Workspace(shutil.copytree(small_shop.workspace.root, tmp_path / "copy"))
    workspace.settings_file.write_text('[policies."<b>mine"]\nsteps = ["snapshot", "reject"]\n')
    ask, faults = ReplayScorer.scores, set()

    def recording(scorer, rows, policy=None, fault=None, age=None):
        faults.add(fault and fault["kind"])
        return ask(scorer, rows, policy, fault, age)

    monkeypatch.setattr(ReplayScorer, "scores", recording)
    scenarios = ("outage", "new", "shard", "burst", "best", "column:money")
    choices = Choices(
        **SLICE | {"scenarios": scenarios, "seeds": 1},
        policies=("<b>mine",),
        snapshot_ages=("none", "0", "60"),
    )
    replay(workspace, choices, tmp_path)
    arms = json.loads((tmp_path / "results.json").read_text())["arms"]
    assert faults == {None, "timeout", "not_found", "null"}
    for arm in arms:
        rescued = arm["snapshot_age_days"] == 0 and arm["scenario"] != "column"
        assert arm["figures"]["unscored_rows"] == (0 if rescued else arm["figures"]["failed_rows"])
        assert not rescued or (arm["ap_loss"], arm["interval"]) == (0, [0, 0])
    assert len(arms) == 18
    assert "<b>mine" not in (tmp_path / "report.html").read_text()


def test_a_shop_takes_no_data_file(small_shop, tmp_path):
    with pytest.raises(ReplayError, match="Leave out --data"):
        replay(small_shop.workspace, Choices(), tmp_path, data=tmp_path / "rows.csv")
