"""Reads a Feast registry without writing to it, which Feast's own classes do on opening."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from feast import FeatureStore
from feast.errors import FeastObjectNotFoundException
from feast.infra.registry.base_registry import BaseRegistry
from feast.infra.registry.registry import Registry
from feast.infra.registry.sql import SqlRegistry
from feast.repo_config import RepoConfig
from sqlalchemy import make_url

from failsoft.core.schema import Schema
from failsoft.errors import FailsoftError
from failsoft.features.bytecode import refusing_old_bytecode
from failsoft.files.user_code import allow_user_code
from failsoft.store.feast_views import pinned_version


class RegistryError(FailsoftError):
    """A Feast registry cannot be read, or lacks the configured project."""


class _FileRegistry(Registry):
    def commit(self) -> None:
        """Feast calls this when there is no file."""
        raise FileNotFoundError


class _SqlRegistry(SqlRegistry):
    def _sync_feast_metadata_to_projects_table(self) -> None:
        pass

    def _maybe_init_project_metadata(self, project: str) -> None:
        pass


@contextmanager
def reading_registry(config: RepoConfig) -> Iterator[BaseRegistry]:
    """Open the registry, and check that it has the configured project. Raises `RegistryError`."""
    repo = Path(config.repo_path or "")
    allow_user_code(repo)
    try:
        with refusing_old_bytecode(), ExitStack() as stack:
            registry = _open(config, repo)
            stack.callback(_close, registry, config)
            _check_project(registry, config)
            yield registry
    except FailsoftError:
        raise
    except FileNotFoundError:
        raise RegistryError(f"{repo} has no Feast registry. Run `feast apply` there.") from None
    except (FeastObjectNotFoundException, ImportError) as cause:
        raise RegistryError(
            f"The registry of {repo} cannot be used: {cause}. Run `feast apply` there, in an "
            "environment like this one."
        ) from cause
    except Exception as cause:  # Each kind has errors of its own, which may quote a password.
        raise RegistryError(
            f"The registry of {repo} cannot be read ({type(cause).__name__}). "
            "Run `feast feature-views list` there to see why."
        ) from cause


def registered_views(config: RepoConfig, schema: Schema) -> dict[str, Any]:
    """Return the registry's definition of each of the schema's views."""
    with reading_registry(config) as registry:
        return {
            view.name: registered_view(registry, config, view.feast_name, pinned_version(view))
            for view in schema.views
        }


def registered_view(
    registry: BaseRegistry, config: RepoConfig, name: str, version: int | None
) -> Any:
    if version is None:
        return registry.get_any_feature_view(name, config.project)
    return registry.get_feature_view_by_version(name, config.project, version)


def _open(config: RepoConfig, repo: Path) -> BaseRegistry:
    """`feast` runs in the repo, so relative paths start there."""
    changes = {"purge_feast_metadata": False, "serve_features_while_materializing": True}
    settings = config.registry.model_copy(update=changes)
    if settings.registry_type == "sql":
        url = make_url(settings.path)
        if url.get_backend_name() == "sqlite":
            file = repo / (url.database or "")
            file.stat()  # Connecting would create it.
            settings.path = url.set(database=str(file)).render_as_string()
        settings = settings.model_copy(update={"schema_mode": "skip", "cache_mode": "sync"})
        return _SqlRegistry(settings, config.project, None)
    if settings.registry_type == "remote":
        if certificate := getattr(settings, "cert", None):
            config = config.model_copy(deep=True)
            config.registry.cert = str(repo / certificate)
        return FeatureStore(str(repo), config).registry
    if settings.registry_type == "file":
        return _FileRegistry(config.project, settings, repo, config.auth_config)
    raise RegistryError(
        f"Feast cannot open a {settings.registry_type} registry without writing to it. "
        "Serve it with `feast serve_registry`, and adopt a repo that reads it as a remote one."
    )


def _close(registry: Any, config: RepoConfig) -> None:
    """A service opens the registry again and again, and seldom runs the garbage collector."""
    if isinstance(registry, SqlRegistry):
        registry.read_engine.dispose()
        registry.write_engine.dispose()
    elif config.registry.registry_type == "remote":
        registry.close()


def _check_project(registry: BaseRegistry, config: RepoConfig) -> None:
    if registry.list_all_feature_views(config.project, skip_udf=True):
        return
    others = sorted({each.name for each in registry.list_projects()} - {config.project})
    known = f" It has the project {', '.join(others)}." if others else ""
    raise RegistryError(
        f"The registry has no feature views in the project {config.project}.{known} "
        f"Correct `project` in {config.repo_path}/feature_store.yaml, or run `feast apply` there."
    )
