"""Feast's offline store in a shop: each customer's features at the as-of date, and no older."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from failsoft.errors import WorkspaceError
from failsoft.features.snapshot import EVENT_TIME
from failsoft.files.atomic import replacing
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.shop.features import CUTOFF, FEATURES, KEY
from failsoft_offline.shop.layout import Shop

_COLUMNS = pa.schema(
    {KEY: pa.string(), EVENT_TIME.name: pa.timestamp("us", "UTC")}
    | dict.fromkeys(FEATURES, pa.float64())
)


def write_features(path: Path, rows: pd.DataFrame) -> None:
    """Write rows from `features_at` as Feast reads them."""
    table = pa.Table.from_pandas(rows.rename(columns={CUTOFF: EVENT_TIME.name}), _COLUMNS)
    pq.write_table(table.replace_schema_metadata(), path)


def read_features(shop: Shop) -> pd.DataFrame:
    try:
        return pd.read_parquet(shop.features_file)
    except (OSError, ValueError) as cause:
        raise WorkspaceError(
            f"{shop.features_file} cannot be read: {cause}. Run `failsoft ingest` again."
        ) from cause


def departed(shop: Shop) -> list[str]:
    """List the customers that the online store may still hold, though they have no features."""
    return sorted(_ids(shop.departed_file) - _ids(shop.features_file))


def note_departures(shop: Shop, next_features: Path) -> int:
    """Record the customers that `next_features` lacks, and return how many await deletion."""
    earlier = _ids(shop.departed_file)
    leaving = (earlier | _ids(shop.features_file)) - _ids(next_features)
    if leaving:
        # Keep the earlier ids, in case the new features file is never moved into place.
        with replacing(shop.departed_file) as draft:
            pq.write_table(pa.table({KEY: sorted(earlier | leaving)}), draft)
    return len(leaving)


def erase(shop: Shop, forgotten: Forgotten) -> None:
    for path in filter(Path.exists, (shop.features_file, shop.departed_file)):
        try:
            table = pq.read_table(path)
        except OSError, ValueError:
            path.unlink()  # It may still hold the ids, and is of no other use.
            continue
        with replacing(path) as draft:
            pq.write_table(table.filter(~forgotten.among(KEY, table[KEY].to_pandas())), draft)


def _ids(path: Path) -> set[str]:
    """Read a file's ids. A missing or damaged file has none, so that `ingest` can replace it."""
    try:
        return set(pq.read_table(path, columns=[KEY])[KEY].to_pylist())
    except OSError, ValueError:
        return set()
