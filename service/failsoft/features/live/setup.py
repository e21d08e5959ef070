"""Makes the live copy's file fit the store and the views that are served, and erases ids in it."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import msgspec

from failsoft.errors import SnapshotError
from failsoft.features.live.copy import LiveCopy
from failsoft.features.live.database import FILE, CopyDatabase, is_damage, remove
from failsoft.features.live.layout import MAX_VIEWS, fingerprint
from failsoft.features.live.state import CopyState, ViewState
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings


def copy_files(workspace: Workspace, settings: Settings) -> list[Path]:
    """The live copies in the configured state directory, and in the default one."""
    places = dict.fromkeys([settings.state_dir or workspace.state_dir, workspace.state_dir])
    return [file for place in places for file in sorted(place.resolve().glob(f"serve-*/{FILE}"))]


def open_for_writing(path: Path, copy: LiveCopy) -> tuple[CopyDatabase, CopyState]:
    """Open the file, or start it afresh if it was made for another store."""
    if len(copy.layout.views) > MAX_VIEWS:
        raise SnapshotError(f"it holds at most {MAX_VIEWS:,} feature views")
    state = None
    if path.exists():
        with closing(CopyDatabase.open(path, writable=True)) as database:
            state = database.load_state()
    if state and state.identity == copy.identity:
        database = CopyDatabase.open(path, writable=True)
    else:
        # Nothing is known of the store's past, so it may have restarted just now.
        state = CopyState(copy.identity, copy.hash_key, damaged_at=time.time())
        database = CopyDatabase.create(path)
    try:
        _keep_only_served_views(database, state, copy.layout.fingerprints)
    except sqlite3.Error:
        database.close()
        raise
    return database, state


def erase_forgotten(path: Path, forgotten: Forgotten) -> None:
    """Erase the forgotten ids from a copy, whether or not a service is using it."""
    try:
        with closing(CopyDatabase.open(path, writable=True, wait_seconds=60)) as database:
            state = database.load_state()
            has_same_key = state and state.hash_key == fingerprint(forgotten.key)
            database.erase(forgotten.hashes if has_same_key else None)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        if not is_damage(error):
            raise SnapshotError(
                f"The ids could not be erased from {path}: {error}. Run `forget` again, or stop "
                "the service and delete that folder."
            ) from error
        remove(path)


def _keep_only_served_views(
    database: CopyDatabase, state: CopyState, fingerprints: dict[str, int]
) -> None:
    with database.transaction():
        for name, view in list(state.views.items()):
            if view.fingerprint != fingerprints.get(name):
                database.remove_view(state.views.pop(name).number)
        taken = {view.number for view in state.views.values()}
        free = (number for number in range(MAX_VIEWS) if number not in taken)
        for name, each in fingerprints.items():
            if name not in state.views:
                state.views[name] = ViewState(next(free), each)
        database.save_state(state)
