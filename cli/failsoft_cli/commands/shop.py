"""`failsoft ingest`, `materialize` and `score`."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, echo

from failsoft.errors import ModelError
from failsoft_cli.app import DEFAULT_DIR, Dir, app, application_at, quoted
from failsoft_cli.options import exports as reading
from failsoft_cli.options.shop import AsOf, ForceSnapshot, Scheduler, export_file
from failsoft_cli.printing import counted, print_ingested, print_report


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
    status: reading.Statuses = None,
    customer_ids: reading.Customers = None,
) -> None:
    """Add a shop's orders to the workspace, and compute each customer's features."""
    from failsoft_offline.applications import shop_for
    from failsoft_offline.shop import ingestion
    from failsoft_offline.shop.layout import store_at

    options = reading.export_options(
        column, timezone, date_order, decimal, amounts, encoding, status, customer_ids
    )
    store = store_at(redis) if redis else None
    choices = ingestion.Choices(
        as_of=as_of, replace=replace, online_store=store, scheduler=scheduler
    )
    shop = shop_for("ingest", directory)
    report, ingested = ingestion.ingest(shop, export_file(file), options, choices)
    print_report(report)
    print_ingested(ingested)
    if store and "${" in store["connection_string"]:
        echo("The password was not saved. Other commands take it from FAILSOFT_REDIS_PASSWORD.")
    steps = ["materialize"] if shop.workspace.model_dir.exists() else ["train", "materialize"]
    echo(f"Next: {', then '.join(quoted(f'failsoft {step}', directory) for step in steps)}.")


@app.command()
def materialize(directory: Dir = DEFAULT_DIR, force: ForceSnapshot = False) -> None:
    """Apply the Feast repo, write the features to the online store, and write the snapshot."""
    from failsoft_offline.applications import shop_for
    from failsoft_offline.shop import materializing

    done = materializing.materialize(shop_for("materialize", directory), force=force)
    echo(f"Wrote {counted(done.customers, 'customer')} to {done.store} and to the snapshot.")
    if done.added_views:
        echo(f"Wrote your own views to {done.store}: {', '.join(done.added_views)}.")
    if done.removed:
        echo(f"Removed {counted(done.removed, 'customer')} without orders.")
    if done.forgotten_again:
        echo(f"Removed {counted(done.forgotten_again, 'forgotten customer')} who had come back.")


@app.command()
def score(
    directory: Dir = DEFAULT_DIR,
    top: Annotated[
        str | None, Option(metavar="20%|N", help="Only the first share or number of customers.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", dir_okay=False, help="The CSV to write.", show_default="the terminal"
        ),
    ] = None,
) -> None:
    """Rank every customer, as a CSV with score and features. No server is needed."""
    if out and out.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise BadParameter("the ranking is a CSV, so end its name in .csv.", param_hint="--out")
    from failsoft.files.atomic import replacing
    from failsoft_offline.reports.ranking import describe_unscored, ranked, write_csv

    scored = application_at(directory).score_all()
    if degraded := int(sum(scored.get("degraded", ()))):
        echo(f"{counted(degraded, 'row')} needed a fallback: see `degraded`.", err=True)
    if unscored := describe_unscored(scored):
        if scored["score"].isna().all():
            raise ModelError(unscored)
        echo(unscored, err=True)
    rows = ranked(scored, top)
    if out is None or out == Path("-"):
        write_csv(rows, sys.stdout.buffer)
    elif out.exists() and not out.is_file():  # A pipe or a device.
        with out.open("wb") as stream:
            write_csv(rows, stream)
    else:
        with replacing(out.resolve()) as draft, draft.open("wb") as file:
            if out.exists():
                shutil.copymode(out, draft)
            write_csv(rows, file)
        echo(f"Wrote {counted(len(rows), 'row')} to {out}.")
