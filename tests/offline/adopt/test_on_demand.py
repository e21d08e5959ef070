import pandas as pd
import pytest
from feast import BatchFeatureView, FeatureService, Field
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64
from msgspec.structs import replace
from sklearn.linear_model import LinearRegression

from failsoft.errors import FailsoftError
from failsoft.model import repository
from failsoft.model.manifest import Model
from tests.offline.adopt.repos import IDS, USERS, batch, plain_definitions, scores
from tests.offline.commands import run_checks

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental feature")

PIPELINE = LinearRegression().fit(pd.DataFrame({"made": [0.0, 1.0]}), [0, 1])
SCALE = 3
MADE = [Field(name="made", dtype=Float64)]


def halved(rows):
    return pd.DataFrame({"made": rows["spend"] / 2})


def ranked(rows):
    return pd.DataFrame({"made": rows["spend"].rank()})


def scaled(rows):
    return pd.DataFrame({"made": rows["spend"] * SCALE})


def scaled_with_comment(rows):
    # This changes the text.
    return pd.DataFrame({"made": rows["spend"] * SCALE})


def as_if_by_python_3_11(stored, function):
    """With that version's number for the function's first operation."""
    code = function.__code__.co_code
    assert code in stored
    return stored.replace(code, bytes([151]) + code[1:])


def offer(owner, function, **options):
    _, activity, *_ = plain_definitions(owner)
    define = on_demand_feature_view(name="making", sources=[activity], schema=MADE, **options)
    view = define(function)
    function.__module__ = __name__  # Feast moves it to __main__, and then cannot find its source.
    owner.apply(view, FeatureService(name="scoring", features=[view]))


def served(owner):
    with owner.serving() as client:
        return scores(batch(client, IDS))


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
    (fault,) = [finding for finding in run_checks(owner.workspace) if finding.verdict == "wrong"]
    assert "the function of the on-demand view making has changed" in fault.text


def test_bytecode_of_an_older_python_is_refused_until_it_is_applied_again(owner):
    _, activity, *_ = plain_definitions(owner)
    # The decorator moves the function to __main__, so that dill stores its bytecode.
    view = on_demand_feature_view(name="making", sources=[activity], schema=MADE)(scaled)
    owner.apply(view, FeatureService(name="scoring", features=[view]))
    manifest = owner.adopt(PIPELINE).manifest
    assert served(owner) == pytest.approx(USERS["spend"] * SCALE)

    registry, (stored,) = owner.repo / "registry.db", manifest.schema.on_demand
    registry.write_bytes(as_if_by_python_3_11(registry.read_bytes(), scaled))
    stored = replace(stored, definition=as_if_by_python_3_11(stored.definition, scaled))
    manifest = replace(manifest, schema=replace(manifest.schema, on_demand=(stored,)))
    repository.publish(owner.workspace.model_dir, Model(manifest, PIPELINE))
    remedy = "scaled was compiled by an older Python"
    faults = [each for each in run_checks(owner.workspace) if each.verdict == "wrong"]
    assert [each.subject for each in faults if remedy in each.text] == ["model", "schema"]
    with pytest.raises(FailsoftError, match=remedy):
        owner.adopt(PIPELINE)

    offer(owner, scaled_with_comment)
    owner.adopt(PIPELINE)
    assert served(owner) == pytest.approx(USERS["spend"] * SCALE)
