"""Where things are in a workspace, and what kind of workspace it is."""

from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from failsoft.errors import WorkspaceError
from failsoft.files.atomic import replace_bytes
from failsoft.files.formats import decode_versioned

FORMAT = 1


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    """What commands record about a workspace. What users choose is in `failsoft.toml`."""

    format: int = FORMAT
    kind: Literal["shop", "demo", "adopted", "features"]
    as_of: datetime | None = None
    sqlite_timezone: str | None = None
    """The zone in which a SQLite store was written, so that another machine can read it."""

    @property
    def owns_store(self) -> bool:
        """Whether failsoft writes the online store, so that `forget` covers it too."""
        return self.kind in ("shop", "demo")


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.facts_file = root / "workspace.json"
        self.settings_file = root / "failsoft.toml"
        self.model_dir = root / "model"
        self.catalog_file = root / "catalog.json"
        """In place of `model_dir`, in a workspace that serves features without a model."""
        self.snapshot_file = root / "snapshot.arrow"
        self.forgotten_file = root / "forgotten.json"
        self.state_dir = root / "state"
        """Where `serve` writes unless it is given `--state-dir`."""

    def exists(self) -> bool:
        return self.facts_file.is_file()

    def facts(self) -> Facts:
        if not self.exists():
            raise WorkspaceError(
                f"{self.root} is not a failsoft workspace. Make one with `failsoft ingest` or "
                "`failsoft adopt`, or name another with --dir."
            )
        return decode_versioned(self.facts_file, Facts, FORMAT, WorkspaceError)

    def record(self, facts: Facts) -> None:
        replace_bytes(self.facts_file, msgspec.json.format(msgspec.json.encode(facts)))
