"""A store that failsoft can read only through its driver."""

from contextlib import closing
from typing import Literal

from feast.infra.online_stores.sqlite import SqliteOnlineStore, SqliteOnlineStoreConfig

OTHER = {"type": f"{__name__}.OtherOnlineStore", "path": "online.db"}


class OtherOnlineStoreConfig(SqliteOnlineStoreConfig):
    type: Literal["tests.service.other_store.OtherOnlineStore"] = OTHER["type"]


class OtherOnlineStore(SqliteOnlineStore):
    @staticmethod
    def _get_db_path(config):
        return str(config.repo_path / config.online_store.path)

    def online_read(self, config, *arguments, **options):
        driver = OtherOnlineStore()
        with closing(driver._get_conn(config)):
            return SqliteOnlineStore.online_read(driver, config, *arguments, **options)
