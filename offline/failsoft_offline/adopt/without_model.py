"""`adopt` without a model: a workspace that serves every online view of a Feast repo."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from failsoft.catalog.catalog import Catalog
from failsoft.catalog.reading import read_catalog
from failsoft.features.snapshot import Header, write_snapshot
from failsoft.scoring.feature_policies import FeaturePolicies, NoModel
from failsoft.store.config import authorization_refusal
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import load_settings
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.snapshots import OfflineRows, stale_reach
from failsoft_offline.adopt.store_checks import check_store
from failsoft_offline.adopt.workspace import (
    check_folder,
    check_key_version,
    find_repo,
    load_repo_config,
    set_up_workspace,
)
from failsoft_offline.feast_repo.offline_rows import check_losses
from failsoft_offline.jobs.locking import locked


@dataclass(frozen=True)
class AdoptedFeatures:
    catalog: Catalog
    store: str
    """Feast's name for its type."""
    snapshot: Header
    notes: list[str]


def adopt_features(
    workspace: Workspace, feast_repo: Path, *, force: bool = False
) -> AdoptedFeatures:
    """Write the catalog and the snapshot. A refusal changes nothing.

    `force` replaces the snapshot even if it loses most of its rows.
    """
    repo = find_repo(feast_repo)
    check_folder(workspace, repo, "features")
    settings = load_settings(workspace, feast_repo=repo)
    config = load_repo_config(workspace, settings)
    check_key_version(config)
    if refusal := authorization_refusal(config):
        raise AdoptionError(refusal)
    catalog = read_catalog(config)
    no_model = NoModel.of(catalog)
    FeaturePolicies.build(no_model, settings.named_policies, settings.policy)
    with ExitStack() as stack:
        if workspace.exists():  # So that no `forget` runs between reading and writing the rows.
            stack.enter_context(locked(workspace))
        reach = stale_reach(settings, no_model.manifest)
        offline = OfflineRows.read(workspace, settings, catalog.schema, past_ttl=reach)
        store = check_store(workspace, settings, config, catalog.schema, offline.frames)
        offline = offline.with_online_rows(workspace, store.applied_to(settings))
        if not force:
            check_losses(workspace, offline.frames, since=offline.since)
        with locked(workspace):
            set_up_workspace(workspace, repo, "features")
            store.save(workspace)
            header = write_snapshot(workspace.snapshot_file, catalog.schema, offline.frames)
            catalog.save(workspace.catalog_file)
    notes = [*catalog.refused.values(), *store.notes]
    if empty := [name for name, rows in header.rows.items() if not rows]:
        notes.append(
            f"The snapshot has no rows of {', '.join(empty)}. A running service copies them once "
            "they are in the store."
        )
    return AdoptedFeatures(catalog, config.online_store.type, header, notes)
