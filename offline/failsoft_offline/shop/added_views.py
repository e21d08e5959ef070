"""Materializes the feature views that a shop's owner has added to its Feast repo."""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from datetime import UTC, datetime

from feast import FeatureStore, FeatureView

from failsoft.core.schema import View
from failsoft.errors import SnapshotError
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.feast_repo.offline_rows import EPOCH, pull_latest
from failsoft_offline.feast_repo.online_store import STORE_ERRORS
from failsoft_offline.shop.features import KEY
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.online_store import delete_customers


def materialize_added(shop: Shop, store: FeatureStore, views: Iterable[FeatureView]) -> None:
    """Let Feast materialize the views, because they may have any types and entities."""
    for view in views:
        try:
            _materialize(shop, store, view)
        except STORE_ERRORS:
            raise
        except Exception as cause:  # Each source has errors of its own.
            raise SnapshotError(
                f"Feast cannot materialize {view.name}: {cause!r}. The shop's own views are up to "
                f"date. Correct that view or its source in {shop.repo}, or give it online=False."
            ) from cause


def _materialize(shop: Shop, store: FeatureStore, view: FeatureView) -> None:
    config, source = store.config, getattr(view.batch_source, "path", "")
    from_ingest = (shop.repo / source).resolve() == shop.features_file.resolve()
    until = shop.as_of if from_ingest else datetime.now(UTC)
    if config.online_store.type == "redis":
        # A correction is no newer than the stored row. Other sources' rows may have been pushed.
        config.online_store.skip_dedup = from_ingest
    with redirect_stdout(io.StringIO()):
        store.materialize(EPOCH, until, [view.name])

    forgotten = Forgotten.of(shop.workspace)
    if forgotten.hashes and view.join_keys == [KEY] and not from_ingest:
        ids = pull_latest(config, view, View(view.name, (KEY,), ()), until)[KEY].astype(str)
        delete_customers(config, ids[forgotten.among(KEY, ids)].tolist(), scrub=True)
