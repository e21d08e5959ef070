"""Builds the answer of `POST /get-online-features`, in the JSON of `feast serve`.

The answer has a status and a time for every value. They are the same for all features of a view,
so they are encoded once for each view, and the answer is joined from such pieces.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from feast.protos.feast.types.Value_pb2 import Value
from numpy.typing import NDArray

from failsoft.catalog.selection import Selection
from failsoft.core.columns import EXACT_FLOATS, Columns
from failsoft.core.packed import json_values, messages_of
from failsoft.core.schema import View
from failsoft.errors import FailsoftError, RejectedError
from failsoft.features.provenance import Provenance, ViewReport
from failsoft.scoring.feature_server import Served
from failsoft.scoring.unknown_rows import FAILURES

_encoder = msgspec.json.Encoder()
_FIRST = b'{"results":[{"values":'
_NEXT = b']},{"values":'
_NO_TIME = b'"1970-01-01T00:00:00Z"'
_WHOLE_TYPES = ("int64", "int32", "timestamp")
_WITHOUT_ROW = {"null": "PRESENT", "not_found": "NOT_FOUND", "expired": "OUTSIDE_MAX_AGE"}


class Degraded(bytes):
    """An answer in which a fallback stood in for some row."""


class AnswerLayout:
    """The columns of one selection's answers: ids, stored features, then on-demand ones."""

    def __init__(
        self, selection: Selection, id_names: list[str], versions: Mapping[str, int] | None
    ) -> None:
        """`versions` are those of the catalog's views, if the answer is to name them."""
        schema, columns = selection.schema, selection.columns
        self.selection = selection
        self.metadata: dict[str, Any] = {"feature_names": id_names + selection.names}
        if versions is not None and schema.views:
            numbers: dict[str, int] = {}
            for view, origin in zip(schema.views, selection.origins, strict=True):
                numbers.setdefault(view.name.partition("@")[0], versions[origin.name])
            self.metadata["feature_view_metadata"] = [
                {"name": name} | ({"version": it} if it else {}) for name, it in numbers.items()
            ]
        self._end = b']}],"metadata":%b,"degraded":' % _encoder.encode(self.metadata)
        self._is_all = len(columns) == len(schema.columns)
        kinds = [schema.columns[column].type for column in columns]
        self._is_whole = np.array([[kind in _WHOLE_TYPES] for kind in kinds], bool).reshape(-1, 1)
        self._is_bool = np.array([[kind == "bool"] for kind in kinds], bool).reshape(-1, 1)
        self._all_whole = all(kind in _WHOLE_TYPES for kind in kinds)
        self._all_floats = all(kind in ("float64", "float32") for kind in kinds)
        # Positions in the list of pieces: the start, what has no view, each view, and the end.
        views = [2 + int(schema.view_of_column[column]) for column in columns]
        pieces = [1] * len(id_names) + views + [1] * (len(selection.names) - len(columns))
        self._last = pieces[-1]
        self._pieces = itemgetter(0, *pieces[:-1], -1)

    def json(self, ids: list[Any], served: Served, start: int, count: int) -> bytes:
        """The answer to the request that has `count` rows of the batch, from `start` on."""
        rows = slice(start, start + count)
        if served.encoded is None:
            times = [list(map(_timestamp, each)) for each in served.times.tolist()]
            served.encoded = self._table(served.values), times
        table, times = served.encoded
        columns = ids + table[:, rows].tolist()
        present, plain = _all_present(count)
        pieces, views = [_FIRST, plain], None
        if served.provenance is None:
            pieces += [present + b",".join(each[rows]) + _NEXT for each in times]
        else:
            statuses, views = self.statuses(served.provenance[rows])
            pieces += [
                b',"statuses":%b,"event_timestamps":[%b%b'
                % (_encoder.encode(own), b",".join(each[rows]), _NEXT)
                for own, each in zip(statuses, times, strict=True)
            ]
        if served.computed:
            columns += map(json_values, computed_columns(served, start))
        end = b'true,"views":%b}' % _encoder.encode(views) if views else b"false}"
        pieces.append(pieces[self._last].removesuffix(_NEXT) + self._end + end)
        parts = [b""] * (2 * len(columns) + 1)
        parts[::2] = self._pieces(pieces)
        parts[1::2] = _encoder.encode_lines(columns).split(b"\n")[:-1]
        return Degraded(b"".join(parts)) if views else b"".join(parts)

    def statuses(self, rows: list[Provenance]) -> tuple[list[list[str]], dict[str, Any] | None]:
        """Each view's statuses, and the answer's `views` if it is degraded.

        Raises:
            RejectedError: A lookup failed, and nothing stood in for it.
        """
        views = self.selection.schema.views
        reports = [[row.views[view.name] for row in rows] for view in views]
        statuses = [
            [_status(view, it) for it in own] for view, own in zip(views, reports, strict=True)
        ]
        if not any(row.degraded for row in rows):
            return statuses, None
        described = {
            view.name: {"lookup": [it.lookup for it in own], "source": [it.source for it in own]}
            for view, own in zip(views, reports, strict=True)
        }
        for view, own in zip(views, reports, strict=True):
            for report in own:
                if report.source is None and report.lookup in FAILURES:
                    raise RejectedError(
                        f"A lookup of {view.name} is {report.lookup}, and the policy has no row "
                        "to stand in for it. Retry in a second.",
                        described,
                        is_temporary=True,
                    )
        return statuses, described

    def _table(self, stored: Columns) -> NDArray[Any]:
        """The values as the encoder is to get them. Shape (n_answered_features, n_rows)."""
        values = stored if self._is_all else stored.select(self.selection.columns)
        numbers = values.numbers
        if self._all_floats and not np.isinf(numbers).any():
            return numbers  # The encoder writes NaN as null.
        with np.errstate(invalid="ignore"):
            integers = numbers.astype(np.int64)
        is_exact = integers == numbers
        if self._all_whole and values.integers is None and is_exact.all():
            return integers
        table = numbers.astype(object)
        np.copyto(table, integers, where=is_exact & self._is_whole)
        np.copyto(table, numbers != 0, where=is_exact & self._is_bool)
        table[numbers == np.inf], table[numbers == -np.inf] = "Infinity", "-Infinity"
        if values.integers is not None:
            is_large = self._is_whole & np.isfinite(numbers) & (np.abs(numbers) >= EXACT_FLOATS)
            np.copyto(table, values.integers, where=is_large)
        for column in values.texts:
            cells = values.cells(column)
            if values.features[column].is_packed:
                cells = np.fromiter(json_values(messages_of(cells)), object, len(cells))
            table[column] = cells
        return table


