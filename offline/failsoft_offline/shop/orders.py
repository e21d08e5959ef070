"""A workspace's order lines: one Parquet file, in order of customer and time.

No customer spans two row groups, so each group can be worked on alone: in little memory, or on
another machine.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from failsoft.errors import WorkspaceError
from failsoft.files.formats import check_format
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.jobs.progress import track
from failsoft_offline.shop.features import CUTOFF, KEY, LINE_COLUMNS, features_at

FORMAT = 1
READING_VERSION = 2
"""Version 1 missed some columns of order numbers, and did not record Windows-1252."""
COLUMNS = pa.schema(
    {
        "customer": pa.string(),
        "time": pa.timestamp("us"),
        "day": pa.date32(),
        "order": pa.string(),
        "product": pa.string(),
        "quantity": pa.float64(),
        "price": pa.float64(),
        "amount": pa.float64(),
        "country": pa.string(),
        "is_return": pa.bool_(),
    }
)
"""`time` is in UTC, and `day` in the shop's time zone."""

Mapper = Callable[[Callable[[pa.Table], pd.DataFrame], Iterable[pa.Table]], Iterable[pd.DataFrame]]
"""`map`, here or on a cluster."""

_TEXT = {pa.string(): pd.StringDtype("pyarrow")}


class Reading(msgspec.Struct, frozen=True):
    """How the shop's exports are read."""

    email_ids: bool = False
    options: dict[str, Any] = {}
    checksum: str | None = None
    """Of the last export."""
    order_header: str = ""
    """Of its column of order numbers, if it had one."""
    version: int = 1
    """Of the rules that read the oldest stored lines. See `READING_VERSION`."""


class Summary(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    reading: Reading
    lines: int = 0
    customers: int = 0
    months: list[datetime] = []
    """The first of each month that has a line."""
    end: datetime = datetime(1970, 1, 1, tzinfo=UTC)
    """The midnight after the last line."""


class Orders:
    """An open file of order lines. It keeps reading that version if the file is replaced."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = pq.ParquetFile(path, page_checksum_verification=True)
            summary = self._file.metadata.metadata[b"failsoft"]
            check_format(path, msgspec.json.decode(summary)["format"], FORMAT, WorkspaceError)
            self.summary = msgspec.json.decode(summary, type=Summary)
        except FileNotFoundError:
            raise WorkspaceError(
                f"There are no order lines in {path.parent}. Run `failsoft ingest FILE` first."
            ) from None
        except (OSError, ValueError, KeyError, TypeError) as cause:
            raise self._damaged(cause) from cause

    def groups(self, description: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield all lines, one row group at a time, under a progress bar with that description."""
        for group in track(range(self._file.num_row_groups), description):
            try:
                lines = self._file.read_row_group(group, columns)
            except (OSError, ValueError) as cause:
                raise self._damaged(cause) from cause
            yield lines

    def verify(self) -> None:
        """Check every page's checksum, before the file goes to a reader that does not."""
        for _ in self.groups("Checking the stored lines"):
            pass

    def features(
        self,
        cutoffs: Sequence[datetime],
        *,
        labelled: bool = False,
        share: float = 1.0,
        mapper: Mapper = map,
    ) -> pd.DataFrame:
        """Run `features_at` on a fixed `share` of the customers. Sorted by cutoff and customer."""
        work = partial(_group_features, cutoffs=cutoffs, labelled=labelled, share=share)
        rows = pd.concat(mapper(work, self.groups("Computing features", LINE_COLUMNS)))
        return rows.sort_values(CUTOFF, kind="stable", ignore_index=True)

    def _damaged(self, cause: Exception) -> WorkspaceError:
        return WorkspaceError(
            f"{self.path} is damaged: {cause}. Restore it from a backup, or run "
            "`failsoft ingest --replace` with a full export."
        )


def write_orders(
    path: Path, lines: Iterable[pa.Table], reading: Reading, forgotten: Forgotten
) -> None:
    """Write lines that come in order of customer, without those of forgotten customers."""
    summary = Summary(reading=reading)
    months: set[datetime] = set()
    with pq.ParquetWriter(path, COLUMNS, compression="zstd", write_page_checksum=True) as writer:
        for whole in _whole_customers(lines):
            group = whole.filter(~forgotten.among(KEY, as_frame(whole.select([0]))["customer"]))
            if not len(group):
                continue
            writer.write_table(group, row_group_size=len(group))
            summary.lines += len(group)
            summary.customers += len(pc.unique(group["customer"]))
            for day in pc.unique(pc.floor_temporal(group["time"], unit="day")).to_pylist():
                months.add(day.replace(day=1, tzinfo=UTC))
                summary.end = max(summary.end, day.replace(tzinfo=UTC) + timedelta(days=1))
        summary.months = sorted(months)
        writer.add_key_value_metadata({"failsoft": msgspec.json.encode(summary)})


def as_frame(lines: pa.Table) -> pd.DataFrame:
    """Convert to pandas, and keep text in Arrow: making Python strings is slow."""
    frame: pd.DataFrame = lines.to_pandas(types_mapper=_TEXT.get)
    return frame


def _whole_customers(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Regroup the lines, so that no customer spans two tables."""
    carried = COLUMNS.empty_table()
    for table in filter(len, tables):
        lines = pa.concat_tables([carried, table.cast(COLUMNS)])
        start = pc.index(lines["customer"], lines["customer"][-1]).as_py()
        carried = lines.slice(start)
        yield lines.slice(0, start)
    yield carried


def _group_features(
    group: pa.Table, cutoffs: Sequence[datetime], labelled: bool, share: float
) -> pd.DataFrame:
    lines = as_frame(group)
    if share < 1:
        positions, customers = pd.factorize(lines["customer"])
        hashes = pd.util.hash_array(np.asarray(customers))
        lines = lines[(hashes < share * 2.0**64)[positions]]
    return features_at(lines, cutoffs, labelled=labelled)
