"""No arm can see a line from on or after its cutoff."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from failsoft.core.policy import BUILT_IN
from failsoft_offline.replay.choices import Choices
from failsoft_offline.replay.plan import Planner
from failsoft_offline.replay.running import run_seeds
from failsoft_offline.replay.scorer import ReplayScorer
from failsoft_offline.shop.features import CUTOFF, FEATURES, KEY
from failsoft_offline.shop.ingestion import ingest_frame
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.replay_source import ShopSource
from failsoft_offline.shop.simulation import simulate

# The last training month is then February, whose 30 days of labels reach into March.
LINES = simulate(250, end=datetime(2025, 11, 1, tzinfo=UTC))
MARCH = datetime(2025, 3, 1, tzinfo=UTC)


def source_of(root, lines):
    ingest_frame(Shop.at(root), lines)
    return ShopSource.load(Shop.at(root))


def with_another_future(moment):
    """From `moment` on prices differ, and half of the known customers buy at that very instant."""
    past, future = LINES[LINES["time"] < moment], LINES[LINES["time"] >= moment]
    spree = past.drop_duplicates("customer")[::2].assign(time=moment, order="spree", product="new")
    return pd.concat([past, spree, future.assign(price=future["price"] * 7)])


def test_every_score_of_a_month_is_the_same_whatever_follows_its_cutoff(tmp_path, monkeypatch):
    choices = Choices(
        scenarios=("row", "view"), rates=("0.5",), policies=("mean", "reduced", "auto"), seeds=1
    )
    ask, answers = ReplayScorer.scores, []
    monkeypatch.setattr(
        ReplayScorer, "scores", lambda *it: answers[-1].append(ask(*it)) or answers[-1][-1]
    )
    for name, lines in (("one", LINES), ("other", with_another_future(MARCH))):
        answers.append([])
        source = source_of(tmp_path / name, lines)
        run_seeds(Planner(source, BUILT_IN).plan(choices), source, tmp_path / "seeds", print)
    cutoffs = source.dataset.rows[CUTOFF]
    assert cutoffs.min() == MARCH
    one, other = np.array(answers)
    march = (cutoffs == MARCH).to_numpy()
    assert np.isfinite(one[:, march]).any(axis=1).sum() > 15
    np.testing.assert_array_equal(one[:, march], other[:, march])
    assert not np.array_equal(one[:, ~march], other[:, ~march], equal_nan=True)


def test_a_snapshot_holds_only_what_was_known_on_its_date(tmp_path):
    date = MARCH - timedelta(days=7)
    source = source_of(tmp_path, with_another_future(date))
    rows = source.dataset.rows
    held = source.snapshot_rows(7)["customer_history"].join(rows[[CUTOFF, KEY]])
    held = held[held[CUTOFF] == MARCH].set_index(KEY)[list(FEATURES)]
    known = LINES[LINES["time"] < date]
    known = known.assign(amount=known["price"] * known["quantity"]).groupby("customer")
    assert list(held.index) == list(known.groups)
    np.testing.assert_allclose(held["money"], known["amount"].sum(), atol=1e-6)
    np.testing.assert_allclose(held["recency_days"], (date - known["time"].max()) / timedelta(1))
