"""Reloads files when they change, but not while they are still being written."""

from collections.abc import Callable
from pathlib import Path

from failsoft.errors import FailsoftError, WorkspaceError


class Reloadable[T]:
    """A value read from files: the one `in_use`, the `latest` one, and the last read's `error`."""

    def __init__(
        self, read: Callable[[], T], *files: Path, otherwise: Callable[[], T] | None = None
    ) -> None:
        """Call `read`. If that fails, start with the result of `otherwise`, or raise without it."""
        self._read, self._files = read, files
        self._read_versions = self._polled = self._good_versions = self._versions()
        self.error: str | None = None
        try:
            self.in_use = self.latest = read()
        except (FailsoftError, OSError) as error:
            if otherwise is None:
                raise
            self.in_use = self.latest = otherwise()
            self.error = str(error)

    def poll(self) -> bool:
        """Read changed files once two polls see the same version. Return whether it did."""
        before, self._polled = self._polled, self._versions()
        if self._polled == self._read_versions or self._polled != before:
            return False
        previous, self._read_versions, old_error = self._read_versions, self._polled, self.error
        try:
            self._check_none_deleted()
            self.latest, self.error, self._good_versions = self._read(), None, self._polled
        except FailsoftError as error:
            self.latest, self.error = self.in_use, str(error)
        except OSError as error:  # It may be temporary, such as a full disk. Try again.
            self.latest, self.error = self.in_use, f"{self._files[0]}: {error.strerror}."
            self._read_versions = previous
            return self.error != old_error
        return True

    def candidates(self) -> list[T]:
        return [self.latest] if self.latest is self.in_use else [self.latest, self.in_use]

    def _check_none_deleted(self) -> None:
        """A missing file may be valid at the start, but losing one must not change answers."""
        for file, before, now in zip(self._files, self._good_versions, self._polled, strict=True):
            if before and not now:
                raise WorkspaceError(
                    f"{file} was deleted. Put it back, or restart the service to do without it."
                )

    def _versions(self) -> list[str | None]:
        return [file_version(file) for file in self._files]


def file_version(file: Path) -> str | None:
    """Return a text that changes whenever the file does, or None if there is no file."""
    try:
        status = file.stat()
    except OSError:
        return None
    return f"{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"
