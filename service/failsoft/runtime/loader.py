"""Makes a scorer from a workspace's files, and a new one whenever they change.

A file that is damaged, or does not fit the others, is refused, and what was in use stays.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, Self

from feast.repo_config import RepoConfig

from failsoft.chaos.registry import FaultRegistry
from failsoft.core.schema import Schema
from failsoft.errors import FailsoftError, PolicyError, SnapshotError
from failsoft.features.live.copy import LiveCopy
from failsoft.features.live.layout import Layout, fingerprint
from failsoft.features.live.setup import copy_files
from failsoft.features.resolver import FeatureResolver
from failsoft.features.snapshot import Snapshot
from failsoft.files.reloading import Reloadable
from failsoft.model.repository import MANIFEST, PIPELINE, load_model
from failsoft.model.runner import Runner
from failsoft.monitoring.health import Part
from failsoft.runtime.catalogs import Catalogs
from failsoft.runtime.snapshot_copy import copy_in_use, open_snapshot
from failsoft.runtime.state import State
from failsoft.scoring.counters import Counters
from failsoft.scoring.feature_policies import FeaturePolicies, NoModel
from failsoft.scoring.feature_server import FeatureServer, Serving
from failsoft.scoring.policies import Policies
from failsoft.scoring.scorer import Scorer
from failsoft.store.breaker import BreakerConfig
from failsoft.store.config import (
    authorization_refusal,
    copied_config_file,
    feast_config_file,
    load_feast_config,
)
from failsoft.store.factory import reader_for, store_address
from failsoft.store.reader import Reader
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings, load_settings


@dataclass(eq=False)
class Loader:
    """Its methods block. `scorer` and `refused` are replaced whole, never changed."""

    settings: Settings
    """As they were at the start. Only the policies are reloaded."""
    _settings: Reloadable[Settings]
    _model: Reloadable[Any] | Catalogs
    """Of a `Runner`, or of `NoModel`."""
    _forgotten: Reloadable[Forgotten]
    _snapshot: Reloadable[Snapshot | None]
    _store: Reloadable[RepoConfig]
    _owns_store: bool
    _chaos: FaultRegistry | None
    _copy_files: Callable[[], list[Path]]
    _counters: Counters = field(default_factory=Counters)
    _reader: tuple[object, Schema, Reader] | None = None
    _policies: Policies | None = None
    _copy: LiveCopy | None = None

    @classmethod
    def load(cls, workspace: Workspace, flags: dict[str, Any], state: State | None) -> Self:
        """Read the workspace, or raise a `FailsoftError`. Without `state`, nothing is written."""
        file = Reloadable.load(lambda: load_settings(workspace, **flags), workspace.settings_file)
        settings, folder, run_dir = (
            file.in_use,
            workspace.model_dir,
            state.run_dir if state else None,
        )
        config_file = feast_config_file(workspace, settings)
        store = Reloadable.load(
            lambda: load_feast_config(workspace, settings, online_only=True), config_file
        )
        has_repo = config_file != copied_config_file(workspace)
        snapshot = Reloadable.load(
            lambda: open_snapshot(workspace.snapshot_file, run_dir),
            workspace.snapshot_file,
            otherwise=lambda: copy_in_use(run_dir),
        )
        loader = cls(
            settings,
            file,
            Catalogs.load(workspace, lambda: store.latest if has_repo else None)
            if workspace.facts().kind == "features"
            else Reloadable.load(
                lambda: Runner.load(
                    load_model(folder), settings.model_timeout_ms / 1000, snapshot.latest
                ),
                folder / MANIFEST,
                folder / PIPELINE,
            ),
            Reloadable.load(lambda: Forgotten.of(workspace), workspace.forgotten_file),
            snapshot,
            store,
            workspace.facts().owns_store,
            FaultRegistry(run_dir) if run_dir and settings.chaos else None,
            lambda: [state.live_copy_file] if state else copy_files(workspace, settings),
        )
        loader._assemble()
        return loader

    def poll(self) -> bool:
        """True if files have changed, so that `scorer` and `refused` are new."""
        changed = [part.poll() for part in self._parts().values()]
        if any(changed):
            self._assemble()
        return any(changed)

    @property
    def authorization_refusal(self) -> str | None:
        """Why Feast's authorization forbids serving features, if it does."""
        return authorization_refusal(self._store.latest)

    @property
    def _model_part(self) -> Part:
        return "registry" if isinstance(self._model, Catalogs) else "model"

    def _parts(self) -> dict[Part, Reloadable[Any] | Catalogs]:
        return {
            "settings": self._settings,
            "snapshot": self._snapshot,  # Before the model, which is checked on its rows.
            self._model_part: self._model,
            "forgotten": self._forgotten,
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
        copy = self._copy_for(schema, snapshot)
        resolver = FeatureResolver(
            schema, reader, snapshot, forgotten, self._owns_store, self._chaos, as_of, copy
        )
        self.scorer: Serving = (
            FeatureServer(resolver, runner, policies, self._counters)
            if isinstance(runner, NoModel)
            else Scorer(resolver, runner, policies, self._counters)
        )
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
                refused[self._model_part] = str(errors[0])
            if settings is not self._settings.latest:
                refused["settings"] = str(errors[-1])
            self._model.in_use, self._settings.in_use = runner, settings
            self._policies = policies
            return policies
        raise errors[0]

    def _policies_for(self, runner: Runner | NoModel, settings: Settings) -> Policies:
        """Those in use are not tried again: a model that hangs must not stop other reloads."""
        if self._policies and runner is self._model.in_use and settings is self._settings.in_use:
            return self._policies
        kind = FeaturePolicies if isinstance(runner, NoModel) else Policies
        return kind.build(runner, settings.named_policies, settings.policy)

    def _snapshot_for(self, schema: Schema, refused: dict[Part, str]) -> Snapshot | None:
        for snapshot in self._snapshot.candidates():
            try:
                if snapshot and schema.has_model:  # Else it serves the views that it has.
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

    def _copy_for(self, schema: Schema, snapshot: Snapshot | None) -> LiveCopy | None:
        """The live copy in use, for as long as it will do. In a shop, `materialize` ends it."""
        if not self.settings.refresh_seconds:
            return None
        config, layout, old = self._store.in_use, Layout.of(schema), self._copy
        seen = snapshot.header.seen.values() if snapshot and self._owns_store else ()
        hash_key = fingerprint(self._forgotten.in_use.key)
        identity = fingerprint(store_address(config), hash_key, max(seen, default=None))
        wanted = identity, layout, _address(config)
        if old is None or (old.identity, old.layout, _address(old.config)) != wanted:
            self._copy = LiveCopy(config, layout, identity, hash_key, self._copy_files)
        return self._copy


def _address(config: RepoConfig) -> object:
    """All that decides where a row is."""
    return config.project, config.entity_key_serialization_version, config.online_store
