"""Turning a shop's order file into clean order lines.

`read_export` writes one Parquet file, in the order of the export's own rows:

| column | |
|---|---|
| `part` | the sheet or zip member, counted from 0 |
| `customer` | text; case-folded if the ids are e-mail addresses |
| `time`, `day` | a timestamp in UTC, without a zone; its order's date in the shop's time zone |
| `order` | text, never null |
| `product`, `quantity`, `price`, `country` | null where the export does not say |
| `amount` | negative for a return; an order's total stands on one of its lines |
| `is_return` | |
| `cancelled` | the line only says that an earlier copy of its order no longer counts |
"""

from failsoft_offline.shop.exports.options import ExportOptions
from failsoft_offline.shop.exports.reading import read_export
from failsoft_offline.shop.exports.report import ExportReport

__all__ = ["ExportOptions", "ExportReport", "read_export"]
