"""Undoing what spreadsheets and export tools do to the text of a cell."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

BLANKS = ("", "-", "null", "none", "nan", "nat", "n/a", "#n/a", "<na>", "\\n")

_NEEDS_NORMALIZING = r"[^ -~]|^[ =']|^--|  | $|\.0+$|e0$"
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1f\u200b\u200e\u200f\ufeff]")
_WRAPPED = re.compile(r"""="(.*)"|'(\d+)|(\d+)\.0+|(\d+\.\d+)e0""")
_MINUTES = (
    r"^(?P<hour>[^:]*[ T]\d\d?)(?P<minutes>:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)(?P<suffix>\D.*|)$"
)


def normalized(column: pa.Array) -> pa.Array:
    """Normalize the spaces, Unicode and spreadsheet quoting of each cell. A blank becomes null."""
    encoded = column.dictionary_encode()
    texts = encoded.dictionary
    blank = pc.is_in(pc.ascii_lower(texts), pa.array(BLANKS))
    suspect = pc.or_(blank, pc.match_substring_regex(texts, _NEEDS_NORMALIZING))
    fixed = pa.array([_normalize(text) for text in texts.filter(suspect).to_pylist()], pa.string())
    return pc.replace_with_mask(texts, suspect, fixed).take(encoded.indices)


def _normalize(text: str) -> str | None:
    text = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())
    if wrapped := _WRAPPED.fullmatch(text):
        text = "".join(wrapped.groups(""))
    if text.isdecimal():
        text = unicodedata.normalize("NFKC", text)  # Full-width digits.
    return None if text.lower().strip("-") in BLANKS else text


def trimmed(column: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(texts, ""), None, texts)


def with_clock(dates: pa.Array, clocks: pa.Array) -> pa.Array:
    days = pc.replace_substring_regex(dates, r"[ T]00:00(:00(\.0+)?)?$", "")
    return pc.coalesce(pc.binary_join_element_wise(days, clocks, " "), dates)


def hours_and_minutes(times: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Split `5 Jan 2024 3:15:20 PM` into `5 Jan 2024 3:00 PM` and `:15:20`.

    Even a large table has few distinct hours, and each then needs parsing only once.
    """
    encoded = times.dictionary_encode()
    hour, minutes, suffix = pc.extract_regex(encoded.dictionary, _MINUTES).flatten()
    hours = pc.coalesce(pc.binary_join_element_wise(hour, suffix, ":00"), encoded.dictionary)
    return hours.take(encoded.indices), minutes.take(encoded.indices)
