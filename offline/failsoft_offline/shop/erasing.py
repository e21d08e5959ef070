"""`forget` for a shop: erases customers from its files and from Feast's stores."""

from collections.abc import Sequence

from failsoft.errors import FailsoftError
from failsoft.files.atomic import replacing
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.jobs.forgetting import (
    Erased,
    clear_faults,
    ids_by_join_key,
    remember,
    replace_snapshots,
)
from failsoft_offline.shop import offline_store
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.features import KEY
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.materializing import snapshot_shop
from failsoft_offline.shop.online_store import delete_customers, delete_from_sqlite, writable_store
from failsoft_offline.shop.orders import Orders, write_orders


def forget_customers(shop: Shop, given: Sequence[str]) -> Erased:
    """Erase customers from the order lines, the snapshot and both stores."""
    workspace, settings = shop.workspace, shop.settings
    with shop.changing():
        # `ingest` strips ids too. A list saved on Windows has a carriage return after each id.
        ids = ids_by_join_key([load_definitions(shop).schema], [each.strip() for each in given])[
            KEY
        ]
        # `ingest --replace` may later turn this into a shop of e-mail ids.
        folded = {str(each).casefold() for each in ids if "@" in str(each)}
        customers, lines = _erase_from_files(shop, remember(workspace, {KEY: ids | folded}))
        clear_faults(workspace, settings, ids)
        try:
            replace_snapshots(workspace, settings, lambda: _rewrite_snapshot(shop))
        finally:
            _erase_from_store(shop, [str(each) for each in ids])
    return Erased(len(ids), customers, lines)


def _rewrite_snapshot(shop: Shop) -> None:
    try:
        snapshot_shop(shop, force=True)
    except FailsoftError:
        shop.workspace.snapshot_file.unlink()  # It holds the forgotten customers.
        raise


def _erase_from_files(shop: Shop, forgotten: Forgotten) -> tuple[int, int]:
    """Return how many customers, and how many of their lines, there were to erase."""
    orders = Orders(shop.orders_file)
    with replacing(shop.orders_file) as draft:
        write_orders(draft, orders.groups("Erasing lines"), orders.summary.reading, forgotten)
    offline_store.erase(shop, forgotten)
    before, after = orders.summary, Orders(shop.orders_file).summary
    return before.customers - after.customers, before.lines - after.lines


def _erase_from_store(shop: Shop, ids: Sequence[str]) -> None:
    with writable_store(shop) as config:
        if config.online_store.type != "sqlite":
            # A SQLite file may be left from before the shop moved to Redis.
            version = config.entity_key_serialization_version
            delete_from_sqlite(shop.sqlite_file, ids, version, scrub=True)
        delete_customers(config, ids, scrub=True)
