"""Converts between `Columns` and the DataFrame or matrix that a step gives, for a compiled tail."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from failsoft.core.columns import Columns
from failsoft.core.frames import frame_of
from failsoft.core.schema import Feature, FeatureType
from failsoft.model.compile.graph import UnsupportedError

_MOST_COLUMNS = 2000
"""A sparse matrix is made dense, which would be slower than its library for a wider one."""


@dataclass(frozen=True)
class Layout:
    """The form of a step's output. A tail is compiled for one, and runs as it is for any other."""

    kind: Literal["frame", "array", "sparse"]
    names: tuple[Any, ...] | None
    features: tuple[Feature, ...]
    dtypes: tuple[str, ...]
    """By column. A library may compute in fewer bits on a narrow dtype, or on whole numbers."""

    @classmethod
    def of(cls, output: Any) -> Self:
        if np.ndim(output) != 2 or np.shape(output)[1] > _MOST_COLUMNS:
            raise UnsupportedError("gives no table, or a very wide one")
        if isinstance(output, pd.DataFrame):
            own = output.dtypes.tolist()
            features = tuple(_feature(*each) for each in enumerate(own))
            return cls("frame", tuple(output.columns), features, tuple(it.str for it in own))
        is_sparse = sparse.issparse(output)
        # XGBoost tells a zero that is stored from one that is left out.
        if not (output.data.all() if is_sparse else isinstance(output, np.ndarray)):
            raise UnsupportedError("gives a table that cannot be read")
        features = _array_features(output.shape[1], output.dtype)
        dtypes = (output.dtype.str,) * len(features)
        return cls("sparse" if is_sparse else "array", None, features, dtypes)

    def columns_of(self, output: Any) -> Columns:
        if self.kind != "frame" and output.dtype != object:
            dense = output.toarray() if self.kind == "sparse" else output
            return Columns(self.features, np.asarray(dense.T, np.float64))
        cells = np.asarray(output, object).T
        return Columns.empty(self.features, len(output)).with_cells(enumerate(cells))

    def output_of(self, values: Columns) -> Any:
        """The opposite of `columns_of`. A value that its column's dtype cannot hold is changed."""
        frame = frame_of(values, dict.fromkeys((it.name for it in self.features), 0))
        for feature, dtype in zip(self.features, self.dtypes, strict=True):
            if not (feature.is_text or feature.given_as):
                numbers = frame[feature.name].fillna(0 if feature.is_whole else np.nan)
                with np.errstate(all="ignore"):
                    frame[feature.name] = numbers.to_numpy().astype(dtype)
        if self.kind == "frame":
            return frame.set_axis(list(self.names or ()), axis=1)
        return sparse.csr_matrix(frame.to_numpy()) if self.kind == "sparse" else frame.to_numpy()


@lru_cache(maxsize=16)
def _array_features(width: int, dtype: Any) -> tuple[Feature, ...]:
    return tuple(_feature(place, dtype) for place in range(width))


def _feature(place: int, dtype: Any) -> Feature:
    name = f"column {place + 1}"
    if isinstance(dtype, pd.CategoricalDtype):
        is_number = dtype.categories.dtype.kind in "iu"
        return Feature(name, "int64" if is_number else "string", given_as="category")
    if not isinstance(dtype, np.dtype) or dtype.kind not in _TYPES:
        raise UnsupportedError(f"gives a column of the dtype {dtype}")
    return Feature(name, "float32" if dtype == np.float32 else _TYPES[dtype.kind])


_TYPES: dict[str, FeatureType] = {
    "f": "float64",
    "i": "int64",
    "u": "int64",
    "b": "bool",
    "O": "string",
}
