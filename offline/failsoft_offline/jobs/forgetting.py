"""The steps of `forget` that every application shares.

Applications call `remember` first. If the later steps are interrupted, no command brings the ids
back, and running `forget` again completes the work.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from failsoft.chaos.registry import FaultRegistry
from failsoft.core.ids import canonical_id, canonical_ids
from failsoft.core.schema import Id, Key, Schema
from failsoft.errors import RequestError
from failsoft.features.live.setup import copy_files, erase_forgotten
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings

_ANY_KEY = Key("id", "string", case_folded=True)


@dataclass(frozen=True)
class Erased:
    ids: int
    """How many distinct ids were given."""
    customers: int | None = None
    """How many of them a shop had lines of. None for an adopted repo, which is left as it is."""
    lines: int = 0


def ids_by_join_key(schemas: Sequence[Schema], given: Sequence[str]) -> dict[str, set[Id]]:
    """Parse `ID` and `KEY=ID`, and group the canonical ids by their entity's own join key."""
    keys = [
        (join_key, key)
        for schema in schemas
        for view in schema.views
        for name, join_key in zip(view.keys, view.join_keys, strict=True)
        for key in schema.keys
        if key.name == name
    ]
    # Views may give one join key different types. The widest takes the ids of all of them.
    keys.sort(key=lambda each: ("int32", "int64", "string").index(each[1].type))
    entities = {
        spelling: (join_key, key) for join_key, key in keys for spelling in (key.name, join_key)
    }
    join_keys = sorted({join_key for join_key, _ in entities.values()})
    ids = defaultdict(set)
    for each in given:
        name, equals, value = each.partition("=")
        if not equals or name not in entities:
            if len(join_keys) != 1:
                raise RequestError(
                    f"This workspace has several entities, so say which {each!r} is: "
                    f"{' or '.join(f'{join_key}={each}' for join_key in join_keys)}."
                )
            name, value = join_keys[0], each
        join_key, key = entities[name]
        ids[join_key].add(canonical_id(key, value))
    return ids


def remember(workspace: Workspace, ids: dict[str, set[Id]]) -> Forgotten:
    """Save the hashes of these ids, which are by join key. Returns all that are forgotten."""
    forgotten = Forgotten.of(workspace)
    for join_key, own in ids.items():
        forgotten.add(join_key, own)
    forgotten.save(workspace)
    return forgotten


def replace_snapshots(
    workspace: Workspace, settings: Settings, write: Callable[[], object]
) -> None:
    """Write the snapshot again, and erase the forgotten ids from the services' copies."""
    for file in copy_files(workspace, settings):
        erase_forgotten(file, Forgotten.of(workspace))
    copies = _in_state(workspace, settings, "*snapshot-*")
    if workspace.snapshot_file.exists():
        write()
    for copy in copies:
        copy.unlink(missing_ok=True)


def clear_faults(workspace: Workspace, settings: Settings, ids: set[Id]) -> None:
    """Clear the chaos faults that list these ids, because a service keeps them in a file."""
    gone = set(canonical_ids(_ANY_KEY, list(ids)))
    for file in _in_state(workspace, settings, "faults.json"):
        chaos = FaultRegistry(file.parent)
        for fault in chaos.active():
            rows = (it.values() if isinstance(it, dict) else [it] for it in fault.ids or ())
            if gone.intersection(canonical_ids(_ANY_KEY, [each for row in rows for each in row])):
                chaos.clear(fault.id)
        chaos.drop_expired()


def _in_state(workspace: Workspace, settings: Settings, pattern: str) -> list[Path]:
    places = {workspace.state_dir, settings.state_dir or workspace.state_dir}
    return [file for place in places for file in place.glob(f"serve-*/run/{pattern}")]
