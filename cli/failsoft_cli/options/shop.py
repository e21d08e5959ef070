"""The options that a shop's commands share."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        if 1970 <= moment.year < 2200:
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except ValueError:
        pass
    raise BadParameter(f"{text!r} is not a date such as 2011-12-01 or 2011-12-01T06:00+01:00.")


AsOf = Annotated[
    datetime | None,
    Option(
        parser=_moment,
        metavar="DATE",
        help="Compute features from the lines strictly before this date.",
        show_default="the midnight after the last line",
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Compute the features on this Dask cluster.")
]
ForceSnapshot = Annotated[
    bool, Option("--force", help="Replace the snapshot even if it loses most of its rows.")
]


def export_file(name: str) -> Path:
    """Return an export's path. `uci` is downloaded once, to a cache outside the workspace."""
    if name != "uci":
        return Path(name)
    from failsoft_offline.shop.exports import uci

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return uci.download(cache / "failsoft")
