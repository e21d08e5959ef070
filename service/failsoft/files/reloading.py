"""Noticing that files have changed, without catching them half written."""

from collections.abc import Callable
from pathlib import Path

from failsoft.errors import FailsoftError


class Reloadable[T]:
    """Something read from files: the version in use, and the latest that could be read."""

    def __init__(
        self, read: Callable[[], T], *files: Path, otherwise: Callable[[], T] | None = None
    ) -> None:
        """Raises if the files are damaged, unless `otherwise` gives something to start with."""
        self._read, self._files = read, files
        self._read_at = self._polled_at = self._stamps()
        self.error: str | None = None
        try:
            self.in_use = self.latest = read()
        except (FailsoftError, OSError) as error:
            if otherwise is None:
                raise
            self.in_use = self.latest = otherwise()
            self.error = str(error)

    def poll(self) -> bool:
        """Read the files if they have changed and have since lain still. True if it did."""
        before, self._polled_at = self._polled_at, self._stamps()
        if self._polled_at == self._read_at or self._polled_at != before:
            return False
        read_at, self._read_at, damage = self._read_at, self._polled_at, self.error
        try:
            self.latest, self.error = self._read(), None
        except FailsoftError as error:
            self.latest, self.error = self.in_use, str(error)
        except OSError as error:  # Such as a full disk, which may pass: try again next time.
            self.latest, self.error = self.in_use, f"{self._files[0]}: {error.strerror}."
            self._read_at = read_at
            return self.error != damage
        return True

    def candidates(self) -> list[T]:
        return [self.latest] if self.latest is self.in_use else [self.latest, self.in_use]

    def _stamps(self) -> list[str | None]:
        return [file_version(file) for file in self._files]


def file_version(file: Path) -> str | None:
    """Differs for each version of a file. None if there is no file."""
    try:
        status = file.stat()
    except OSError:
        return None
    return f"{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"
