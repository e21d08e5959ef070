from datetime import timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from failsoft.errors import ModelError
from failsoft_offline.shop.features import CUTOFF, FEATURES, KEY, LABEL, features_at
from failsoft_offline.shop.simulation import REGULAR, simulate
from failsoft_offline.shop.splits import split_months
from tests.offline.shop.shops import utc

CUT = utc("2024-06-01")
DAY = timedelta(days=1)
EDGES = [CUT + days * DAY + timedelta(microseconds=tick) for days in (0, 30) for tick in (-1, 0)]

some_lines = st.lists(
    st.fixed_dictionaries(
        {
            "customer": st.sampled_from(["a", "b", "007", "7"]),
            "time": st.sampled_from(EDGES) | st.integers(-90, 60).map(lambda n: CUT + n * DAY / 2),
            "order": st.sampled_from("123"),
            "product": st.sampled_from(["x", "y", None]),
            "amount": st.integers(-9999, 9999).map(lambda cents: cents / 100),
            "is_return": st.booleans(),
        }
    ),
    min_size=1,
    max_size=25,
)


def by_definition(lines):
    past = [line for line in lines if line["time"] < CUT]
    bought = [line for line in past if not line["is_return"]]
    return {
        "recency_days": (CUT - max(line["time"] for line in past)) / DAY,
        "frequency": len({line["order"] for line in bought}),
        "money": sum(line["amount"] for line in past),
        "return_share": 1 - len(bought) / len(past),
        "tenure_days": (CUT - min(line["time"] for line in past)) / DAY,
        "products": len({line["product"] for line in bought} - {None}),
        LABEL: any(CUT <= one["time"] < CUT + 30 * DAY and not one["is_return"] for one in lines),
    }


@given(some_lines)
def test_features_and_labels_follow_their_definitions(lines):
    rows = features_at(pd.DataFrame(lines), [CUT], labelled=True).set_index(KEY)
    assert list(rows.index) == sorted({line["customer"] for line in lines if line["time"] < CUT})
    for customer, row in rows.drop(columns=CUTOFF).iterrows():
        own = [line for line in lines if line["customer"] == customer]
        assert row.to_dict() == pytest.approx(by_definition(own), abs=1e-9)


@given(some_lines)
def test_features_depend_on_no_later_line_and_on_no_order_of_lines(lines):
    lines = pd.DataFrame(lines)
    past = lines[lines["time"] < CUT].iloc[::-1]
    pd.testing.assert_frame_equal(
        features_at(past, [CUT]), features_at(lines, [CUT]), check_exact=True
    )


def months(count):
    return list(pd.date_range("2020-01-01", periods=count, freq="MS", tz="UTC").to_pydatetime())


@pytest.mark.parametrize(("count", "sizes"), [(6, [1, 1, 1]), (12, [6, 1, 2]), (24, [13, 3, 5])])
def test_months_split_in_time_order_after_the_warm_up(count, sizes):
    split = split_months(months(count), months(count)[-1] + 30 * DAY)
    assert [len(split.train), len(split.validation), len(split.test)] == sizes
    assert list(split.cutoffs) == months(count)[3:]


@pytest.mark.parametrize(("count", "until"), [(2, "2020-02-10"), (6, "2020-06-30")])
def test_a_short_history_is_told_how_much_it_needs(count, until):
    with pytest.raises(ModelError, match=r"needs 6 months.*reach 2020-07-01"):
        split_months(months(count), utc(until))


@pytest.mark.parametrize("seed", [0, 1])
def test_the_simulated_shop_is_seeded_and_realistic(seed):
    lines = simulate(1000, seed=seed)
    pd.testing.assert_frame_equal(lines, simulate(1000, seed=seed))
    lines = lines.assign(amount=lines.quantity * lines.price, is_return=lines.quantity < 0)
    rows = features_at(lines, [utc("2026-01-01")]).set_index(KEY)[list(FEATURES)]
    assert len(rows) == 1000
    assert rows.loc[str(REGULAR), "frequency"] >= 3
    assert rows["money"].nlargest(200).sum() > 0.6 * rows["money"].sum()
    assert (rows["return_share"] > 0).mean() > 0.1
    assert (rows["recency_days"] > 365).mean() > 0.1
    assert (rows["tenure_days"] < 30).mean() > 0.01
