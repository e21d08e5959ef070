"""Feature values of a batch, in typed arrays that compiled code can read."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from failsoft.core.cells import Cell
from failsoft.core.outcomes import Mask
from failsoft.core.schema import Feature

Floats = NDArray[np.float64]
Cells = Sequence[Cell] | NDArray[Any]
RowIndex = slice | Sequence[int] | NDArray[np.intp]

EXACT_FLOATS = 2**53
_INT64 = np.iinfo(np.int64)


class Columns(msgspec.Struct, frozen=True):
    """One column for each feature. Methods return new columns, and never change these."""

    features: tuple[Feature, ...]
    numbers: Floats
    """Shape (n_features, n_rows). NaN means missing.

    Booleans are 0 and 1, and timestamps are seconds since 1970. A text column holds codes.
    """
    texts: Mapping[int, list[Cell]] = {}
    """For each text column, the values that its codes stand for."""
    integers: NDArray[np.int64] | None = None
    """The exact value of each int64 cell that is too large for a float. None if there is none."""

    @classmethod
    def empty(cls, features: tuple[Feature, ...], rows: int) -> Self:
        """Columns in which every cell is missing."""
        numbers = np.empty((len(features), rows))
        numbers.fill(np.nan)
        return cls(features, numbers)

    @classmethod
    def repeat(cls, features: tuple[Feature, ...], row: Mapping[str, Cell], rows: int = 1) -> Self:
        """Copies of one row, given by feature name. A feature that it lacks is 0."""
        cells = ([row.get(feature.name, 0)] * rows for feature in features)
        return cls.empty(features, rows).with_cells(enumerate(cells))

    @property
    def n_rows(self) -> int:
        return int(self.numbers.shape[1])

    def missing(self) -> Mask:
        """Shape (n_features, n_rows)."""
        return np.isnan(self.numbers)

    def cells(self, column: int) -> NDArray[Any]:
        """One column's values: floats, or Python objects for text and very large integers."""
        numbers = self.numbers[column]
        if self.features[column].is_text:
            texts = np.array([*self.texts.get(column, ()), None], dtype=object)
            return texts.take(np.where(np.isnan(numbers), -1, numbers).astype(np.intp))
        if self.integers is not None and self.features[column].type == "int64":
            exact = self.integers[column].astype(object)
            return np.asarray(np.where(_is_large(numbers), exact, numbers))
        return np.asarray(numbers)

    def with_cells(self, columns: Iterable[tuple[int, Cells]]) -> Self:
        """Replace whole columns. Takes pairs of a column's position and its cells."""
        numbers, texts = self.numbers.copy(), dict(self.texts)
        integers = None if self.integers is None else self.integers.copy()
        for column, cells in columns:
            feature = self.features[column]
            if feature.is_text:
                texts[column] = [cell for cell in dict.fromkeys(cells) if cell is not None]
                numbers[column] = list(map(dict(zip(texts[column], count())).get, cells))
                continue
            numbers[column] = cells
            if feature.type == "int64" and (large := _is_large(numbers[column])).any():
                integers = np.zeros(numbers.shape, np.int64) if integers is None else integers
                exact = np.array(cells, dtype=object)[large].clip(_INT64.min, _INT64.max)
                integers[column, large] = exact
        return type(self)(self.features, numbers, texts, integers)

    def select(self, columns: Sequence[int]) -> Columns:
        """Some of the columns, by position."""
        texts = {new: self.texts[old] for new, old in enumerate(columns) if old in self.texts}
        integers = None if self.integers is None else self.integers[columns]
        features = tuple(self.features[column] for column in columns)
        return Columns(features, self.numbers[columns], texts, integers)

    def append(self, other: Columns) -> Columns:
        """These columns followed by others, for the same rows."""
        texts = {len(self.features) + column: each for column, each in other.texts.items()}
        numbers = np.concatenate([self.numbers, other.numbers])
        integers = _integers_of([self, other])
        exact = np.concatenate(integers) if integers else None
        return Columns(self.features + other.features, numbers, {**self.texts, **texts}, exact)

    def take(self, rows: RowIndex) -> Columns:
        """Some of the rows."""
        return _combine([self], lambda cells: cells[:, rows])

    def take_by_column(self, rows: NDArray[np.intp]) -> Columns:
        """As `take`, with other rows for each column. `rows` has shape (n_features, n_rows)."""
        columns = np.arange(len(self.features))[:, np.newaxis]
        return _combine([self], lambda cells: cells[columns, rows])

    def replace_where(self, mask: Mask, other: Columns) -> Columns:
        """Take `other`'s cells where the mask is true. `other` may be a single row."""
        where: Callable[..., Any] = partial(np.where, mask)
        return _combine([other, self], where)

    def replace_rows(self, rows: RowIndex, other: Columns) -> Columns:
        """Put `other`'s rows at these positions."""

        def put(own: NDArray[Any], theirs: NDArray[Any]) -> NDArray[Any]:
            cells = own.copy()
            cells[:, rows] = theirs
            return cells

        return _combine([self, other], put)


def concatenate(parts: Sequence[Columns]) -> Columns:
    """The rows of all parts, which have the same features."""
    return _combine(parts, lambda *cells: np.concatenate(cells, axis=1))


def all_finite(numbers: Floats) -> bool:
    """Whether there is no NaN and no infinity. Quick, since every request asks twice."""
    # Either makes the sum of squares non-finite, which is one call. So does a huge number.
    is_small = numbers.size < 10_000  # For more, BLAS starts threads.
    if is_small and math.isfinite(np.vdot(numbers, numbers)):
        return True
    return bool(np.isfinite(numbers).all())


def _combine(parts: Sequence[Columns], operation: Callable[..., NDArray[Any]]) -> Columns:
    """Apply an array operation to the cells of several parts that have the same features."""
    texts, numbers = dict(parts[0].texts), [parts[0].numbers]
    for part in parts[1:]:
        codes = part.numbers.copy() if part.texts else part.numbers
        for column, own in part.texts.items():
            earlier = texts.get(column, [])
            codes[column] += len(earlier)
            texts[column] = earlier + own
        numbers.append(codes)
    integers = _integers_of(parts)
    exact = operation(*integers) if integers else None
    return Columns(parts[0].features, operation(*numbers), texts, exact)


def _integers_of(parts: Sequence[Columns]) -> list[NDArray[np.int64]] | None:
    """Each part's `integers`, or None if no part has any."""
    for part in parts:
        if part.integers is not None:
            return [
                np.zeros(each.numbers.shape, np.int64) if each.integers is None else each.integers
                for each in parts
            ]
    return None


def _is_large(numbers: Floats) -> Mask:
    return np.isfinite(numbers) & (np.abs(numbers) >= EXACT_FLOATS)
