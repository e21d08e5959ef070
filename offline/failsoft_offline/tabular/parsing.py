"""Reading a table's text as numbers, times, booleans and classes."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from failsoft.core.cells import cells_of, pandas_column
from failsoft.core.schema import Feature, FeatureType
from failsoft_offline.tabular.cells import BLANKS
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.formats import infer_date_order, infer_decimal
from failsoft_offline.tabular.named_columns import Cells
from failsoft_offline.tabular.numbers import MARKS, read_number
from failsoft_offline.tabular.options import TableOptions
from failsoft_offline.tabular.times import DATE_ORDERS, read_time

_NULLS = frozenset((*BLANKS, "na"))
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y"), True),
    **dict.fromkeys(("false", "f", "no", "n"), False),
}
_WHOLE = re.compile(r"0|-?[1-9]\d{0,18}")
_MAY_BE_THOUSANDS = r"-?[1-9]\d{0,2}\.\d{3}"


@dataclass(frozen=True)
class Parser:
    cells: Cells
    numeric: Collection[str]
    """The columns whose numbers decide the decimal mark for the whole file."""
    options: TableOptions

    def column(self, feature: Feature) -> Any:
        """Parse a column into the dtype that the pipeline is given, or raise TableError."""
        name, values = feature.name, self.cells.columns[feature.name]
        if _is_text(values) and feature.is_number:
            values = self._numbers(name)
        elif _is_text(values) and feature.type == "timestamp":
            values = self._times(name)
        elif _is_text(values) and feature.type == "bool":
            values = self._translate(name, _boolean, "true or false")
        elif _is_text(values) and feature.type == "bytes":
            values = values.str.encode("utf-8")
        try:
            cells = cells_of(feature, values)
            if feature.is_number and np.isinf(cells.astype(float)).any():
                raise ValueError("one is infinite")
            return pandas_column(feature, cells)
        except (TypeError, ValueError, OverflowError) as cause:
            raise TableError(
                f"{self.cells.name} does not have {feature.type} values in {name} ({cause}). "
                "Correct that column."
            ) from cause

    def classes(self, name: str, classes: Sequence[Any]) -> pd.Series[Any]:
        """Map each cell of a column to one of `classes`, or raise TableError."""
        listed = ", ".join(map(str, classes[:10]))
        return self._translate(
            name, partial(class_named, classes), f"one of the pipeline's classes ({listed})"
        )

    def _numbers(self, name: str) -> pd.Series[Any]:
        if self._mark == "point" and (plain := self._plain.get(name)) is not None:
            return plain
        reading = MARKS.index(self._mark)

        def read(text: str) -> float | None:
            """As a float, a long whole number would lose its last digits."""
            return int(text) if _WHOLE.fullmatch(text) else read_number(text)[reading]

        return self._translate(name, read, "a number")

    def _times(self, name: str) -> pd.Series[Any]:
        texts = self.cells.columns[name]
        with suppress(ValueError):
            if texts.dropna().str.match(r"\d{4}-").all():
                return pd.to_datetime(texts, format="ISO8601", utc=True)
        read, locate = partial(read_time, zone=UTC), partial(self.cells.place, name)
        distinct = texts.dropna().unique().tolist()
        order = self.options.date_order or infer_date_order(distinct, None, read, locate)
        return self._translate(
            name, lambda text: read(text)[DATE_ORDERS.index(order or "dmy")], "a time"
        )

    def _translate(self, name: str, read: Callable[[Any], Any], what: str) -> pd.Series[Any]:
        codes, texts = pd.factorize(self.cells.columns[name])
        values = [read(text) for text in texts]
        for text, value in zip(texts, values, strict=True):
            if value is None and str(text).casefold() not in _NULLS:
                raise TableError(f"{self.cells.place(name, text)} is not {what}. Correct it.")
        return pd.Series(np.array([*values, None], dtype=object)[codes])

    @cached_property
    def _plain(self) -> dict[str, pd.Series[Any] | None]:
        """The columns that Arrow can cast to numbers, which is faster than parsing each cell."""
        columns = {name: self.cells.columns[name] for name in self.numeric}
        return {name: _plain_numbers(texts) for name, texts in columns.items() if _is_text(texts)}

    @cached_property
    def _mark(self) -> Any:
        names: dict[str, str] = {}
        for name, plain in self._plain.items():
            texts = self.cells.columns[name].dropna()
            if plain is not None:
                texts = texts[texts.str.contains(".", regex=False)]
                decisive = (text for text in texts if not re.fullmatch(_MAY_BE_THOUSANDS, text))
                texts = pd.Series([next(decisive, None), *texts[:1]], dtype=object).dropna()
            names |= dict.fromkeys(texts.unique(), name)

        def locate(text: str) -> str:
            return self.cells.place(names[text], text)

        return self.options.decimal or infer_decimal(names, None, locate) or "point"


def likely_type(values: pd.Series[Any]) -> FeatureType:
    """Infer the type of a column that Feast does not define."""
    known = values.dropna()
    if not _is_text(known):
        kinds: dict[str, FeatureType] = {"boolean": "bool", "integer": "int64", "bytes": "bytes"}
        kind = pd.api.types.infer_dtype(known)
        return "timestamp" if kind.startswith("date") else kinds.get(kind, "float64")
    texts = [text for text in known.unique()[:1000] if text.casefold() not in _NULLS]
    if texts and {text.casefold() for text in texts} <= {"true", "false"}:
        return "bool"
    if texts and all(map(_WHOLE.fullmatch, texts)):
        return "int64"
    return "float64" if all(set(read_number(text)) != {None} for text in texts) else "string"


def class_named(classes: Sequence[Any], label: object) -> Any:
    """Return the class with the label's text or else its meaning, or None."""
    exact = (each for each in classes if str(each) == str(label))
    alike = (each for each in classes if _meaning(each) == _meaning(label))
    return next(chain(exact, alike), None)


def _is_text(values: pd.Series[Any]) -> bool:
    return pd.api.types.infer_dtype(values) == "string"


def _plain_numbers(texts: pd.Series[Any]) -> pd.Series[Any] | None:
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            numbers = pa.array(texts, pa.string(), from_pandas=True).cast(kind)
            return pd.Series(numbers.to_pandas(integer_object_nulls=True))
    return None


def _meaning(label: object) -> object:
    """The same for 1, "1.0", "True" and "yes", and for "Gold" and "gold"."""
    text = str(label).casefold()
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    number = read_number(text)
    return next((each for each in number if each is not None), text)


def _boolean(text: str) -> bool | None:
    meaning = _meaning(text)
    return bool(meaning) if meaning in (0, 1) else None
