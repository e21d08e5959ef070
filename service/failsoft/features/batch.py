"""Requests for features, and the batch that several of them make."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from failsoft.chaos.faults import RowFault
from failsoft.core.cells import Cell
from failsoft.core.columns import Columns
from failsoft.core.outcomes import Mask
from failsoft.core.schema import Ids, Schema
from failsoft.features.plan import Plan


class Request(msgspec.Struct):
    ids: Ids
    plan: Plan
    supplied: Mapping[int, Sequence[Cell]] | None = None
    """Values that replace the store's, by their position in `Schema.columns`."""
    faults: Sequence[RowFault] = ()


class Batch:
    __slots__ = ("has_extras", "ids", "requests", "sizes")

    def __init__(self, requests: list[Request]) -> None:
        self.requests = requests
        self.sizes = [len(request.ids[0]) for request in requests]
        self.ids: Ids = requests[0].ids
        if len(requests) > 1:
            keys = range(len(self.ids))
            self.ids = [[each for request in requests for each in request.ids[key]] for key in keys]
        self.has_extras = any([request.supplied or request.faults for request in requests])  # noqa: C419
        """Whether any request supplies features or carries faults."""

    def with_rows(self) -> Iterator[tuple[Request, slice]]:
        """Each request, and where its rows are in the batch."""
        start = 0
        for request, size in zip(self.requests, self.sizes, strict=True):
            yield request, slice(start, start + size)
            start += size

    def plans(self) -> tuple[Plan, NDArray[np.intp] | int]:
        """The requests' plans as one, and which of its policies each row follows."""
        own = [request.plan for request in self.requests]
        places = {plan: place for place, plan in enumerate(dict.fromkeys(own))}
        if len(places) == 1:
            return own[0], 0
        return Plan.stack(list(places)), np.repeat([places[plan] for plan in own], self.sizes)

    def supplied(self, schema: Schema) -> tuple[Columns, Mask] | None:
        """The values that requests supply, and a mask of those cells. None if there are none."""
        if not self.has_extras:
            return None
        count = len(self.ids[0])
        cells: dict[int, list[Cell]] = defaultdict(lambda: [None] * count)
        is_supplied = bytearray(len(schema.columns) * count)
        for request, rows in self.with_rows():
            for column, own in (request.supplied or {}).items():
                cells[column][rows] = own
                start = column * count + rows.start
                is_supplied[start : start + len(own)] = b"\1" * len(own)
        if not cells:
            return None
        values = Columns.empty(schema.columns, count).with_cells(cells.items())
        return values, np.frombuffer(is_supplied, bool).reshape(-1, count)
