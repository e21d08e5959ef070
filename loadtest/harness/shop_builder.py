"""Builds a shop that is ready to serve, in one call, for tests and benchmarks."""

from datetime import datetime
from pathlib import Path

import pandas as pd

from failsoft_offline.evaluation.train_options import Kind
from failsoft_offline.shop.ingestion import Choices, ingest_frame
from failsoft_offline.shop.layout import Shop, store_at
from failsoft_offline.shop.materializing import materialize
from failsoft_offline.shop.training import train


def make_shop(
    root: Path,
    lines: pd.DataFrame,
    *,
    redis_url: str | None = None,
    as_of: datetime | None = None,
    model: Kind | None = "boosting",
) -> Shop:
    """Ingest `lines`, such as `simulate(1000)`, train unless `model` is None, and materialize.

    The store is that Redis, or SQLite, whatever `FAILSOFT_REDIS_URL` says.
    """
    given = Shop.at(root)
    shop = Shop(given.workspace, given.settings.model_copy(update={"redis_url": None}))
    ingest_frame(shop, lines, Choices(as_of=as_of, online_store=store_at(redis_url)))
    if model:
        train(shop, model, force=True)
    materialize(shop)
    return shop
