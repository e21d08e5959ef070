"""Numbers as people and spreadsheets write them."""

import math
import re
import unicodedata

from failsoft_offline.tabular.options import DecimalMark

MARKS: tuple[DecimalMark, ...] = ("point", "comma")

_SIGN = "[$£¥\u20a0-\u20c0฿円元]"
_UNIT = (
    rf"(?:[A-Z]{{0,3}}{_SIGN}|[A-Z]{{3}}|usd|eur|gbp|[Ee]uros?"
    r"|(?:[Kk]r|Fr|Rs|Rp|RM|R|TL|Ft|Kč|zł|lei|pcs|ea)\.?)"
)
_UNITS = re.compile(_UNIT)
_CELL = re.compile(
    rf"(?P<before>[-+(]? ?(?:{_UNIT})? ?[-+(]?) ?"
    r"(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?)(?P<exponent>[eE][-+]?\d+)?"
    rf" ?(?P<after>[-)]? ?(?:{_UNIT})? ?[-)]?)",
    re.ASCII,
)
_PLAIN = re.compile(r"-?\d{1,15}|-?\d+\.\d+e0", re.ASCII)
_CENTS = re.compile(r"-?\d{1,15}\.\d\d?", re.ASCII)
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other}' ]\d{{2,3}})*[{other}' ]\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{grouped})(?:[{mark}](?P<fraction>\d*))?")


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}


def currency_of(text: str) -> str | None:
    unit = _UNITS.search(unicodedata.normalize("NFKC", text))
    return unit[0] if unit and not unit[0].startswith(("pcs", "ea")) else None


def read_number(text: str) -> tuple[float | None, ...]:
    """The value under each of `MARKS`, or None where that mark cannot have written it."""
    if _PLAIN.fullmatch(text):
        return (float(text),) * len(MARKS)
    if _CENTS.fullmatch(text):
        return (float(text), None)
    cell = _CELL.fullmatch(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY))
    if not cell:
        return (None,) * len(MARKS)
    around = cell["before"] + cell["after"]
    digits = cell["digits"]
    if digits.endswith((".", ",")) and cell["after"].startswith("-"):  # 12.- is twelve.
        around = cell["before"]
    sign = -1 if "-" in around or ("(" in around and ")" in around) else 1
    return tuple(_value(digits, cell["exponent"] or "", sign, mark) for mark in MARKS)


def _value(digits: str, exponent: str, sign: int, mark: DecimalMark) -> float | None:
    if exponent:  # Nothing groups thousands before an exponent.
        digits, mark = digits.replace(",", "."), "point"
    number = _GRAMMARS[mark].fullmatch(digits)
    if not number or not (number["whole"] or number["fraction"]):
        return None
    whole = "".join(filter(str.isdigit, number["whole"]))
    value = sign * float(f"{whole or 0}.{number['fraction'] or 0}{exponent}")
    return value if math.isfinite(value) else None
