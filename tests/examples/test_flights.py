"""Features that move by the minute, on the real departures."""

import asyncio
import importlib
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from failsoft.core.outcomes import TIMEOUT
from failsoft.core.policy import AUTO, Policy
from failsoft.features.batch import Batch, Request
from failsoft.features.resolver import FeatureResolver
from failsoft.features.snapshot import Snapshot, write_snapshot
from failsoft.model.repository import load_model
from failsoft.model.runner import Runner
from failsoft.scoring.counters import Counters
from failsoft.scoring.policies import Policies
from failsoft.scoring.scorer import Scorer
from failsoft.store.reader import Rows
from failsoft.workspace.paths import Workspace
from failsoft_offline.evaluation.given_rows import GivenStore
from failsoft_offline.jobs.private_redis import PrivateRedis
from failsoft_offline.replay.past_rows import PastRows, event_times
from failsoft_offline.replay.private_store import CUTOFF_TIME, dated, keyed_by_row

EXAMPLE = Path(__file__).parents[2] / "examples" / "flights"
POLICIES = {
    AUTO: Policy(),
    "old row": Policy(max_lag=1e9),
    "reduced": Policy(
        views={it: {"steps": ["reduced", "median"]} for it in ("airport", "airline")}
    ),
}


@pytest.fixture(scope="module")
def example(shared_data, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, PrivateRedis() as redis:
        patch.syspath_prepend(EXAMPLE)
        flights, play = map(importlib.import_module, ("flights", "play"))
        out = tmp_path_factory.mktemp("flights")
        built = play.build(shared_data / "nyc_flights_2013.parquet", out, f"127.0.0.1:{redis.port}")
        play.adopt(out, play.MIDNIGHT)
        rows = built.held_out.reset_index(drop=True)
        healthy = built.model.predict_proba(rows[flights.INPUTS])[:, 1]
        yield SimpleNamespace(**locals())


@pytest.fixture(scope="module")
def outage(example):
    """Gives each policy's scores while every lookup times out, with a snapshot of some lag."""
    workspace, rows = Workspace(example.out / "workspace"), example.rows
    model = load_model(workspace.model_dir)
    times = event_times(model.manifest, example.out / "held_out.parquet")
    past = PastRows.load(workspace, model.manifest, rows.assign(**times))
    schema = keyed_by_row(model.manifest.schema)
    manifest = msgspec.structs.replace(model.manifest, schema=schema)
    runner = Runner.load(replace(model, manifest=manifest))
    policies = Policies.build(runner, POLICIES, AUTO)
    store = GivenStore(Rows.failed(schema, len(rows), TIMEOUT))
    inputs = {schema.column_index[it.name]: rows[it.name].tolist() for it in schema.request_inputs}

    def scores(hours, *names):
        older = {view: dated(own, hours / 24) for view, own in past.at(hours / 24).items()}
        write_snapshot(path := example.out / f"{hours}.arrow", schema, older)
        resolver = FeatureResolver(schema, store, Snapshot(path), as_of=CUTOFF_TIME)
        scorer = Scorer(resolver, runner, policies, Counters())
        for name in names:
            batch = Batch([Request([list(rows.index)], policies.usable[name], inputs)])
            yield np.array(asyncio.run(scorer.score(batch, time.monotonic())).scores)

    return scores


def ap_lost(example, scores):
    labels = example.rows["late"]
    return average_precision_score(labels, example.healthy) - average_precision_score(
        labels, scores
    )


def test_the_rows_and_the_healthy_ap(example):
    assert len(example.rows) == 82_798
    healthy = average_precision_score(example.rows["late"], example.healthy)
    assert healthy == pytest.approx(0.496, abs=0.015)


def test_half_an_hour_into_an_outage(example, outage):
    (scores,) = outage(0.5, AUTO)
    assert 0.004 <= ap_lost(example, scores) <= 0.012
    times_out = np.random.default_rng(0).random(len(scores)) < 0.2
    assert ap_lost(example, np.where(times_out, scores, example.healthy)) <= 0.002


@pytest.mark.parametrize("hours", [2, 4, 5, 6, 7, 12, 24])
def test_auto_stays_close_to_the_better_of_the_old_row_and_the_reduced_model(
    example, outage, hours
):
    auto, old, reduced = (ap_lost(example, scores) for scores in outage(hours, *POLICIES))
    assert auto <= min(old, reduced) + (0.06 if hours in (5, 6) else 0.02)
    assert (old < reduced) == (hours < 6)


def test_the_pushes_are_what_the_service_answers_with_once_redis_is_killed(example):
    play, built = example.play, example.built
    start = play.OUTAGE - timedelta(minutes=20)
    flights = built.held_out[built.held_out["event_timestamp"].between(play.OUTAGE, play.END)]
    play.materialize(built.store, play.MIDNIGHT)
    with play.serving(example.out / "workspace", play.END) as client:
        assert play.push(built.store, built.history, start, play.OUTAGE) == 4 * (3 + 16)
        time.sleep(3)  # Reading the rows would copy them, so there is nothing to wait on.
        example.redis.kill()
        answers = pd.json_normalize(play.score(client, flights))
    assert set(answers.filter(like=".source").to_numpy().flat) == {"snapshot"}
    last = example.flights.with_features(flights.assign(event_timestamp=play.OUTAGE), built.history)
    expected = built.model.predict_proba(last[example.flights.INPUTS])[:, 1]
    np.testing.assert_allclose(answers["score"], expected, rtol=0, atol=1e-9)
