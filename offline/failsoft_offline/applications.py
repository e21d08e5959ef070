"""A shop and an adopted Feast repo, with or without a model, behind one protocol.

Only `application_of` asks which kind a workspace is. No generic code imports this module.
The methods import their work when they run, so that `ingest` does not wait for Feast to load.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Protocol

from failsoft.errors import WorkspaceError
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings
from failsoft_offline.doctor.findings import Checkable, Remedies
from failsoft_offline.replay.arms import ReplayError
from failsoft_offline.shop.layout import Shop
from failsoft_offline.studies.errors import StudyError

if TYPE_CHECKING:
    import pandas as pd
    from feast import FeatureView
    from feast.repo_config import RepoConfig

    from failsoft.core.schema import Schema
    from failsoft.features.snapshot import Header
    from failsoft.model.manifest import Manifest
    from failsoft_offline.evaluation.train_options import Kind
    from failsoft_offline.jobs.forgetting import Erased
    from failsoft_offline.replay.source import ReplaySource
    from failsoft_offline.studies.pipeline.study import Effort
    from failsoft_offline.studies.pipeline.subject import Subject

_INSTEAD_OF = {
    "ingest": "Add rows to its source as you do now, then run `failsoft snapshot`.",
    "train": "Fit your own pipeline, then run `failsoft adopt` again.",
    "materialize": "Run `feast materialize` there, then `failsoft snapshot`.",
}


class Application(Checkable, Protocol):
    """What the commands need from a workspace. `Checkable` is the part that `doctor` uses."""

    def write_snapshot(self, *, force: bool = False) -> Header:
        """Write the snapshot from the offline store. With `force`, even if it loses most rows."""

    def forget(self, ids: Sequence[str], *, force: bool = False) -> Erased:
        """Erase entities. Each is an id or, where a model has several entities, `KEY=ID`."""

    def score_all(self) -> pd.DataFrame:
        """Return a row for each entity, with its ids, its `score` and its features."""

    def as_shop(self, command: str) -> Shop:
        """Return the shop for a command that only shops have, or raise `WorkspaceError`."""

    def replay_source(
        self, kind: Kind | None, data: Path | None, label: str | None
    ) -> ReplaySource:
        """Load what `replay` runs on. Raises `ReplayError` if the options do not apply."""

    def pipeline_subject(self, effort: Effort, data: Path | None, label: str | None) -> Subject:
        """Load what `study pipeline` runs on. Raises `StudyError` if the options do not apply."""

    def shop_to_study(self) -> Shop:
        """Return the shop for `study features`, or raise `StudyError`."""


def application_of(workspace: Workspace, settings: Settings) -> Application:
    """Choose the workspace's application. Raises `WorkspaceError` if it is not a workspace."""
    match workspace.facts().kind:
        case "adopted":
            return AdoptedApplication(workspace, settings)
        case "features":
            return FeaturesApplication(workspace, settings)
    return ShopApplication(workspace, settings)


def shop_for(command: str, root: Path) -> Shop:
    """Return the shop in `root`, which need not exist yet. An adopted workspace is refused."""
    shop = Shop.at(root)
    if shop.workspace.exists():
        return application_of(shop.workspace, shop.settings).as_shop(command)
    return shop


class ShopApplication(Shop):
    """failsoft owns the orders, the Feast repo and the online store."""

    remedies = Remedies("`failsoft materialize`", "`failsoft train`")

    def write_snapshot(self, *, force: bool = False) -> Header:
        from failsoft_offline.shop.materializing import snapshot_shop

        return snapshot_shop(self, force=force, accepts_losses=force)

    def forget(self, ids: Sequence[str], *, force: bool = False) -> Erased:
        from failsoft_offline.shop.erasing import forget_customers

        return forget_customers(self, ids)

    def score_all(self) -> pd.DataFrame:
        from failsoft_offline.shop.scoring import score_customers

        return score_customers(self)

    def as_shop(self, command: str) -> Shop:
        return self

    def replay_source(
        self, kind: Kind | None, data: Path | None, label: str | None
    ) -> ReplaySource:
        from failsoft_offline.shop.replay_source import ShopSource

        if data or label:
            raise ReplayError(
                f"{self.workspace.root} is a shop, which is replayed on its own held-out months. "
                "Leave out --data and --label."
            )
        return ShopSource.load(self, kind)

    def pipeline_subject(self, effort: Effort, data: Path | None, label: str | None) -> Subject:
        from failsoft_offline.shop.pipeline_subject import shop_subject

        if data or label:
            raise StudyError(
                f"{self.workspace.root} is a shop, which is studied on its own orders. "
                "Leave out --data and --label."
            )
        return shop_subject(self, effort.most_shop_rows)

    def shop_to_study(self) -> Shop:
        return self

    def feature_views(self, manifest: Manifest | None) -> Mapping[str, FeatureView]:
        from failsoft_offline.shop.definitions import load_definitions

        return load_definitions(self).views

    def current_schema(self, manifest: Manifest | None) -> Schema | None:
        from failsoft_offline.shop.definitions import load_definitions

        return load_definitions(self).schema

    def forgotten_in_store(self, config: RepoConfig) -> list[str]:
        from failsoft_offline.shop.forgotten_rows import forgotten_in_store

        return forgotten_in_store(config, Forgotten.of(self.workspace))


