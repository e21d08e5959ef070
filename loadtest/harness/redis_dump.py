"""Writes hashes as a Redis dump file. HSET would take minutes for as many wide rows."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from pathlib import Path

_START, _HASH = b"REDIS0009", b"\x04"
_END = b"\xff" + bytes(8)
"""A checksum of 0 is not checked."""

type Hashes = tuple[Iterable[bytes], Mapping[bytes, Iterable[bytes]]]
"""Keys, and each field's value for each of them."""


def write_dump(path: Path, tables: Iterable[Hashes]) -> None:
    with path.open("wb") as file:
        file.write(_START)
        for keys, fields in tables:
            parts = [repeat(_HASH), map(_string, keys), repeat(_length(len(fields)))]
            for name, values in fields.items():
                parts += [repeat(_string(name)), map(_string, values)]
            file.writelines(map(b"".join, zip(*parts, strict=False)))
        file.write(_END)


@lru_cache(maxsize=2**18)
def _string(content: bytes) -> bytes:
    return _length(len(content)) + content


def _length(count: int) -> bytes:
    """Up to 16,383."""
    return count.to_bytes(1) if count < 64 else (0x4000 + count).to_bytes(2)
