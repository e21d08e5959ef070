"""Parses dates and times in the formats that people and programs write."""

import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

from failsoft_offline.tabular.options import DateOrder

DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_ZONE_HOURS = {
    "z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3,
    "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7,
}  # fmt: skip
_MOMENT = re.compile(
    r"(?P<date>.+?)(?:(?:t|,? (?:at |- )?)"
    r"(?P<hour>\d\d?)[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]\.?m\.?)?"
    rf" ?(?P<zone>{'|'.join(_ZONE_HOURS)})?"
    r" ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc| \(.*\))?)?"
)
_COMPACT = re.compile(r"((?:19|20)\d{6})[t ]?(\d\d)(\d\d)(\d\d)?(z?)")
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?(?:e0)?")
_EPOCH = re.compile(r"1\d{9}(?:\.\d+(?:e0)?)?|1\d{12}")
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b")
_SERIAL_START = datetime(1899, 12, 30)  # noqa: DTZ001
_SERIAL_1970 = 25569
_YEARS = range(1970, 9999)
"""Other years are a system's way to write "none"."""


def read_time(text: str, zone: tzinfo) -> tuple[datetime | None, ...]:
    """Return the time under each of `DATE_ORDERS`, or None where that order does not fit."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    try:
        if _EPOCH.fullmatch(text):
            seconds = float(text) / (1000 if text.isdigit() and len(text) == 13 else 1)
            return (datetime.fromtimestamp(seconds, UTC),) * len(DATE_ORDERS)
        if _SERIAL.fullmatch(text) and (serial := float(text.replace(",", "."))) >= _SERIAL_1970:
            local = _SERIAL_START + timedelta(seconds=round(serial * 86400))
            return (local.replace(tzinfo=zone),) * len(DATE_ORDERS)
        if compact := _COMPACT.fullmatch(text):
            text = "{} {}:{}:{}{}".format(*compact.groups("00"))
        if moment := _MOMENT.fullmatch(text):
            clock = _clock(moment, zone)
            days = _dates(moment["date"])
            return tuple(datetime.combine(day, clock) if day else None for day in days)
    except ValueError:
        pass
    return (None,) * len(DATE_ORDERS)


def _clock(moment: re.Match[str], zone: tzinfo) -> time:
    hour = int(moment["hour"] or 0)
    if moment["half"] and hour <= 12:
        hour = hour % 12 + (12 if moment["half"].startswith("p") else 0)
    if moment["sign"]:
        offset = timedelta(hours=int(moment["hours"]), minutes=int(moment["minutes"] or 0))
        zone = timezone(-offset if moment["sign"] == "-" else offset)
    elif moment["zone"]:
        zone = timezone(timedelta(hours=_ZONE_HOURS[moment["zone"]]))
    second = float((moment["second"] or "0").replace(",", "."))
    return time(hour, int(moment["minute"] or 0), int(second), int(second % 1 * 1e6), zone)


@lru_cache(maxsize=2**14)
def _dates(text: str) -> tuple[date | None, ...]:
    fields = re.findall(r"[0-9]+|[a-z]+", _FILLER.sub("", text))
    if len(fields) == 1 and len(text) == 8 and text.isdigit():
        if text.startswith(("19", "20")) and (day := _date(text[:4], text[4:6], text[6:])):
            return (day,) * len(DATE_ORDERS)
        fields = [text[:2], text[2:4], text[4:]]
    if len(fields) != 3:
        return (None,) * len(DATE_ORDERS)
    first, second, third = fields
    if first.isalpha():
        return (_date(third, first, second),) * len(DATE_ORDERS)
    if len(first) == 4:
        return (_date(first, second, third),) * len(DATE_ORDERS)
    day_first = _date(third, second, first)
    if second.isalpha():
        return (day_first,) * len(DATE_ORDERS)
    year_first = _date(first, second, third) if len(third) <= 2 else None
    return (day_first, _date(third, first, second), year_first)


def _date(year: str, month: str, day: str) -> date | None:
    try:
        number = int(year)
        if len(year) == 2:
            number += 1900 if number >= _YEARS.start % 100 else 2000
        if number not in _YEARS:
            return None
        return date(number, _MONTH_NUMBERS.get(month) or int(month), int(day))
    except ValueError, OverflowError:
        return None
