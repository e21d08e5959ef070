"""Requests, and the columns that they make together."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from failsoft.chaos.faults import RowFault
from failsoft.core.cells import Cell
from failsoft.core.outcomes import Mask
from failsoft.core.schema import Ids, Schema, Values
from failsoft.scoring.policies import Plan


class Request(msgspec.Struct):
    ids: Ids
    plan: Plan
    supplied: Mapping[int, Sequence[Cell]] | None = None
    """Cells by line, which win over the store's."""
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
        return Plan.stacked(list(places)), np.repeat([places[plan] for plan in own], self.sizes)

    def replaced_features(self, schema: Schema) -> dict[int, list[str]]:
        """The stored features that each request supplies, by the request's first row."""
        return {
            rows.start: names
            for request, rows in self.with_rows()
            if (names := schema.stored_names(request.supplied or ()))
        }

    def supplied(self, schema: Schema) -> tuple[Values, Mask] | None:
        """The cells that requests supply, and where they are. None if there are none."""
        if not self.has_extras or not any(request.supplied for request in self.requests):
            return None
        values = schema.empty_values(len(self.ids[0]))
        where = np.zeros(values.shape, dtype=bool)
        for request, rows in self.with_rows():
            for line, cells in (request.supplied or {}).items():
                values[line, rows] = cells
                where[line, rows] = True
        return values, where
