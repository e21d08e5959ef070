"""The catalog of a workspace without a model: the registry's, or else the workspace's copy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from feast.repo_config import RepoConfig

from failsoft.catalog.catalog import Catalog
from failsoft.catalog.watching import RegistryWatcher
from failsoft.files.reloading import Reloadable
from failsoft.scoring.feature_policies import NoModel
from failsoft.workspace.paths import Workspace

_FIRST_WAIT_SECONDS = 5
"""After that the service starts with the workspace's copy, and the registry may answer later."""


@dataclass(eq=False)
class Catalogs:
    """To the loader, it is a `Reloadable` that stands in the place of the model."""

    in_use: NoModel
    latest: NoModel
    _stored: Reloadable[Catalog]
    _registry: RegistryWatcher

    @classmethod
    def load(cls, workspace: Workspace, config: Callable[[], RepoConfig | None]) -> Self:
        """`config` is as for `RegistryWatcher`."""
        file, registry = workspace.catalog_file, RegistryWatcher(config)
        stored = Reloadable.load(lambda: Catalog.load(file), file)
        registry.poll(_FIRST_WAIT_SECONDS)
        # The loader falls back on `in_use` if the registry's views do not fit the policies.
        own = NoModel.of(stored.latest)
        return cls(own, NoModel.of(registry.latest) if registry.latest else own, stored, registry)

    @property
    def error(self) -> str | None:
        return self._registry.error or self._stored.error

    def poll(self) -> bool:
        """Return whether the catalog or the error has changed."""
        before = self.latest, self.error
        if self._stored.poll():
            self._stored.in_use = self._stored.latest
        self._registry.poll()
        if (catalog := self._registry.latest or self._stored.latest) != self.latest.catalog:
            self.latest = NoModel.of(catalog)
        return self.latest is not before[0] or self.error != before[1]

    def candidates(self) -> list[NoModel]:
        return [self.latest] if self.latest is self.in_use else [self.latest, self.in_use]