@dataclass(frozen=True)
class AdoptedApplication:
    """The user owns the Feast repo and its stores, and failsoft only reads them."""

    workspace: Workspace
    settings: Settings
    remedies = Remedies("`feast materialize` in the Feast repo", "`failsoft adopt` again")

    def write_snapshot(self, *, force: bool = False) -> Header:
        from failsoft_offline.adopt.snapshots import refresh_snapshot

        return refresh_snapshot(self.workspace, self.settings, force=force)

    def forget(self, ids: Sequence[str], *, force: bool = False) -> Erased:
        from failsoft_offline.adopt.snapshots import forget_entities

        return forget_entities(self.workspace, self.settings, ids, force=force)

    def score_all(self) -> pd.DataFrame:
        from failsoft_offline.adopt.scoring import score_entities

        return score_entities(self.workspace)

    def as_shop(self, command: str) -> Shop:
        raise WorkspaceError(
            f"{self.workspace.root} serves an adopted Feast repo, which failsoft never writes to, "
            f"so `{command}` does not apply. {_INSTEAD_OF[command]}"
        )

    def replay_source(
        self, kind: Kind | None, data: Path | None, label: str | None
    ) -> ReplaySource:
        from failsoft_offline.replay.file_source import LabelledFileSource

        if data is None or kind:
            raise ReplayError(
                f"{self.workspace.root} serves an adopted model, which is replayed as it is. Give "
                "--data a file of labelled rows that were held out of its training, and no --model."
            )
        return LabelledFileSource.load(self.workspace, data, label)

    def pipeline_subject(self, effort: Effort, data: Path | None, label: str | None) -> Subject:
        from failsoft_offline.studies.pipeline.file_subject import file_subject

        if data is None:
            raise StudyError(
                f"{self.workspace.root} serves an adopted model, and keeps no copy of its training "
                "rows. Give --data a file of labelled rows."
            )
        return file_subject(self.workspace, data, label, effort.most_file_rows)

    def shop_to_study(self) -> Shop:
        raise StudyError(
            f"{self.workspace.root} serves an adopted model, and this study needs a shop's order "
            "lines. Run `failsoft study pipeline --data FILE` instead."
        )

    def feature_views(self, manifest: Manifest | None) -> Mapping[str, FeatureView]:
        from failsoft.catalog.registry import registered_views

        return registered_views(self._config(), manifest.schema) if manifest else {}

    def current_schema(self, manifest: Manifest | None) -> Schema | None:
        from failsoft_offline.adopt.matching import match_again

        return match_again(self._config(), manifest) if manifest else None

    def forgotten_in_store(self, config: RepoConfig) -> list[str]:
        return []  # `forget` does not cover the user's store.

    def _config(self) -> RepoConfig:
        from failsoft_offline.adopt.workspace import load_repo_config

        return load_repo_config(self.workspace, self.settings)


class FeaturesApplication(AdoptedApplication):
    """An adopted repo whose features are served without a model."""

    def _needs_a_model(self, *_: object, **__: object) -> NoReturn:
        raise WorkspaceError(
            f"{self.workspace.root} serves features without a model, and this command needs one. "
            "Adopt one in another folder, with `failsoft adopt --model FILE --dir FOLDER`."
        )

    score_all = replay_source = pipeline_subject = shop_to_study = _needs_a_model

    def current_schema(self, manifest: Manifest | None) -> Schema | None:
        return None  # It is the registry's.