def computed_columns(served: Served, start: int) -> Sequence[list[Value]]:
    """A request's on-demand columns. Raises the error that stands for them."""
    columns = served.computed.get(start, ())
    if isinstance(columns, FailsoftError):
        raise columns
    return columns


def _status(view: View, report: ViewReport) -> str:
    """Feast's word for what became of a row."""
    if report.age_seconds is not None:
        # A stale row may also be the store's outdated one, which need not have expired.
        expired = report.source == "stale" and report.age_seconds + 1 > (view.ttl_seconds or np.inf)
        return "OUTSIDE_MAX_AGE" if expired else "PRESENT"
    if report.lookup == "ok":
        return "PRESENT"
    return (
        "NOT_FOUND"
        if report.source == "snapshot"
        else _WITHOUT_ROW.get(report.lookup, "NULL_VALUE")
    )


@lru_cache(maxsize=16)
def _all_present(count: int) -> tuple[bytes, bytes]:
    """What lies between a column's values and its times, and all that follows a column of ids."""
    present = b',"statuses":[%b],"event_timestamps":[' % b",".join([b'"PRESENT"'] * count)
    return present, present + b",".join([_NO_TIME] * count) + _NEXT


@lru_cache(maxsize=4096)
def _timestamp(seconds: float) -> bytes:
    """As protobuf's JSON has it: with 0, 3 or 6 decimals."""
    with suppress(ValueError, OverflowError, OSError):
        return _encoder.encode(datetime.fromtimestamp(seconds, UTC)).replace(b"000Z", b"Z")
    return _NO_TIME
