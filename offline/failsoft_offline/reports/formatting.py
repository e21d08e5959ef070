"""Format numbers, intervals and names for reports."""

from collections.abc import Iterable, Sequence

from failsoft_offline.evaluation.bootstrap import Interval

NOTHING = "\N{EN DASH}"


def number(value: float | None, digits: int = 4) -> str:
    return NOTHING if value is None or value != value else f"{value:z,.{digits}f}"


def span(interval: Interval | None, digits: int = 4) -> str:
    if interval is None:
        return "undefined"
    return f"{number(interval.low, digits)} to {number(interval.high, digits)}"


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def duration(seconds: float) -> str:
    """Such as "15 minutes" or "4.7 hours"."""
    units = {"day": 86_400, "hour": 3600, "minute": 60}
    unit = next((name for name, length in units.items() if seconds >= length), "second")
    amount = f"{round(seconds / units.get(unit, 1), 1):,g}"
    return f"{amount} {unit}" if amount == "1" else f"{amount} {unit}s"


def month_range(months: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys([months[0], months[-1]]))


def over_seeds(count: int) -> str:
    return f"mean of {count} seeds" if count > 1 else "one seed"


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
