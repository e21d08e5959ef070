"""What a check concludes."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Literal["ok", "note", "wrong"]
    text: str
    """If something is wrong, the cause and then the remedy."""


@dataclass(frozen=True)
class Remedies:
    """The commands differ between a shop and an adopted repo."""

    materialize: str
    publish: str


FOR_SHOP = Remedies("`failsoft materialize`", "`failsoft train`")
FOR_ADOPTED = Remedies("`feast materialize` in the Feast repo", "`failsoft adopt` again")


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
