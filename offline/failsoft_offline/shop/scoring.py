"""Scores every customer, from the features at the shop's as-of date."""

import pandas as pd

from failsoft.model.repository import load_model
from failsoft_offline.shop.features import FEATURES, KEY
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.models import healthy_scores
from failsoft_offline.shop.offline_store import read_features


def score_customers(shop: Shop) -> pd.DataFrame:
    model, rows = load_model(shop.workspace.model_dir), read_features(shop)
    scores = healthy_scores(model, rows) if len(rows) else 0.0
    return rows[[KEY]].assign(score=scores).join(rows[list(FEATURES)])
