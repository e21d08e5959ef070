"""`ingest`: add order lines to a shop, and compute its features.

Files are written in the scratch folder first, so that a mistake or a full disk changes nothing.
"""

import hashlib
import os
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from shlex import quote
from typing import Literal

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from failsoft.errors import WorkspaceError
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Facts
from failsoft.workspace.settings import write_default_settings
from failsoft_offline.shop import rereading
from failsoft_offline.shop.cluster import mapper_at
from failsoft_offline.shop.exports import ExportOptions, ExportReport, read_export
from failsoft_offline.shop.exports.statuses import FLAG_ROLES, SEPARATOR
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.merging import merged
from failsoft_offline.shop.offline_store import note_departures, write_features
from failsoft_offline.shop.orders import (
    COLUMNS,
    READING_VERSION,
    Mapper,
    Orders,
    Reading,
    write_orders,
)
from failsoft_offline.tabular.errors import TableError


@dataclass(frozen=True, kw_only=True)
class Choices:
    as_of: datetime | None = None
    """Default: the midnight after the last line, or now if that is earlier."""
    replace: bool = False
    """Whether to start over, without the stored lines."""
    online_store: dict[str, str] | None = None
    """From `store_at`. Default: the one it has, or SQLite."""
    scheduler: str | None = None
    """The address of a Dask scheduler to compute the features on."""
    kind: Literal["shop", "demo"] = "shop"
    """What a new workspace is recorded as."""


@dataclass(frozen=True)
class Ingested:
    as_of: datetime
    lines: int
    """The shop's total, including earlier exports."""
    customers: int
    """The customers who have features."""
    departed: int
    """The customers who will be deleted from the store when it is next materialized."""


def ingest(
    shop: Shop, export: Path, options: ExportOptions, choices: Choices
) -> tuple[ExportReport, Ingested]:
    """Merge an export into the shop's order lines. A `TableError` leaves the shop unchanged."""
    with shop.changing(create=True) as scratch, mapper_at(choices.scheduler) as mapper:
        earlier = _earlier_reading(shop, choices)
        remembered = None
        if earlier and choices.replace:
            remembered = msgspec.convert(earlier.options, ExportOptions)
        elif earlier:
            remembered = rereading.remembered_options(shop.orders_file, earlier, scratch)
        lines = scratch / "export.parquet"
        report = read_export(
            export, options.remembering(remembered, replacing=choices.replace), lines
        )
        with export.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        to_remember = msgspec.to_builtins(report.to_remember)
        order_header = report.columns.get("order", "")
        reading = Reading(report.email_ids, to_remember, checksum, order_header, READING_VERSION)
        numbering = False
        if earlier and remembered and not choices.replace:
            reading = msgspec.structs.replace(reading, version=earlier.version)
            if earlier.email_ids != report.email_ids:
                if report.lines:
                    raise TableError(_other_ids(export, report))
                reading = earlier
            encodings = remembered.encoding, report.to_remember.encoding
            rereading.check_same_spelling(shop.orders_file, lines, *encodings)
            rereading.check_counted_once(shop.orders_file, earlier, lines, reading)
            numbering = rereading.is_numbering(earlier, reading)
        elif report.cancelled and not report.lines:
            raise TableError(_all_left_out(export, report))
        return report, _add(shop, lines, reading, choices, mapper, numbering=numbering)


def ingest_frame(shop: Shop, lines: pd.DataFrame, choices: Choices | None = None) -> Ingested:
    """Ingest clean lines, such as the simulator's, under the order store's column names.

    `customer`, `time`, `order` and either `amount` or `quantity` and `price` are enough.
    """
    choices = choices or Choices()
    time = pd.to_datetime(lines["time"], utc=True).dt.tz_localize(None).dt.as_unit("us")
    amount = lines["amount"] if "amount" in lines else lines["quantity"] * lines["price"]
    is_return = (amount < 0) | (lines.get("quantity", 0) < 0)
    implied = {"day": time.dt.floor("D"), "amount": amount, "is_return": is_return}
    defaults = dict.fromkeys(COLUMNS.names) | implied | {"part": 0, "cancelled": False}
    missing = {name: each for name, each in defaults.items() if name not in lines}
    columns = pa.schema([*COLUMNS, ("part", pa.int32()), ("cancelled", pa.bool_())])
    table = pa.Table.from_pandas(lines.assign(time=time, **missing), columns)
    with shop.changing(create=True) as scratch, mapper_at(choices.scheduler) as mapper:
        pq.write_table(table, scratch / "export.parquet")
        earlier = None if choices.replace else _earlier_reading(shop, choices)
        reading = earlier or Reading(version=READING_VERSION)
        return _add(shop, scratch / "export.parquet", reading, choices, mapper)


