"""Reads an online store through Feast's SDK, to have something to compare failsoft with."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from typing import Any

from feast.infra.online_stores.helpers import get_online_store_from_config
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import RepoConfig

from failsoft.catalog.registry import reading_registry
from failsoft.concurrency.threads import DaemonThread
from failsoft.core.schema import Id, View
from failsoft.errors import StoreError
from failsoft.store.feast_views import view_reference

_REPLY_SECONDS = 20


class Sdk:
    """It runs on a thread, because Feast's drivers may wait for ever."""

    def __init__(self, config: RepoConfig, registry: BaseRegistry) -> None:
        self._config, self._registry = config, registry
        self._store = get_online_store_from_config(config.online_store)
        self._thread = DaemonThread("sdk")
        self._has_hung = False

    def read(self, view: View, ids: Sequence[Id]) -> list[bytes]:
        """One row's `Value` messages, in the order of the view's features. Raises `StoreError`.

        It asks for one row, since the SDK trusts every driver to answer in the request's order.
        """
        if not self._has_hung:
            call = self._thread.submit(self._read, view, ids)
            with suppress(TimeoutError):
                if error := call.exception(_REPLY_SECONDS):  # Its text may quote a password.
                    raise StoreError(f"Feast's SDK raised {type(error).__name__}")
                return call.result()
            self._has_hung = True
        raise StoreError(f"Feast's SDK got no reply within {_REPLY_SECONDS} seconds")

    def close(self) -> None:
        """Drivers have no call that closes a connection, but most keep it under one name."""
        if connection := getattr(self._store, "_conn", None):
            self._thread.submit(connection.close)
        self._thread.abandon()

    def _read(self, view: View, ids: Sequence[Id]) -> list[bytes]:
        names = list(dict.fromkeys(feature.feast_name for feature in view.features))
        entities: dict[str, Any] = {key: [it] for key, it in zip(view.join_keys, ids, strict=True)}
        answer = self._store.get_online_features(
            config=self._config,
            features=[f"{view_reference(view)}:{name}" for name in names],
            entity_rows=entities or {"__dummy_id": [""]},
            registry=self._registry,
            project=self._config.project,
        ).proto
        columns = dict(zip(answer.metadata.feature_names.val, answer.results, strict=True))
        return [columns[each.feast_name].values[0].SerializeToString() for each in view.features]


@contextmanager
def open_sdk(config: RepoConfig) -> Iterator[Sdk]:
    """Unlike a `FeatureStore`, it does not write to the registry."""
    with chdir(config.repo_path or "."), reading_registry(config) as registry:
        sdk = Sdk(config, registry)
        try:
            yield sdk
        finally:
            sdk.close()
