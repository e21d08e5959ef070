"""The copy of the snapshot that a server's workers map. Writing over a mapped file crashes them."""

import shutil
from pathlib import Path

from filelock import FileLock

from failsoft.errors import SnapshotError
from failsoft.features.snapshot import Snapshot
from failsoft.files.atomic import replacing
from failsoft.files.reloading import file_version

_COPIES = "snapshot-*.arrow"


def open_snapshot(path: Path, folder: Path | None) -> Snapshot | None:
    """Map a copy in `folder`. Without a folder, read the file into memory."""
    if path.exists():
        return _map_copy(path, folder) if folder else Snapshot(path, mapped=False)
    if _existing_copy(folder):
        raise SnapshotError(f"{path} was deleted. Run `failsoft snapshot` to write it again.")
    return None


def copy_in_use(folder: Path | None) -> Snapshot | None:
    """What the other workers map, for one that starts while the original is damaged."""
    copy = _existing_copy(folder)
    return Snapshot(copy) if copy else None


def _map_copy(original: Path, folder: Path) -> Snapshot:
    """Copy the snapshot into `folder` unless a worker has done so, and delete older copies."""
    copy = folder / f"snapshot-{file_version(original)}.arrow"
    with FileLock(folder / "snapshot.lock"):
        if not copy.exists():
            with replacing(copy, durable=False) as draft:
                shutil.copyfile(original, draft)
        try:
            snapshot = Snapshot(copy, shown_as=original)
        except SnapshotError:
            copy.unlink()
            raise
        for older in set(folder.glob(_COPIES)) - {copy}:
            older.unlink(missing_ok=True)
        return snapshot


def _existing_copy(folder: Path | None) -> Path | None:
    return next(folder.glob(_COPIES), None) if folder else None