def _earlier_reading(shop: Shop, choices: Choices) -> Reading | None:
    if choices.kind == "demo":  # Each demo may be of another shop.
        return None
    try:
        return Orders(shop.orders_file).summary.reading
    except WorkspaceError:
        if choices.replace or not shop.orders_file.exists():
            return None
        raise


def _add(
    shop: Shop,
    export: Path,
    reading: Reading,
    choices: Choices,
    mapper: Mapper,
    *,
    numbering: bool = False,
) -> Ingested:
    scratch = export.parent
    stored = shop.orders_file if shop.orders_file.exists() and not choices.replace else None
    if stored:
        Orders(stored).verify()
    draft = scratch / "orders.parquet"
    lines = merged(stored, export, scratch, numbering=numbering)
    write_orders(draft, lines, reading, Forgotten.of(shop.workspace))
    export.unlink()
    return _commit(shop, Orders(draft), choices, mapper)


def _commit(shop: Shop, orders: Orders, choices: Choices, mapper: Mapper) -> Ingested:
    if not orders.summary.lines:
        raise TableError(
            "That would leave the shop without any order line, so nothing was changed. "
            "Ingest a file that has purchases by known customers."
        )
    as_of = choices.as_of or min(orders.summary.end, datetime.now(UTC).replace(microsecond=0))
    rows = orders.features([as_of], mapper=mapper)
    if rows.empty:
        raise TableError(
            f"No order line is dated before {as_of:%Y-%m-%d %H:%M} UTC: the first is from "
            f"{orders.summary.months[0]:%B %Y}. Give a later --as-of, or check --timezone."
        )
    features = orders.path.with_name("features.parquet")
    write_features(features, rows)
    moves = {orders.path: shop.orders_file, features: shop.features_file}
    for draft in moves:
        with draft.open("rb") as written:
            os.fsync(written.fileno())

    workspace = shop.workspace
    if not workspace.exists():
        workspace.record(Facts(kind=choices.kind))
    write_default_settings(workspace)
    shop.complete_repo()
    departed = note_departures(shop, features)
    if choices.online_store:
        shop.use_store(choices.online_store)
    shop.features_file.parent.mkdir(exist_ok=True)
    workspace.record(msgspec.structs.replace(workspace.facts(), as_of=as_of))
    for draft, path in moves.items():
        shutil.move(draft, path)
    return Ingested(as_of, orders.summary.lines, len(rows), departed)


def _all_left_out(export: Path, report: ExportReport) -> str:
    statuses = [each.status for each in report.statuses]
    values = dict.fromkeys(statuses[0].split(SEPARATOR))
    flags = [
        f"--column {value}="
        if value in report.columns.keys() & FLAG_ROLES
        else f"--status {quote(f'{value}=purchase')}"
        for value in values
    ]
    return (
        f"Every line of {export.name} is left out by its status "
        f"({', '.join(map(repr, statuses[:10]))}), so nothing was changed. If such orders are "
        f"sales, as with cash on delivery, count them with {' '.join(flags)}."
    )


def _other_ids(export: Path, report: ExportReport) -> str:
    these, those = ("are", "are not") if report.email_ids else ("are not", "are")
    return (
        f"The ids in {export.name} {these} e-mail addresses, and those already ingested {those}, "
        "so each customer would count twice. Name the right column with --column customer=NAME, "
        "or start over with --replace."
    )
