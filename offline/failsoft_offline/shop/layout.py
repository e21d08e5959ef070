"""Locates the files that only a shop's workspace has, and creates its Feast repo."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import yaml
from google.protobuf.message import DecodeError

from failsoft.errors import SettingsError, WorkspaceError
from failsoft.files.atomic import DRAFT_PATTERN, replace_bytes
from failsoft.store.redis.url import connection_string
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings, load_settings
from failsoft_offline.jobs.locking import check_vacant, locked

SHIPPED_REPO = Path(__file__).parents[1] / "feature_repo"
DEFINITIONS = "definitions.py"
_CONFIGURATION = "feature_store.yaml"
_SHIPPED_PROJECT = "failsoft_shop"
_DEMO_PROJECT = "failsoft_demo"


@dataclass(frozen=True)
class Shop:
    workspace: Workspace
    settings: Settings

    @classmethod
    def at(cls, root: Path, **flags: Any) -> Self:
        """Open the shop in a folder, which need not exist yet. `flags` are fields of `Settings`."""
        if root.is_file():
            raise WorkspaceError(f"{root} is a file. Name the workspace's folder with --dir.")
        return cls(Workspace(root), load_settings(Workspace(root), **flags))

    @property
    def orders_file(self) -> Path:
        return self.workspace.root / "order_lines.parquet"

    @property
    def departed_file(self) -> Path:
        """Lists the customers who lost their features and are still in the online store."""
        return self.workspace.root / "departed_customers.parquet"

    @property
    def repo(self) -> Path:
        return self.workspace.root / self.settings.feast_repo

    @property
    def features_file(self) -> Path:
        """Feast's offline store."""
        return self.repo / "data" / "customer_features.parquet"

    @property
    def sqlite_file(self) -> Path:
        return self.repo / "data" / "online.db"

    @property
    def as_of(self) -> datetime:
        as_of = self.workspace.facts().as_of
        if as_of is None or not self.features_file.exists():
            raise WorkspaceError(
                f"{self.workspace.root} has no features yet. Run `failsoft ingest FILE` first."
            )
        return as_of

    @contextmanager
    def changing(self, *, create: bool = False) -> Iterator[Path]:
        """Hold the workspace's lock, and yield a scratch folder. `create` allows a new shop."""
        if create and not self.workspace.exists():
            check_vacant(self.workspace, self.repo, self.orders_file)
        else:
            self.workspace.facts()  # Raises if this is not a workspace.
        with locked(self.workspace) as scratch:
            for draft in self.repo.rglob(DRAFT_PATTERN):
                draft.unlink()
            yield scratch

    def complete_repo(self) -> None:
        """Create the Feast repo's files that are missing."""
        if not (self.repo / DEFINITIONS).exists():
            replace_bytes(self.repo / DEFINITIONS, (SHIPPED_REPO / DEFINITIONS).read_bytes())
        if not (self.repo / _CONFIGURATION).exists():
            shipped = (SHIPPED_REPO / _CONFIGURATION).read_text()
            project = self._registered_project() or self._new_project()
            own = shipped.replace(_SHIPPED_PROJECT, project)
            replace_bytes(self.repo / _CONFIGURATION, own.encode())

    def use_store(self, online_store: dict[str, str]) -> None:
        """Set the online store. One of the same type keeps options such as `key_ttl_seconds`."""
        configuration = _configuration(self.repo)
        earlier = configuration.get("online_store")
        if isinstance(earlier, dict) and earlier.get("type") == online_store["type"]:
            online_store = earlier | online_store
        if online_store != earlier:
            configuration["online_store"] = online_store
            text = yaml.safe_dump(configuration, sort_keys=False, width=1000)
            replace_bytes(self.repo / _CONFIGURATION, text.encode())

    def _registered_project(self) -> str | None:
        """Return the project that was last materialized, whose rows `forget` must still reach."""
        file = self.repo / _configuration(SHIPPED_REPO)["registry"]
        if not file.exists():
            return None
        # Feast is slow to import, and `ingest` needs it for nothing else.
        from feast.protos.feast.core.Registry_pb2 import Registry

        try:
            views = Registry.FromString(file.read_bytes()).feature_views
        except DecodeError:
            return None
        by_time = {it.meta.last_updated_timestamp.ToNanoseconds(): it.spec.project for it in views}
        return by_time[max(by_time)] if by_time else None

    def _new_project(self) -> str:
        """Make a random name, so that shops in one Redis get different keys.

        The folder's path would not do, because containers all have the same one.
        """
        prefix = _DEMO_PROJECT if self.workspace.facts().kind == "demo" else _SHIPPED_PROJECT
        return f"{prefix}_{secrets.token_hex(6)}"


def store_at(redis_url: str | None) -> dict[str, str]:
    """Build Feast's `online_store` for a Redis, or for SQLite. Passwords become variables."""
    if redis_url is None:
        return dict(_configuration(SHIPPED_REPO)["online_store"])
    address = re.sub(
        r"(?<=,)(\w*password)=[^,]*",
        lambda option: f"{option[1]}=${{FAILSOFT_REDIS_{option[1].upper()}}}",
        connection_string(redis_url),
    )
    return {"type": "redis", "connection_string": address}


def _configuration(repo: Path) -> dict[str, Any]:
    """Read feature_store.yaml without expanding its variables."""
    try:
        return dict(yaml.safe_load((repo / _CONFIGURATION).read_bytes()))
    except yaml.YAMLError, TypeError, ValueError:
        raise SettingsError(
            f"{repo / _CONFIGURATION} is not a YAML mapping. Correct it, or delete it to get a "
            "new one."
        ) from None
