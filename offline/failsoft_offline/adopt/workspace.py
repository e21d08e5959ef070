"""Links an adopted workspace to the Feast repo that it serves."""

import os
import re
from pathlib import Path
from typing import Literal

import tomlkit
import yaml
from feast.repo_config import RepoConfig

from failsoft.errors import WorkspaceError
from failsoft.files.atomic import replace_bytes
from failsoft.store.config import CONFIG_FILE, copied_config_file, load_feast_config
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Facts, Workspace
from failsoft.workspace.settings import Settings, load_settings, write_default_settings
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.jobs.locking import check_vacant

type Kind = Literal["adopted", "features"]

_COPY_HEAD = (
    "# How to reach the store where the Feast repo is absent. `failsoft adopt` writes it.\n"
)
_STORE_OPTIONS = ("type", "redis_type", "sentinel_master", "connection_string")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_MASKED = re.compile(r"\$<(\w+)>")
"""A variable without braces, which YAML would parse as a mapping."""


def find_repo(given: Path) -> Path:
    """Find the repo in `given`, or in the subfolder where `feast init` puts it."""
    for folder in (given, given / "feature_repo"):
        if (folder / CONFIG_FILE).is_file():
            return folder.resolve()
    raise AdoptionError(f"There is no {CONFIG_FILE} in {given}. Give --feast-repo its folder.")


def check_folder(workspace: Workspace, repo: Path, kind: Kind = "adopted") -> None:
    root = workspace.root
    if root.resolve().is_relative_to(repo):
        raise WorkspaceError(
            f"{root} is inside the Feast repo, which failsoft never writes to. "
            "Name a folder outside it with --dir."
        )
    if not workspace.exists():
        check_vacant(workspace)
    elif workspace.facts().owns_store:
        raise WorkspaceError(f"{root} is a shop's workspace. Name another folder with --dir.")
    elif workspace.facts().kind != kind:
        serves = "a model" if kind == "features" else "features without a model"
        raise WorkspaceError(
            f"{root} serves {serves}, and its callers rely on that. Name another folder with --dir."
        )
    elif (served := _repo_of(workspace, load_settings(workspace))) != repo and served.exists():
        raise WorkspaceError(
            f"{root} serves {served}, and a running service would go on reading that repo's store. "
            f"Name another folder with --dir, or change feast_repo in {workspace.settings_file}."
        )


def load_repo_config(workspace: Workspace, settings: Settings) -> RepoConfig:
    """Load the repo's own configuration, which has its registry and its offline store."""
    if not (repo := _repo_of(workspace, settings)).exists():
        raise AdoptionError(
            f"The Feast repo is not at {repo}. Set feast_repo in {workspace.settings_file}, "
            "or FAILSOFT_FEAST_REPO, to where it is."
        )
    return load_feast_config(workspace, settings)


def check_key_version(config: RepoConfig) -> None:
    if config.entity_key_serialization_version < 2:
        raise AdoptionError(
            "failsoft cannot read keys of an entity_key_serialization_version below 2. "
            "Move the store to version 3, as Feast advises."
        )


def set_up_workspace(workspace: Workspace, repo: Path, kind: Kind = "adopted") -> None:
    """Make the folder an adopted workspace of that repo, keeping any settings that it has."""
    zone = workspace.facts().sqlite_timezone if workspace.exists() else None
    workspace.record(Facts(kind=kind, sqlite_timezone=zone))
    write_default_settings(workspace)
    if not workspace.forgotten_file.exists():  # The live copy hashes ids with its key.
        Forgotten().save(workspace)
    root, file = workspace.root.resolve(), workspace.settings_file
    path = str(repo.relative_to(root) if repo.is_relative_to(root) else repo)
    text = file.read_text(encoding="utf-8-sig")
    document = tomlkit.parse(text)
    if "feast_repo" not in document:  # Where the default is shown, it stays with its comment.
        document = tomlkit.parse(re.sub(r"(?m)^# (?=feast_repo = )", "", text, count=1))
    document["feast_repo"] = path
    if tomlkit.dumps(document) != text:
        replace_bytes(file, tomlkit.dumps(document).encode())
    _copy_address(workspace, repo)


def _repo_of(workspace: Workspace, settings: Settings) -> Path:
    return (workspace.root / settings.feast_repo).resolve()


def _copy_address(workspace: Workspace, repo: Path) -> None:
    text = (repo / CONFIG_FILE).read_text(encoding="utf-8")
    written = yaml.safe_load(_VARIABLE.sub(r"$<\1>", text))
    store = written.get("online_store")
    if not isinstance(store, dict) or _expanded(str(store.get("type"))) != "redis":
        copied_config_file(workspace).unlink(missing_ok=True)
        return
    store = {name: store[name] for name in _STORE_OPTIONS if name in store}
    if "connection_string" in store:
        parts = store["connection_string"].split(",")
        store["connection_string"] = ",".join(map(_without_secret, parts))
    kept = ("project", "entity_key_serialization_version")
    copy = {name: written[name] for name in kept if name in written}
    copy |= {"provider": "local", "registry": "none", "online_store": store}
    if isinstance(auth := written.get("auth"), dict):  # Its other keys may be secrets.
        auth = {"type": auth.get("type")}
    copy |= {"auth": auth} if auth else {}
    text = _COPY_HEAD + yaml.safe_dump(copy, sort_keys=False, width=1000)
    replace_bytes(copied_config_file(workspace), _unmasked(text).encode())


def _unmasked(text: str) -> str:
    return _MASKED.sub(r"${\1}", text)


def _expanded(text: str) -> str:
    return os.path.expandvars(_unmasked(text))


def _without_secret(option: str) -> str:
    name, _, value = option.partition("=")
    # "$word" is the password itself, unless the environment has that word.
    is_variable = _MASKED.fullmatch(value) or (value[:1] == "$" and value[1:] in os.environ)
    if "password" not in option or not value or is_variable:
        return option
    return f"{name}=${{FAILSOFT_REDIS_{name.strip().upper()}}}"
