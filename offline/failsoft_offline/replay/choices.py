"""The options of `failsoft replay`, and parsers for their values."""

from dataclasses import dataclass

from pydantic import ValidationError

from failsoft.core.policy import Policy
from failsoft_offline.replay.arms import ReplayError

NAMED_STEPS = {
    "reduced": Policy(steps=("reduced", "median")),
    "snapshot": Policy(steps=("snapshot", "median")),
    "stale": Policy(steps=("snapshot", "stale", "median")),
}
"""For each step that cannot be a policy alone, the smallest policy that uses it."""

_OLDEST_DAYS = 3650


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


def read_age(text: str) -> int | None:
    if text == "none":
        return None
    if text.isdecimal() and len(text) < 10 and int(text) <= _OLDEST_DAYS:
        return int(text)
    raise ReplayError(
        f"--snapshot-age takes whole days from 0 to {_OLDEST_DAYS}, or none, and not {text!r}."
    )


def read_policy(text: str, named: dict[str, Policy]) -> Policy:
    known = NAMED_STEPS | named
    if text in known:
        return known[text]
    try:
        return Policy.model_validate({"steps": text.split(",")})
    except ValidationError:
        raise ReplayError(
            f"There is no policy {text!r}. Use one of {', '.join(known)}, or steps in their order, "
            "such as snapshot,reduced,nan."
        ) from None
