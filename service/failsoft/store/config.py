"""Feast's own configuration, with the settings that concern the store applied."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import yaml
from feast.errors import FeastModuleImportError
from feast.repo_config import RepoConfig
from msgspec.structs import replace
from pydantic import ValidationError

from failsoft.core.validation import describe
from failsoft.errors import SettingsError
from failsoft.files.user_code import allow_user_code
from failsoft.store.redis.url import connection_string
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings

CONFIG_FILE = "feature_store.yaml"
_TIMEZONE = "failsoft_store_timezone"


def feast_config_file(workspace: Workspace, settings: Settings) -> Path:
    """Return the repo's configuration file, or the workspace's copy if the repo is absent."""
    own = (workspace.root / settings.feast_repo).resolve() / CONFIG_FILE
    copy = copied_config_file(workspace)
    return copy if copy.exists() and not own.parent.exists() else own


def copied_config_file(workspace: Workspace) -> Path:
    """Return where `adopt` copies the online store's configuration."""
    return workspace.root.resolve() / "online_store.yaml"


def load_feast_config(
    workspace: Workspace, settings: Settings, *, online_only: bool = False
) -> RepoConfig:
    """Load the configuration for `FeatureStore(config=...)`. Raises `SettingsError`."""
    path = feast_config_file(workspace, settings)
    # Feast's and PyYAML's own messages quote the file, passwords included.
    try:
        written = yaml.safe_load(os.path.expandvars(path.read_text(encoding="utf-8")))
        if settings.redis_url:
            written["online_store"] = _with_redis_url(
                settings.redis_url.get_secret_value(), written.get("online_store")
            )
        if online_only:  # Feast imports the offline store's libraries, unless given a bare name.
            written["offline_store"] = "dask"
        if _names_a_class(written):
            allow_user_code(path.parent)
        config = RepoConfig(**written)
        config.online_store  # noqa: B018 - Feast validates it on first use.
    except FileNotFoundError:
        raise SettingsError(
            f"There is no {path}. Set feast_repo in {workspace.settings_file} to the Feast repo."
        ) from None
    except SettingsError:
        raise
    except ValidationError as error:
        raise SettingsError(f"Feast refuses {path}: {describe(error)}.") from None
    except FeastModuleImportError as error:
        raise SettingsError(
            f"{path} names a store whose library is not installed. {error}. Install Feast's extra "
            "for that store, such as `pip install 'feast[postgres]'`."
        ) from None
    except Exception as error:
        raise SettingsError(
            f"Feast cannot use {path} ({type(error).__name__}). "
            "Run `feast configuration` in that folder to see why."
        ) from None
    config.repo_path = path.parent
    zone = settings.store_timezone
    if not zone and store_type(config) == "sqlite" and workspace.exists():
        zone = _zone_named(workspace.facts().sqlite_timezone)
    return with_store_timezone(config, zone)


def store_type(config: RepoConfig) -> str:
    name: str = config.online_store.type
    return "sqlite" if name == "feast.infra.online_stores.sqlite.SqliteOnlineStore" else name


def record_sqlite_timezone(workspace: Workspace, zone: ZoneInfo | None = None) -> None:
    """Note that the store was written in `zone`, or else in this process's own zone."""
    local = os.environ.get("TZ") or str(Path("/etc/localtime").resolve())
    zone = zone or _zone_named(local.removeprefix(":").rpartition("zoneinfo/")[2])
    if (facts := workspace.facts()).sqlite_timezone != (name := zone.key if zone else None):
        workspace.record(replace(facts, sqlite_timezone=name))


def with_store_timezone(config: RepoConfig, zone: ZoneInfo | None) -> RepoConfig:
    """Feast's configuration allows extra fields, so the zone goes wherever the address goes."""
    return config.model_copy(update={_TIMEZONE: zone}) if zone else config


def store_timezone(config: RepoConfig) -> ZoneInfo | None:
    """The zone in which Feast wrote to SQLite or Postgres, if that is known."""
    return getattr(config, _TIMEZONE, None)


def authorization_type(config: RepoConfig) -> str | None:
    """The kind of Feast's authorization, such as `oidc`. None if the repo has none."""
    kind = config.auth.get("type") if isinstance(config.auth, dict) else config.auth
    return None if kind in (None, "no_auth") else str(kind)


def authorization_refusal(config: RepoConfig) -> str | None:
    """Why the repo's features may not be served, if they may not."""
    if kind := authorization_type(config):
        return (
            f"The Feast repo has {kind} authorization under `auth`, and failsoft cannot check "
            "Feast's permissions, so it does not serve these features. Use `feast serve` for them."
        )
    return None


def _zone_named(name: str | None) -> ZoneInfo | None:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name) if name else None
    return None


def _names_a_class(written: dict[str, Any]) -> bool:
    """Whether a store's type is the import path of a class, which may be in the user's code."""
    stores = (written.get("online_store"), written.get("offline_store"))
    return any("." in str(each.get("type") if isinstance(each, dict) else each) for each in stores)


def _with_redis_url(url: str, store: object) -> dict[str, Any]:
    kept = store if isinstance(store, dict) and store.get("type") == "redis" else {}
    return kept | {"type": "redis", "connection_string": connection_string(url)}
