"""Reloads files when they change, but not while they are still being written."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from failsoft.errors import FailsoftError, WorkspaceError


class Reloadable[T]:
    """A value read from files: the one `in_use`, the `latest` one, and the last read's `error`."""

    def __init__(
        self, read: Callable[[], T], files: Sequence[Path], versions: list[str | None], value: T
    ) -> None:
        self._read, self._files = read, files
        self._read_versions = self._polled = self._good_versions = versions
        self.in_use = self.latest = value
        self.error: str | None = None

    @classmethod
    def load(
        cls, read: Callable[[], T], *files: Path, otherwise: Callable[[], T] | None = None
    ) -> Self:
        """Call `read`. If that fails, start with the result of `otherwise`, or raise without it."""
        versions = list(map(file_version, files))
        try:
            return cls(read, files, versions, read())
        except (FailsoftError, OSError) as error:
            if otherwise is None:
                raise
            reloadable = cls(read, files, versions, otherwise())
            reloadable.error = str(error)
            return reloadable

    def poll(self) -> bool:
        """Read changed files once two polls see the same version. Return whether it did."""
        before, self._polled = self._polled, list(map(file_version, self._files))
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


def file_version(file: Path) -> str | None:
    """Return a text that changes whenever the file does, or None if there is no file."""
    try:
        status = file.stat()
    except OSError:
        return None
    return f"{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"
