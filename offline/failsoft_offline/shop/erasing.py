"""`forget` in a shop: its order lines and both of Feast's stores."""

from collections.abc import Sequence

from failsoft.files.atomic import replacing
from failsoft.store.config import load_feast_config
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.shop import offline_store
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.online_store import delete_customers, delete_from_sqlite, writing_to
from failsoft_offline.shop.orders import Orders, write_orders


def erase_from_files(shop: Shop, forgotten: Forgotten) -> tuple[int, int]:
    """Return how many customers, and how many of their lines, there were to erase."""
    with shop.changing("forget"):
        orders = Orders(shop.orders_file)
        with replacing(shop.orders_file) as draft:
            write_orders(draft, orders.groups("Erasing lines"), orders.summary.reading, forgotten)
        offline_store.erase(shop, forgotten)
    before, after = orders.summary, Orders(shop.orders_file).summary
    return before.customers - after.customers, before.lines - after.lines


def erase_from_store(shop: Shop, ids: Sequence[str]) -> None:
    config = load_feast_config(shop.workspace, shop.settings)
    with writing_to(config):
        if config.online_store.type != "sqlite":
            # One may be left from before the shop moved to Redis.
            delete_from_sqlite(shop.sqlite_file, ids, scrub=True)
        delete_customers(config, ids, scrub=True)
