"""The one directory that a server writes to.

    <state dir>/serve-N/counts.db   the empties, kept over restarts
    <state dir>/serve-N/live/       the live copy of the store's rows, kept over restarts
    <state dir>/serve-N/run/        what its workers share while it runs

A server takes the first N that no running server holds, so a restart finds its counts again and
two servers on one workspace share neither counts nor faults.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from failsoft.errors import WorkspaceError
from failsoft.features.live.database import FILE as LIVE_COPY
from failsoft.monitoring.database import start_run


@dataclass(frozen=True)
class State:
    root: Path

    @property
    def counts_file(self) -> Path:
        return self.root / "counts.db"

    @property
    def live_copy_file(self) -> Path:
        return self.root / LIVE_COPY

    @property
    def run_dir(self) -> Path:
        return self.root / "run"


@contextmanager
def claim_state(directory: Path) -> Iterator[State]:
    with ExitStack() as stack:
        try:
            state = _first_free(directory.resolve(), stack)
            shutil.rmtree(state.run_dir, ignore_errors=True)
            state.run_dir.mkdir(mode=0o700)
        except OSError as error:
            raise WorkspaceError(
                f"{directory} cannot be written to ({error.strerror}). "
                "Name a writable place with --state-dir."
            ) from None
        stack.callback(shutil.rmtree, state.run_dir, ignore_errors=True)
        start_run(state.counts_file)
        yield state


def _first_free(directory: Path, stack: ExitStack) -> State:
    number = 0
    while True:
        root = directory / f"serve-{number}"
        root.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(root / "lock", blocking=False))
        except Timeout:
            number += 1
        else:
            return State(root)
