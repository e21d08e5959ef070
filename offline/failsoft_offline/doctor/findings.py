"""The input and the output of the checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, Protocol

from failsoft.core.schema import Schema
from failsoft.model.manifest import Manifest
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings

if TYPE_CHECKING:  # `ingest` imports this module, and does not need Feast.
    from feast import FeatureView
    from feast.repo_config import RepoConfig


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Literal["ok", "note", "wrong"]
    text: str
    """If something is wrong, the cause and then the remedy."""


@dataclass(frozen=True)
class Remedies:
    """The commands that findings suggest, as they are printed."""

    materialize: str
    publish: str


class Checkable(Protocol):
    """What `doctor` needs from an application. `manifest` is None if no model can be read."""

    @property
    def workspace(self) -> Workspace: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def remedies(self) -> Remedies: ...

    def feature_views(self, manifest: Manifest | None) -> Mapping[str, FeatureView]:
        """Return Feast's definitions of the model's views, by name. Empty if they are unknown."""

    def current_schema(self, manifest: Manifest | None) -> Schema | None:
        """Return the schema that the model would get if it were published now, if that is known."""

    def forgotten_in_store(self, config: RepoConfig) -> list[str]:
        """Return the ids that `forget` deleted from the online store, and that are back in it."""


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
