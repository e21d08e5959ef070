"""The options and the printing that a shop's commands share with the demo."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option, echo

from failsoft_cli.export_options import counted

if TYPE_CHECKING:
    from failsoft.model.manifest import Manifest
    from failsoft_offline.shop.ingestion import Ingested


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
    """The public data set is kept outside any workspace, and downloaded once."""
    if name != "uci":
        return Path(name)
    from failsoft_offline.exports import uci

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return uci.download(cache / "failsoft")


def print_ingested(ingested: "Ingested") -> None:
    as_of = f"{ingested.as_of:%Y-%m-%d %H:%M} UTC".removesuffix(" 00:00 UTC")
    echo(
        f"The shop has {counted(ingested.lines, 'order line')}, and features for "
        f"{counted(ingested.customers, 'customer')} as of {as_of}."
    )
    if ingested.departed:
        echo(f"{counted(ingested.departed, 'customer')} without orders will leave the store.")


def print_trained(manifest: "Manifest") -> None:
    figures, training = manifest.held_out, manifest.training
    test = training["months"]["test"]
    held_out = f"Held out: {test[0]} to {test[-1]}" if test[1:] else f"Held out: {test[0]}"
    echo(f"{held_out:<30}{'AP':>8}{'ROC-AUC':>9}")
    for name, prefix in ((training["model"], ""), ("most recent first", "baseline_")):
        echo(f"  {name:<28}{figures[prefix + 'ap']:>8.4f}{figures[prefix + 'roc_auc']:>9.4f}")
    months = sum(map(len, training["months"].values()))
    share = training["share_of_customers"]
    sample = f", from a sample of {share:.1%} of the customers" if share < 1 else ""
    echo(
        f"Published model {manifest.id}, fitted on all {months} months "
        f"({training['rows']:,} rows{sample})."
    )
