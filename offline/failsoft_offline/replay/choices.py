"""The options of `failsoft replay`, and parsers for their values."""

import re
from dataclasses import dataclass

from pydantic import ValidationError

from failsoft.core.policy import Policy
from failsoft_offline.replay.arms import ANY_LAG, DAY, ReplayError

NAMED_STEPS = {
    "reduced": Policy(steps=("reduced", "median")),
    "snapshot": Policy(steps=("snapshot", "median")),
    "stale": Policy(steps=("snapshot", "stale", "median")),
}
"""For each step that cannot be a policy alone, the smallest policy that uses it."""

_OLDEST_DAYS = 3650
_ANY_LAG = {ANY_LAG: Policy(max_lag=2 * _OLDEST_DAYS * DAY)}
_AGE = re.compile(r"([0-9]{1,9})([smhd]?)")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The options that choose arms and seeds, as typed. An empty one was not given."""

    scenarios: tuple[str, ...] = ()
    rates: tuple[str, ...] = ()
    policies: tuple[str, ...] = ()
    trained: tuple[str, ...] = ()
    snapshot_ages: tuple[str, ...] = ()
    seeds: int | None = None
    quick: bool = False
    published: bool = False

    @property
    def narrows(self) -> bool:
        named = (self.scenarios, self.rates, self.policies, self.trained, self.snapshot_ages)
        return self.published or any(named)


def read_rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 < rate <= 1:
            return rate
    except ValueError:
        pass
    raise ReplayError(f"A rate is a share above 0, such as 0.2 or 20%, and {text!r} is not one.")


def read_age(text: str) -> float | None:
    """Return the age in days. Whole days are an int."""
    if text == "none":
        return None
    if found := _AGE.fullmatch(text):
        seconds = int(found[1]) * _UNIT_SECONDS.get(found[2], DAY)
        if seconds <= _OLDEST_DAYS * DAY:
            return seconds / DAY if seconds % DAY else seconds // DAY
    raise ReplayError(
        f"--snapshot-age takes whole days from 0 to {_OLDEST_DAYS}, a time such as 90s, 30m or 4h, "
        f"or none, and not {text!r}."
    )


def read_policy(text: str, named: dict[str, Policy]) -> Policy:
    known = NAMED_STEPS | _ANY_LAG | named
    if text in known:
        return known[text]
    try:
        return Policy.model_validate({"steps": text.split(",")})
    except ValidationError:
        raise ReplayError(
            f"There is no policy {text!r}. Use one of {', '.join(known)}, or steps in their order, "
            "such as snapshot,reduced,nan."
        ) from None
