"""Infers the decimal mark and the order of day and month, once for a whole file."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.numbers import MARKS, read_number
from failsoft_offline.tabular.options import DateOrder, DecimalMark
from failsoft_offline.tabular.times import DATE_ORDERS

TimeReader = Callable[[str], Sequence[datetime | None]]
Locator = Callable[[str], str]
"""Describes the first cell with a text, for an error message."""

_DOTTED = re.compile(r"\d\d?\. ?\d\d?\.")


@dataclass(frozen=True)
class _Evidence[Format, Value]:
    readings: dict[str, dict[Format, Value | None]]
    """Some of the texts whose value depends on the format."""
    likeliest: list[Format]
    """The formats that read the most texts. Any that they cannot read are reported later."""

    def ambiguous_text(self, formats: Sequence[Format]) -> str | None:
        """A text that these formats read in different ways."""
        for text, values in self.readings.items():
            if len({values[form] for form in formats}) > 1:
                return text
        return None


def _collect_evidence[Format, Value](
    texts: Iterable[str],
    formats: Sequence[Format],
    read: Callable[[str], Sequence[Value | None]],
) -> _Evidence[Format, Value]:
    counts = dict.fromkeys(formats, 0)
    readings: dict[str, dict[Format, Value | None]] = {}
    kinds: dict[tuple[int, ...], int] = {}
    for text in texts:
        values = read(text)
        if len(set(values)) == 1:
            continue
        for form, value in zip(formats, values, strict=True):
            counts[form] += value is not None
        kind = tuple(-1 if value is None else values.index(value) for value in values)
        kinds[kind] = kinds.get(kind, 0) + 1
        if kinds[kind] <= 1000:
            readings[text] = dict(zip(formats, values, strict=True))
    most = max(counts.values())
    return _Evidence(readings, [each for each in formats if counts[each] == most])


def infer_decimal(
    texts: Iterable[str], remembered: DecimalMark | None, locate: Locator
) -> DecimalMark | None:
    """Return the mark, or None if it makes no difference. Raises TableError if it is ambiguous."""
    evidence = _collect_evidence(texts, MARKS, read_number)
    if not evidence.readings:
        return None
    if remembered in evidence.likeliest:
        return remembered
    if text := evidence.ambiguous_text(evidence.likeliest):
        raise TableError(
            f"{locate(text)} leaves it open whether the decimal mark is a point or a comma. "
            "Settle it with --decimal point or --decimal comma."
        )
    return evidence.likeliest[0]


def infer_date_order(
    texts: Iterable[str], remembered: DateOrder | None, read: TimeReader, locate: Locator
) -> DateOrder | None:
    """Like `infer_decimal`, for the order of day and month. `texts` is iterated twice."""
    evidence = _collect_evidence(texts, DATE_ORDERS, read)
    if not evidence.readings:
        return None
    _refuse_half_converted(texts, read, locate)
    orders = evidence.likeliest
    if remembered in orders:
        return remembered
    if "dmy" in orders and all(map(_DOTTED.match, evidence.readings)):
        orders = [order for order in orders if order != "mdy"]
    # 15/03/24 can be read with the year first, which is rare and scatters days over decades.
    if len(orders) > 1 and "ymd" in orders and _span(evidence, "ymd") >= _span(evidence, orders[0]):
        orders = orders[:-1]
    if text := evidence.ambiguous_text(orders):
        flags = " or ".join(f"--date-order {order}" for order in orders)
        raise TableError(
            f"{locate(text)} leaves the order of day and month open. Settle it with {flags}."
        )
    return orders[0]


def _span(evidence: _Evidence[DateOrder, datetime], order: DateOrder) -> int:
    days = [time.toordinal() for each in evidence.readings.values() if (time := each[order])]
    return max(days) - min(days)


def _refuse_half_converted(texts: Iterable[str], read: TimeReader, locate: Locator) -> None:
    """A spreadsheet set to the other order turns 05/01 into 1 May, and leaves 13/01 as text."""
    swappable = None
    for text in texts:
        day_first, month_first, _ = read(text)
        if day_first and month_first:
            if day_first != month_first or day_first.day > 12:
                return
            if day_first.day != day_first.month:
                swappable = text
    if swappable and re.match(r"\d{4}-", swappable):
        raise TableError(
            f"{locate(swappable)} may have had its day and month swapped by a spreadsheet, which "
            "converted only the dates up to the 12th. Use the original export. If the dates are "
            "right, give the order of the rest with --date-order dmy or --date-order mdy."
        )
