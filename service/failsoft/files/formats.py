"""Stored files carry a format version, so that a newer one is refused and never misread."""

from pathlib import Path

import msgspec

from failsoft.errors import FailsoftError


class _Versioned(msgspec.Struct):
    format: int


def check_format(path: Path, found: int, known: int, error: type[FailsoftError]) -> None:
    if found > known:
        raise error(
            f"{path} has format {found}, and this failsoft reads up to {known}. Upgrade failsoft."
        )


def decode_versioned[T](path: Path, shape: type[T], known: int, error: type[FailsoftError]) -> T:
    """Read a JSON file as `shape`. Raise `error` if it is damaged or its format is over `known`."""
    try:
        content = path.read_bytes()
        check_format(path, msgspec.json.decode(content, type=_Versioned).format, known, error)
        return msgspec.json.decode(content, type=shape)
    except (OSError, ValueError) as cause:
        raise error(f"{path} cannot be read: {cause}. Restore it from a backup.") from cause
