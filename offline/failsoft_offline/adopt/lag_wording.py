"""Describes an adopted view's limit on lag, for `adopt` to print."""

from failsoft_offline.adopt.lags import LagLimit
from failsoft_offline.reports.formatting import duration

_REASONS = {
    "measured": "After that, the next step scores better",
    "whole history": "The next step was not clearly better at any lag that was tried",
    "no history": "Its source has too little history to measure a limit",
    "unreadable": "The offline store does not give its history, so no limit was measured",
}


def describe_limit(view: str, limit: LagLimit) -> str:
    rule = "however far" if limit.seconds is None else f"up to {duration(limit.seconds)}"
    return f"{view}: a copied row is used {rule} behind the store. {_REASONS[limit.basis]}."
