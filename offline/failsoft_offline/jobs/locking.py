"""Lets one command at a time change a workspace. The service and other readers never wait."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from failsoft.errors import WorkspaceError
from failsoft.files.atomic import DRAFT_PATTERN
from failsoft.workspace.paths import Workspace
from failsoft_offline.jobs.progress import progress


@contextmanager
def locked(workspace: Workspace) -> Iterator[Path]:
    """Wait for other commands, and yield a scratch folder that lasts as long as the lock.

    The same thread may take it again. The system frees it when its holder is killed, and the
    next holder deletes the partly written files.
    """
    scratch = workspace.root / ".failsoft-scratch"
    lock = FileLock(workspace.root.resolve() / ".lock", is_singleton=True)
    if lock.is_locked:
        yield scratch
        return
    try:
        lock.acquire(blocking=False)
    except Timeout:
        with progress(f"Waiting for another command on {workspace.root}"):
            lock.acquire()
    except OSError as error:
        raise unwritable(workspace, error) from error
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        model_drafts = workspace.model_dir.rglob(DRAFT_PATTERN)
        for draft in [*workspace.root.glob(DRAFT_PATTERN), *model_drafts]:
            draft.unlink()
        scratch.mkdir()
        yield scratch
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise WorkspaceError(
            f"There is no room to write in {workspace.root}: {os.strerror(error.errno)}. "
            "Free some space, and run the command again."
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()


def unwritable(workspace: Workspace, error: OSError) -> WorkspaceError:
    return WorkspaceError(
        f"This command writes in {workspace.root}, and cannot: {error.strerror}. "
        "Run it as a user who may write there, or name another folder with --dir."
    )


def check_vacant(workspace: Workspace, *paths: Path) -> None:
    """Refuse to make a workspace in a folder that has a model, a snapshot or one of `paths`."""
    for path in (*paths, workspace.model_dir, workspace.snapshot_file):
        # A concurrent first run may have just made it, and then that run has recorded its facts.
        if path.exists() and not workspace.exists():
            raise WorkspaceError(
                f"{path} is not failsoft's, and would be overwritten. "
                "Name another folder with --dir."
            )
