"""Sets up the demo's workspace and store, separate from any real shop's."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from failsoft.errors import WorkspaceError
from failsoft_offline.jobs.locking import unwritable
from failsoft_offline.jobs.private_redis import PrivateRedis, redis_is_installed
from failsoft_offline.shop.features import KEY
from failsoft_offline.shop.layout import Shop, store_at
from failsoft_offline.shop.offline_store import read_features
from failsoft_offline.shop.simulation import REGULAR


@dataclass(frozen=True)
class Demo:
    shop: Shop
    online_store: dict[str, str]
    """To be written to the Feast repo, so that other commands find the same store."""
    store_description: str

    def example_customer(self) -> str:
        """Return the customer that the README uses, or else the most frequent buyer."""
        frequency = read_features(self.shop).set_index(KEY)["frequency"]
        return str(REGULAR if str(REGULAR) in frequency else frequency.idxmax())


@contextmanager
def demo_at(root: Path, redis_url: str | None) -> Iterator[Demo]:
    """Lock a workspace and provide a store, until the block ends or a signal stops the process."""
    shop = Shop.at(root, redis_url=redis_url)
    if shop.workspace.exists() and shop.workspace.facts().kind != "demo":
        raise WorkspaceError(
            f"The demo did not make {root}, and would replace its orders and its model. "
            "Name another folder with --dir."
        )
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(root / ".demo.lock", blocking=False))
        except Timeout:
            raise WorkspaceError(
                f"A demo is running in {root}. Stop it, or name another folder with --dir."
            ) from None
        except OSError as error:
            raise unwritable(shop.workspace, error) from error
        for number in (signal.SIGTERM, signal.SIGHUP):
            earlier = signal.signal(number, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, number, earlier)
        if given := shop.settings.redis_url:
            store = store_at(given.get_secret_value())
            yield Demo(shop, store, f"Redis at {store['connection_string'].partition(',')[0]}")
        elif redis_is_installed():
            server = stack.enter_context(PrivateRedis())
            stack.callback(_back_to_sqlite, shop)
            yield Demo(shop, store_at(server.url), f"a private Redis at {server.url}")
        else:
            yield Demo(shop, store_at(None), "SQLite, as there is no redis-server on PATH")


def _back_to_sqlite(shop: Shop) -> None:
    """Switch to SQLite before the private Redis stops, as another program may get its port."""
    shop.sqlite_file.unlink(missing_ok=True)  # Any rows there are an earlier demo's.
    if shop.features_file.exists():
        shop.use_store(store_at(None))
