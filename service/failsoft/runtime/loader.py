"""Makes a scorer from a workspace's files, and a new one whenever they change.

A file that is damaged, or does not fit the others, is refused, and what was in use stays.
"""

from itertools import product
from pathlib import Path
from typing import Any

from feast.repo_config import RepoConfig

from failsoft.chaos.registry import FaultRegistry
from failsoft.core.schema import Schema
from failsoft.errors import FailsoftError, PolicyError, SnapshotError
from failsoft.features.resolver import FeatureResolver
from failsoft.features.snapshot import Snapshot
from failsoft.files.reloading import Reloadable
from failsoft.model.repository import MANIFEST, PIPELINE, load_model
from failsoft.model.runner import Runner
from failsoft.monitoring.health import Part
from failsoft.runtime.snapshot_copy import existing_copy, map_copy
from failsoft.scoring.counters import Counters
from failsoft.scoring.policies import Policies
from failsoft.scoring.scorer import Scorer
from failsoft.store.breaker import BreakerConfig
from failsoft.store.config import feast_config_file, load_feast_config
from failsoft.store.factory import reader_for
from failsoft.store.reader import Reader
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings, load_settings


class Loader:
    """Its methods block. `scorer` and `refused` are replaced whole, never changed."""

    def __init__(self, workspace: Workspace, flags: dict[str, Any], run_dir: Path | None) -> None:
        """`run_dir` is shared by a server's workers. Without one, nothing is written."""
        self._workspace, self._run_dir = workspace, run_dir
        self._settings = Reloadable(
            lambda: load_settings(workspace, **flags), workspace.settings_file
        )
        self.settings = settings = self._settings.in_use
        """As they were at the start. Only the policies are reloaded."""
        self._model = Reloadable(
            lambda: Runner.load(load_model(workspace.model_dir), settings.model_timeout_ms / 1000),
            workspace.model_dir / MANIFEST,
            workspace.model_dir / PIPELINE,
        )
        self._forgotten = Reloadable(lambda: Forgotten.of(workspace), workspace.forgotten_file)
        self._owns_store = workspace.facts().owns_store
        self._snapshot = Reloadable(
            self._open_snapshot, workspace.snapshot_file, otherwise=self._copy_in_use
        )
        self._store = Reloadable(
            lambda: load_feast_config(workspace, settings, online_only=True),
            feast_config_file(workspace, settings),
        )
        self._chaos = FaultRegistry(run_dir) if run_dir and settings.chaos else None
        self._counters = Counters()
        self._reader: tuple[object, Schema, Reader] | None = None
        self._policies: Policies | None = None
        self._assemble()

    def poll(self) -> bool:
        """True if files have changed, so that `scorer` and `refused` are new."""
        changed = [part.poll() for part in self._parts().values()]
        if any(changed):
            self._assemble()
        return any(changed)

    def _parts(self) -> dict[Part, Reloadable[Any]]:
        return {
            "settings": self._settings,
            "model": self._model,
            "forgotten": self._forgotten,
            "snapshot": self._snapshot,
            "store": self._store,
        }

    def _assemble(self) -> None:
        refused = {name: part.error for name, part in self._parts().items() if part.error}
        policies = self._newest_that_fit(refused)
        runner = self._model.in_use
        schema = runner.manifest.schema
        snapshot = self._snapshot_for(schema, refused)
        reader = self._reader_for(schema, refused)
        self._forgotten.in_use = self._forgotten.latest
        forgotten, as_of = self._forgotten.in_use, self.settings.as_of
        resolver = FeatureResolver(
            schema, reader, snapshot, forgotten, self._owns_store, self._chaos, as_of
        )
        self.scorer = Scorer(resolver, runner, policies, self._counters)
        self.refused = refused

    def _newest_that_fit(self, refused: dict[Part, str]) -> Policies:
        """Put in use the newest model and policies that can work together."""
        errors = []
        for runner, settings in product(self._model.candidates(), self._settings.candidates()):
            try:
                policies = self._policies_for(runner, settings)
            except PolicyError as error:
                errors.append(error)
                continue
            if runner is not self._model.latest:
                refused["model"] = str(errors[0])
            if settings is not self._settings.latest:
                refused["settings"] = str(errors[-1])
            self._model.in_use, self._settings.in_use = runner, settings
            self._policies = policies
            return policies
        raise errors[0]

    def _policies_for(self, runner: Runner, settings: Settings) -> Policies:
        """Those in use are not tried again: a model that hangs must not stop other reloads."""
        if self._policies and runner is self._model.in_use and settings is self._settings.in_use:
            return self._policies
        return Policies.build(runner, settings.named_policies, settings.policy)

    def _snapshot_for(self, schema: Schema, refused: dict[Part, str]) -> Snapshot | None:
        for snapshot in self._snapshot.candidates():
            try:
                if snapshot:
                    snapshot.check_fits(schema)
            except SnapshotError as error:
                refused.setdefault("snapshot", str(error))
                continue
            self._snapshot.in_use = snapshot
            return snapshot
        return None

    def _reader_for(self, schema: Schema, refused: dict[Part, str]) -> Reader:
        """The reader in use, with its connections and breakers, for as long as it will do."""
        settings = self.settings
        breaker_config = BreakerConfig(
            settings.deadline_ms / 1000, settings.breaker_failures, self._chaos
        )
        errors = []
        for config in self._store.candidates():
            try:
                if self._reader is None or self._reader[:2] != (_address(config), schema):
                    self._reader = (
                        _address(config),
                        schema,
                        reader_for(config, schema, breaker_config),
                    )
            except FailsoftError as error:
                refused["store"] = str(error)
                errors.append(error)
                continue
            self._store.in_use = config
            return self._reader[2]
        raise errors[0]

    def _open_snapshot(self) -> Snapshot | None:
        path, folder = self._workspace.snapshot_file, self._run_dir
        if path.exists():
            return map_copy(path, folder) if folder else Snapshot(path, mapped=False)
        if existing_copy(folder):
            raise SnapshotError(f"{path} was deleted. Run `failsoft snapshot` to write it again.")
        return None

    def _copy_in_use(self) -> Snapshot | None:
        """What the other workers map, for one that starts while the original is damaged."""
        copy = existing_copy(self._run_dir)
        return Snapshot(copy) if copy else None


def _address(config: RepoConfig) -> object:
    """All that decides where a row is."""
    return config.project, config.entity_key_serialization_version, config.online_store
