"""`failsoft ingest`, `materialize` and `score`: a shop's orders on their way to scores."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, echo

from failsoft_cli import export_options as reading
from failsoft_cli.app import DEFAULT_DIR, Dir, app

if TYPE_CHECKING:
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


@app.command()
def ingest(
    file: Annotated[
        str, Argument(metavar="FILE|uci", help="An order export, or uci for Online Retail II.")
    ],
    directory: Dir = DEFAULT_DIR,
    as_of: AsOf = None,
    redis: Annotated[
        str | None,
        Option(metavar="URL", help="Use this Redis from now on.", show_default="SQLite"),
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Start over from this file, without the stored orders.")
    ] = False,
    scheduler: Scheduler = None,
    column: reading.Columns = None,
    timezone: reading.Timezone = None,
    date_order: reading.DateOrder = None,
    decimal: reading.Decimal = None,
    amounts: reading.Amounts = None,
    encoding: reading.Encoding = None,
) -> None:
    """Add a shop's orders to the workspace, and compute each customer's features."""
    from failsoft_offline.shop import ingestion
    from failsoft_offline.shop.layout import Shop, store_at

    options = reading.export_options(column, timezone, date_order, decimal, amounts, encoding)
    store = store_at(redis) if redis else None
    choices = ingestion.Choices(
        as_of=as_of, replace=replace, online_store=store, scheduler=scheduler
    )
    shop = Shop.at(directory)
    report, ingested = ingestion.ingest(shop, export_file(file), options, choices)
    reading.print_report(report)
    print_ingested(ingested)
    if store and "${" in store["connection_string"]:
        echo("The password was not saved. Other commands take it from FAILSOFT_REDIS_PASSWORD.")
    is_trained = shop.workspace.model_dir.exists()
    echo(f"Next: {'' if is_trained else '`failsoft train`, then '}`failsoft materialize`.")


@app.command()
def materialize(directory: Dir = DEFAULT_DIR, force: ForceSnapshot = False) -> None:
    """Apply the Feast repo, write the features to the online store, and write the snapshot."""
    from failsoft_offline.shop import materializing
    from failsoft_offline.shop.layout import Shop

    done = materializing.materialize(Shop.at(directory), force=force)
    echo(f"Wrote {counted(done.customers, 'customer')} to {done.store} and to the snapshot.")
    if done.removed:
        echo(f"Removed {counted(done.removed, 'customer')} without orders.")


@app.command()
def score(
    directory: Dir = DEFAULT_DIR,
    top: Annotated[
        str | None, Option(metavar="20%|N", help="Only the first share or number of customers.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The CSV to write.", show_default="the terminal")
    ] = None,
) -> None:
    """Rank every customer, as a CSV with score and features. No server is needed."""
    if out and out.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise BadParameter("the ranking is a CSV, so end its name in .csv.", param_hint="--out")
    from failsoft_offline.shop.layout import Shop
    from failsoft_offline.shop.ranking import rank_customers, ranked, write_csv

    rows = ranked(rank_customers(Shop.at(directory)), top)
    if out is None:
        write_csv(rows, sys.stdout.buffer)
        return
    with out.open("wb") as file:
        write_csv(rows, file)
    echo(f"Wrote {counted(len(rows), 'customer')} to {out}.")


def export_file(name: str) -> Path:
    """The public data set is kept outside any workspace, and downloaded once."""
    if name != "uci":
        return Path(name)
    from failsoft_offline.exports import uci
    from failsoft_offline.progress import progress

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return uci.download(cache / "failsoft", progress)


def print_ingested(ingested: "Ingested") -> None:
    as_of = f"{ingested.as_of:%Y-%m-%d %H:%M} UTC".removesuffix(" 00:00 UTC")
    echo(
        f"The shop has {counted(ingested.lines, 'order line')}, and features for "
        f"{counted(ingested.customers, 'customer')} as of {as_of}."
    )
    if ingested.departed:
        echo(f"{counted(ingested.departed, 'customer')} without orders will leave the store.")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
