"""What an order's status means for its lines."""

import re

from failsoft_offline.exports.headers import folded
from failsoft_offline.exports.report import Treatment

SEPARATOR = " / "
"""Between an order's status and its payment's, where an export has both."""

_CALLED_OFF = re.compile(
    r"\b(cancell?ed|cancell?ation|void(ed)?|fail(ed|ure)|unpaid|not paid|declined|denied|rejected"
    r"|expired|blocked|abandoned|draft|trash|deleted|uncollectible|storniert|annul[eé]e?)\b"
)
_AWAITING_PAYMENT = re.compile(
    r"(wc )?(pending|on hold|incomplete|uncaptured|requires \w+( \w+)?"
    r"|(pending|awaiting) payment|payment (pending|due))"
)
_PAID = {"paid", "succeeded", "successful", "captured", "settled", "bezahlt"}
_RETURNED = re.compile(r"\b(refund(ed)?|return(ed)?|reversed|charged ?back|erstattet)\b")
_NOT_WHOLLY = re.compile(r"\b(part\w*|not|no|request\w*)\b")


def treatment(status: str) -> Treatment:
    """A status that is not known here counts as a purchase, and the report shows that."""
    parts = [" ".join(re.findall(r"[^\W_]+", part)) for part in folded(status).split(SEPARATOR)]
    wholly = [part for part in parts if part == "not paid" or not _NOT_WHOLLY.search(part)]
    if any(map(_CALLED_OFF.search, wholly)):
        return "left out"
    if any(map(_RETURNED.search, wholly)):
        return "return"
    if _PAID.isdisjoint(parts) and any(map(_AWAITING_PAYMENT.fullmatch, parts)):
        return "left out"
    return "purchase"
