"""`doctor`: every check that can be made is made, whichever others fail. Nothing is written."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from feast.repo_config import RepoConfig

from failsoft.core.schema import Schema
from failsoft.errors import FailsoftError, StoreError
from failsoft.model.manifest import Manifest
from failsoft.model.repository import current_manifest, load_model
from failsoft.model.runner import Runner
from failsoft.scoring.policies import Plans
from failsoft.store.config import copied_config_file, feast_config_file, load_feast_config
from failsoft.store.sqlite import sqlite_file
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings, load_settings
from failsoft_offline.adopt.feature_service import FeatureService
from failsoft_offline.adopt.matching import match
from failsoft_offline.adopt.snapshots import check_types
from failsoft_offline.adopt.workspace import owners_config
from failsoft_offline.doctor.drift import differences
from failsoft_offline.doctor.findings import FOR_ADOPTED, FOR_SHOP, Finding
from failsoft_offline.doctor.samples import Sample
from failsoft_offline.doctor.snapshot import check_snapshot
from failsoft_offline.doctor.source import check_source
from failsoft_offline.doctor.store import check_view, misplaced, read_store
from failsoft_offline.feast_repo.offline_rows import latest_rows
from failsoft_offline.feast_repo.registry import registered_views
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.forgotten_rows import forgotten_in_store
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.online_store import STORE_ERRORS


def run_checks(workspace: Workspace, **flags: Any) -> list[Finding]:
    """`flags` are settings."""
    return _Examination(workspace, load_settings(workspace, **flags)).run()


class _Examination:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace, self._settings = workspace, settings
        facts = workspace.facts()
        self._is_adopted = facts.kind == "adopted"
        self._remedies = FOR_ADOPTED if self._is_adopted else FOR_SHOP
        self._clock = settings.as_of or facts.as_of or datetime.now(UTC)
        self._config_file = feast_config_file(workspace, settings)
        self._findings: list[Finding] = []
        # Each stays empty if the check that provides it fails.
        self._manifest: Manifest | None = None
        self._schema: Schema | None = None
        self._definitions: Mapping[str, Any] = {}
        self._samples: list[Sample] = []
        self._without_rows: set[str] = set()

    def run(self) -> list[Finding]:
        with self._checking("model"):
            self._check_model()
        with self._checking("configuration"):
            config = load_feast_config(self._workspace, self._settings)
            with self._checking("schema"):
                self._check_schema()
            if self._schema:
                with self._checking("offline store"):
                    self._draw_samples(config, self._schema)
                self._check_store(config, self._schema)
        if self._schema:
            path, now = self._workspace.snapshot_file, self._clock.timestamp()
            self._findings += check_snapshot(path, self._schema, self._samples, now)
        return self._findings

    @contextmanager
    def _checking(self, subject: str) -> Iterator[None]:
        try:
            yield
        except FailsoftError as error:
            self._findings.append(Finding(subject, "wrong", str(error)))

    def _check_model(self) -> None:
        directory, settings = self._workspace.model_dir, self._settings
        self._manifest = current_manifest(directory)
        self._schema = self._manifest.schema
        Plans(Runner(load_model(directory)), settings.named_policies, settings.policy)
        loads = f"{self._manifest.id} loads, scores a typical row and takes the policies."
        self._findings.append(Finding("model", "ok", loads))

    def _check_schema(self) -> None:
        current = self._adopted_schema() if self._is_adopted else self._shops_schema()
        if not (self._manifest and current):
            return
        if changes := list(differences(self._manifest.schema, current)):
            raise FailsoftError(
                f"The model does not match Feast's schema: {'; '.join(changes)}. "
                f"Run {self._remedies.publish}."
            )
        self._findings.append(Finding("schema", "ok", "The model matches Feast's definitions."))

    def _shops_schema(self) -> Schema:
        definitions = load_definitions(Shop(self._workspace, self._settings))
        self._definitions = definitions.views
        self._schema = self._schema or definitions.schema
        return definitions.schema

    def _adopted_schema(self) -> Schema | None:
        if self._manifest is None:
            return None
        if self._config_file == copied_config_file(self._workspace):
            unchecked = (
                "The Feast repo is not here, and serving does not need it. To check its "
                "definitions and the stored values, set FAILSOFT_FEAST_REPO to it."
            )
            self._findings.append(Finding("schema", "note", unchecked))
            return None
        config, schema = owners_config(self._workspace, self._settings), self._manifest.schema
        self._definitions = registered_views(config, schema)
        if not (name := self._manifest.training.get("feature_service")):
            return None
        types = {column.name: column.type for column in schema.model_columns}
        return match(FeatureService.read(config, name), schema.inputs, types.__getitem__)

    def _draw_samples(self, config: RepoConfig, schema: Schema) -> None:
        if not self._definitions:
            return
        forgotten, now = Forgotten.of(self._workspace), self._clock.timestamp()
        frames = latest_rows(config, self._definitions, schema, self._clock, forgotten)
        check_types(schema, frames)
        nullable = self._manifest.nullable if self._manifest else ()
        for view in schema.views:
            if len(frames[view.name]):
                self._samples.append(sample := Sample.of(schema, view, frames[view.name], now))
                self._findings += check_source(sample, nullable)
            else:
                self._without_rows.add(view.name)
                empty = "Its offline source has no rows, so neither has the snapshot. Add them."
                self._findings.append(Finding(view.name, "note", empty))

    def _check_store(self, config: RepoConfig, schema: Schema) -> None:
        kind, samples = config.online_store.type, {it.view.name: it for it in self._samples}
        if kind == "sqlite" and not sqlite_file(config).exists():
            text = f"It was never materialized: it has no file. Run {self._remedies.materialize}."
            self._findings.append(Finding("store", "wrong", text))
            return
        try:
            read_store(config, schema, schema.nobody)
            self._findings.append(Finding("store", "ok", f"The {kind} store answers."))
        except StoreError as error:
            remedy = "Check that it runs, and its address and password in feature_store.yaml."
            if unset := re.findall(r"\$\{(\w+)\}", config.online_store.model_dump_json()):
                remedy = f"Set {' and '.join(unset)}, which {self._config_file.name} names."
            elif kind == "sqlite":
                remedy = f"Run {self._remedies.materialize}."
            text = f"The {kind} store cannot be read: {error}. {remedy}"
            self._findings.append(Finding("store", "wrong", text))
            if kind != "sqlite":  # There, one missing table fails the whole read.
                return
        if not self._is_adopted:
            self._check_forgotten(config)
        for view in schema.views:
            if view.name in samples:
                is_pushed = getattr(self._definitions[view.name], "stream_source", None) is not None
                self._findings += check_view(config, samples[view.name], is_pushed, self._remedies)
            elif view.name not in self._without_rows:
                causes = misplaced(config, schema, view, self._remedies)
                self._findings += [Finding(view.name, "wrong", cause) for cause in causes]

    def _check_forgotten(self, config: RepoConfig) -> None:
        with self._checking("forgotten"):
            try:
                restored = forgotten_in_store(config, Forgotten.of(self._workspace))
            except STORE_ERRORS as error:
                raise StoreError(
                    f"The store's keys cannot be listed ({type(error).__name__}), so forgotten "
                    "customers may be among them. A Redis user needs +scan."
                ) from None
            if restored:
                raise StoreError(
                    f"The store has rows of forgotten customers again ({len(restored):,}). The "
                    "service ignores them. Run `failsoft materialize` to delete them."
                )
