"""The ids that a workspace has forgotten, kept as keyed hashes so that they stay out."""

import hashlib
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.atomic import replace_bytes
from failsoft.errors import WorkspaceError
from failsoft.formats import decode_versioned
from failsoft.schema import Id
from failsoft.workspace import Workspace

FORMAT = 1


class Forgotten(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    key: bytes
    """Each workspace has its own, so that hashes cannot be matched with those of another."""
    hashes: set[bytes] = set()

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        if not _file(workspace).exists():
            return cls(key=secrets.token_bytes(32))
        return decode_versioned(_file(workspace), cls, FORMAT, WorkspaceError)

    def add(self, join_key: str, ids: Iterable[Id]) -> None:
        self.hashes.update(self._hash(join_key, each) for each in ids)

    def save(self, workspace: Workspace) -> None:
        replace_bytes(_file(workspace), msgspec.json.encode(self, order="deterministic"))

    def among(self, join_key: str, ids: pd.Series[Any]) -> NDArray[np.bool_]:
        """Which of these canonical ids are forgotten."""
        if not self.hashes:
            return np.zeros(len(ids), dtype=bool)
        positions, distinct = pd.factorize(ids)
        found = [self._hash(join_key, each) in self.hashes for each in distinct.tolist()]
        return np.array(found, dtype=bool)[positions]

    def _hash(self, join_key: str, each: Id) -> bytes:
        return hashlib.blake2b(f"{join_key}={each}".encode(), key=self.key, digest_size=16).digest()


def _file(workspace: Workspace) -> Path:
    return workspace.root / "forgotten.json"
