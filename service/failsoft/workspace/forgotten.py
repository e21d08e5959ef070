"""The ids that a workspace has forgotten, kept as keyed hashes so that they are not used again."""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.core.schema import Id, Ids, Schema
from failsoft.errors import WorkspaceError
from failsoft.files.atomic import replace_bytes
from failsoft.files.formats import decode_versioned
from failsoft.workspace.paths import Workspace

FORMAT = 1


class Forgotten(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    key: bytes = b""
    """Each workspace has its own, so that hashes cannot be matched with those of another.

    It is empty until the file is first written.
    """
    hashes: set[bytes] = set()

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        if not workspace.forgotten_file.exists():
            return cls()
        return decode_versioned(workspace.forgotten_file, cls, FORMAT, WorkspaceError)

    def add(self, join_key: str, ids: Iterable[Id]) -> None:
        self.key = self.key or secrets.token_bytes(32)
        self.hashes.update(self.hashes_of(join_key, ids))

    def save(self, workspace: Workspace) -> None:
        self.key = self.key or secrets.token_bytes(32)
        replace_bytes(workspace.forgotten_file, msgspec.json.encode(self, order="deterministic"))

    def among(self, join_key: str, ids: pd.Series[Any]) -> NDArray[np.bool_]:
        """Return which of these canonical ids are forgotten. Shape (n_ids,)."""
        if not self.hashes:
            return np.zeros(len(ids), dtype=bool)
        positions, distinct = pd.factorize(ids)
        found = [each in self.hashes for each in self.hashes_of(join_key, distinct.tolist())]
        return np.array(found, dtype=bool)[positions]

    def rows(self, schema: Schema, ids: Ids) -> NDArray[np.bool_]:
        """Which rows have a forgotten id among their keys. Shape (n_views, n_rows)."""
        forgotten = np.zeros((len(schema.views), len(ids[0])), dtype=bool)
        for keys, views in schema.key_groups:
            for key, join_key in zip(keys, schema.views[views[0]].join_keys, strict=True):
                hashes = self.hashes_of(join_key, ids[key])
                if not self.hashes.isdisjoint(hashes):
                    forgotten[views] |= [each in self.hashes for each in hashes]
        return forgotten

    def without(self, schema: Schema, ids: Ids, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """Event times, with NaN for the forgotten rows. A restored store or file may hold them."""
        return np.where(self.rows(schema, ids), np.nan, times) if self.hashes else times

    def hashes_of(self, join_key: str, ids: Iterable[Id]) -> list[bytes]:
        """The 16 bytes that stand for each id, whether or not it is forgotten."""
        # Copying a keyed hash object costs half as much as creating one.
        copy = hashlib.blake2b(f"{join_key}=".encode(), key=self.key, digest_size=16).copy
        hashes = []
        for each in ids:
            hashed = copy()
            hashed.update(str(each).encode())
            hashes.append(hashed.digest())
        return hashes
