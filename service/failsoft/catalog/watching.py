"""Reads the registry again after `feast apply`, on a thread, so that it can hang or be damaged."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from time import monotonic

from feast.repo_config import RepoConfig

from failsoft.catalog.catalog import Catalog
from failsoft.catalog.reading import read_catalog
from failsoft.concurrency.threads import DaemonThread
from failsoft.errors import FailsoftError
from failsoft.files.reloading import file_version

_PERIOD_SECONDS = 10
"""For a registry that is not a local file, and for one that could not be read."""
_SLOW_SECONDS = 60


class RegistryWatcher:
    """`latest` is the last catalog that was read, and `error` says why the last read failed."""

    def __init__(self, config: Callable[[], RepoConfig | None]) -> None:
        """`config` gives the repo's configuration, or None where the repo is absent."""
        self.latest: Catalog | None = None
        self.error: str | None = None
        self._config = config
        self._reading: Future[Catalog] | None = None
        self._began = -float(_PERIOD_SECONDS)
        self._source: object = None

    def poll(self, wait_seconds: float = 0) -> bool:
        """Start a read if one is due. Return whether `latest` or `error` has changed."""
        before = self.latest, self.error
        if not self._reading and (config := self._config()):
            self._reading = self._start_if_due(config)
        if self._reading and wait([self._reading], wait_seconds).done:
            try:
                if (catalog := self._reading.result()) != self.latest:
                    self.latest = catalog
                self.error = None
            except FailsoftError as error:
                self.error = str(error)
            finally:
                self._reading = None
        elif self._reading and monotonic() - self._began > _SLOW_SECONDS:
            self.error = "The Feast registry has not answered for a minute."
        return self.latest is not before[0] or self.error != before[1]

    def _start_if_due(self, config: RepoConfig) -> Future[Catalog] | None:
        version = file_version(Path(config.repo_path or "", config.registry.path))
        is_polled = version is None or self.error is not None
        is_due = is_polled and monotonic() - self._began >= _PERIOD_SECONDS
        source = version, config.project, config.registry
        if source == self._source and not is_due:
            return None
        self._source, self._began = source, monotonic()
        thread = DaemonThread("registry")
        reading = thread.submit(read_catalog, config)
        thread.abandon()
        return reading
