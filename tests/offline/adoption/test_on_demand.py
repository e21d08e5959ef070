import pandas as pd
import pytest
from feast import BatchFeatureView, FeatureService, Field
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64
from sklearn.linear_model import LinearRegression

from failsoft.errors import FailsoftError
from failsoft_offline.doctor.examining import examine
from tests.offline.adoption.repos import plain_definitions

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental feature")

PIPELINE = LinearRegression().fit(pd.DataFrame({"made": [0.0, 1.0]}), [0, 1])
MADE = [Field(name="made", dtype=Float64)]


def halved(rows):
    return pd.DataFrame({"made": rows["spend"] / 2})


def ranked(rows):
    return pd.DataFrame({"made": rows["spend"].rank()})


def offer(owner, function, **options):
    _, activity, *_ = plain_definitions(owner)
    define = on_demand_feature_view(name="making", sources=[activity], schema=MADE, **options)
    view = define(function)
    function.__module__ = __name__  # Feast moves it to __main__, and then cannot find its source.
    owner.apply(view, FeatureService(name="scoring", features=[view]))


def test_a_function_of_the_whole_batch_is_refused(owner):
    offer(owner, ranked)
    with pytest.raises(FailsoftError, match=r"another score alone.*on-demand view"):
        owner.adopt(PIPELINE)


def test_one_that_is_written_to_the_store_is_refused(owner):
    offer(owner, halved, write_to_online_store=True, entities=[plain_definitions(owner)[0]])
    with pytest.raises(FailsoftError, match="making is computed as it is written"):
        owner.adopt(PIPELINE)


def test_a_view_that_transforms_its_source_is_refused(owner):
    user, activity, *_ = plain_definitions(owner)
    view = BatchFeatureView(
        name="making",
        entities=[user],
        schema=MADE,
        source=activity.batch_source,
        online=True,
        mode="pandas",
        udf=halved,
        udf_string="halved",
    )
    owner.apply(view, FeatureService(name="scoring", features=[view]))
    with pytest.raises(FailsoftError, match="making transforms its source's rows"):
        owner.adopt(PIPELINE)


def test_doctor_sees_that_the_function_has_changed(owner):
    offer(owner, halved)
    owner.adopt(PIPELINE)
    offer(owner, ranked)
    (fault,) = [finding for finding in examine(owner.workspace) if finding.verdict == "wrong"]
    assert "the function of the on-demand view making has changed" in fault.text
