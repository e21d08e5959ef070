"""A fraud model whose features move at known speeds."""

from datetime import timedelta

import numpy as np
import pandas as pd
from feast import Entity, FeatureService, FeatureView, Field, FileSource, PushSource, ValueType
from feast.types import Float64
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression

from tests.offline.adopt.repos import NOW, Owner

HOUR, DAY = 3600, 86_400


def drifting(name, half_life, step=600, steps=400, cards=30):
    """Rows whose correlation halves every `half_life` seconds, up to now."""
    random, kept = np.random.default_rng(len(name)), 0.5 ** (step / half_life)
    noise = random.normal(size=(steps, cards))
    noise[1:] *= np.sqrt(1 - kept**2)
    times = pd.date_range(end=NOW, periods=steps, freq=f"{step}s").repeat(cards)
    values = lfilter([1], [1, -kept], noise, axis=0).ravel()
    return pd.DataFrame({"card": np.tile(range(cards), steps), name: values, "at": times})


def fraud_owner(root, pushed, **histories):
    """A view for each history, with one feature of the same name."""
    owner, card = Owner(root).configure(), Entity(name="card", value_type=ValueType.INT64)
    views = []
    for name, rows in histories.items():
        rows.to_parquet(owner.repo / f"{name}.parquet")
        source = FileSource(name=name, path=f"{name}.parquet", timestamp_field="at")
        if name in pushed:
            source = PushSource(name=f"{name}_push", batch_source=source)
        schema = [Field(name=name, dtype=Float64)]
        views.append(
            FeatureView(name=name, entities=[card], schema=schema, source=source, ttl=timedelta(1))
        )
    owner.apply(card, *views, FeatureService(name="scoring", features=views))
    return owner


def noisy(signal):
    """Labels so noisy that the scores are nearly linear in the features."""
    return signal + np.random.default_rng(1).normal(0, 4, len(signal)) > 0


def adopt(owner, *names, with_training_data=True):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, len(names))), columns=names)
    model = LogisticRegression().fit(rows, labels := noisy(rows.sum(axis=1)))
    return owner.adopt(model, rows.assign(label=labels) if with_training_data else None)
