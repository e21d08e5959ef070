"""What a user can say about how a table is written."""

from typing import Literal

import msgspec

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


class TableOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """None lets the file decide. Manifests store these fields by name, under `read_as`."""

    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
