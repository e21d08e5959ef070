"""Where things are in a workspace, and what kind of workspace it is."""

from dataclasses import dataclass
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
    kind: Literal["shop", "demo", "adopted"]
    as_of: datetime | None = None


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def facts_file(self) -> Path:
        return self.root / "workspace.json"

    @property
    def settings_file(self) -> Path:
        return self.root / "failsoft.toml"

    @property
    def model_dir(self) -> Path:
        return self.root / "model"

    @property
    def snapshot_file(self) -> Path:
        return self.root / "snapshot.arrow"

    @property
    def forgotten_file(self) -> Path:
        return self.root / "forgotten.json"

    @property
    def state_dir(self) -> Path:
        """Where `serve` writes unless it is given `--state-dir`."""
        return self.root / "state"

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
