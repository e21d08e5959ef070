"""Loads a shop's Feast definitions, and applies them to the registry."""

import runpy
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from feast import FeatureStore, FeatureView
from feast.protos.feast.core.Registry_pb2 import Registry
from feast.repo_config import RepoConfig
from feast.repo_contents import RepoContents
from feast.repo_operations import parse_repo
from google.protobuf.message import DecodeError

from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.errors import WorkspaceError
from failsoft.files.atomic import replacing
from failsoft.files.user_code import allow_user_code
from failsoft_offline.feast_repo.online_store import STORE_ERRORS
from failsoft_offline.shop.features import FEATURES, KEY
from failsoft_offline.shop.layout import DEFINITIONS, SHIPPED_REPO, Shop
from failsoft_offline.shop.orders import Orders


@dataclass(frozen=True)
class Definitions:
    views: dict[str, FeatureView]
    schema: Schema


def load_definitions(shop: Shop | None = None) -> Definitions:
    """Load a shop's definitions, which its owner may have edited, or else the default ones."""
    path = (shop.repo if shop else SHIPPED_REPO) / DEFINITIONS
    email_ids = bool(shop and Orders(shop.orders_file).summary.reading.email_ids)
    try:
        with _importing_from(path.parent.resolve()):
            defined = runpy.run_path(str(path))
        service = defined["repurchase"]
        views = {each.name: defined[each.name] for each in service.feature_view_projections}
        keys = (Key(KEY, "string", case_folded=email_ids),)
        schema = Schema(keys, tuple(map(_view, views.values())), FEATURES)
        if set(schema.column_index) != set(FEATURES):
            raise ValueError(
                f"the views of repurchase must have exactly {', '.join(FEATURES)}, which ingest "
                "computes. Other features go in a view and a service of their own"
            )
        if len({view.batch_source.path for view in views.values()}) > 1:
            raise ValueError("its views must share the source that ingest writes")
    except Exception as cause:  # The file is the user's to edit, and may raise anything.
        raise WorkspaceError(
            f"{path} cannot be used: {cause!r}. Correct it, or delete it and run "
            "`failsoft ingest` to get the original back."
        ) from cause
    return Definitions(views, schema)


def repo_contents(shop: Shop) -> RepoContents:
    """Load every object that `feast apply` would find, including those that the owner added."""
    repo = shop.repo.resolve()
    try:
        with _importing_from(repo), chdir(repo):
            return parse_repo(repo)
    except Exception as cause:  # As above.
        raise WorkspaceError(
            f"A Python file in {shop.repo} cannot be run: {cause!r}. Correct it, or name it in "
            "a .feastignore there."
        ) from cause


@contextmanager
def registering(config: RepoConfig, contents: RepoContents) -> Iterator[FeatureStore]:
    """Do what `feast apply` does, and yield the store. A damaged registry is built again.

    Feast rewrites a registry file in place, so it is given a copy, which replaces the registry
    if the block succeeds. Readers never see a partial file, or a view that is being materialized.
    """
    with _registry_copy(config):
        store = FeatureStore(repo_path=str(config.repo_path), config=config)
        try:
            store.apply([each for kind in contents for each in kind])
        except (OSError, *STORE_ERRORS):
            raise
        except Exception as cause:  # Feast's checks share no type of error.
            raise WorkspaceError(
                f"Feast refuses the definitions in {config.repo_path}: {cause!r}. Correct them."
            ) from cause
        yield store


@contextmanager
def _importing_from(repo: Path) -> Iterator[None]:
    """Let a repo's files import each other, then unload them: other repos use the same names."""
    allow_user_code()
    known = set(sys.modules)
    sys.path.insert(0, str(repo))
    try:
        yield
    finally:
        sys.path.remove(str(repo))
        for name in sys.modules.keys() - known:
            if Path(getattr(sys.modules[name], "__file__", None) or "").is_relative_to(repo):
                del sys.modules[name]


@contextmanager
def _registry_copy(config: RepoConfig) -> Iterator[None]:
    registry, original = config.registry, config.registry.path
    if registry.registry_type != "file" or "://" in original:
        yield
        return
    path = Path(config.repo_path or "", original)
    with replacing(path) as draft:
        with suppress(FileNotFoundError, DecodeError):
            content = Registry.FromString(path.read_bytes())
            if content.feature_views:
                draft.write_bytes(content.SerializeToString())
        registry.path = str(draft)
        try:
            yield
        finally:
            registry.path = original


def _view(view: FeatureView) -> View:
    features = tuple(Feature(each.name) for each in view.features if each.name != KEY)
    ttl = view.ttl.total_seconds() if view.ttl else None
    return View(view.name, (KEY,), features, ttl_seconds=ttl)
