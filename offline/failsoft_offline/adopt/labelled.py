"""Reads a file of labelled rows into a schema's columns."""

import hashlib
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.core.schema import Feature, OnDemandView, Schema, View
from failsoft.model.manifest import Model
from failsoft_offline.adopt.inputs import missing_sources
from failsoft_offline.adopt.pipelines import classes_of
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.named_columns import Cells, HeaderChoices, read_cells
from failsoft_offline.tabular.options import TableOptions
from failsoft_offline.tabular.parsing import Parser


@dataclass(frozen=True)
class Labelled:
    rows: pd.DataFrame
    """The schema's columns and keys that the file has, which are enough for the pipeline."""
    labels: NDArray[Any]
    """Shape (n_rows,). Values of the pipeline's classes, or floats for a regressor.

    Empty if the file was read without a label.
    """
    fingerprint: str
    """A hash of the values, independent of their order and of the file's format."""
    fingerprint_without_labels: str

    def spelled_like(self, known: Mapping[str, Iterable[object]]) -> Self:
        """Replace each text with the `known` one that differs only in spaces or Unicode form."""
        rows = self.rows.copy()
        for name in known.keys() & set(rows.columns):
            texts = {each for each in known[name] if isinstance(each, str)}
            if unknown := [it for it in set(rows[name]) - texts if isinstance(it, str)]:
                by_normal_form = {_normalized(it): it for it in sorted(texts)}
                meant = {it: by_normal_form.get(_normalized(it), it) for it in unknown}
                rows[name] = _respelled(rows[name], meant)
        return replace(self, rows=rows)


def read_for(model: Model, path: Path, label: str | None = None) -> Labelled:
    """Read a file with the options, and by default the label, of the model's training data."""
    schema, training = model.manifest.schema, model.manifest.training
    if not (label := label or training.get("label")):
        raise TableError(
            "The model was adopted without --label, so the label's column is unknown. "
            "Name it with --label."
        )
    options = msgspec.convert(training.get("read_as", {}), TableOptions)
    cells = read_cells(path, headers_for(schema, label), options.encoding)
    labelled = labelled_from(cells, schema, label, classes_of(model.pipeline), options)
    known = {name: each.categories or () for name, each in model.manifest.statistics.items()}
    return labelled.spelled_like({**known, **model.manifest.categories})


def headers_for(schema: Schema, label: str | None) -> HeaderChoices:
    """List each column's accepted headers: the model's name, and Feast's short and full names."""
    names = [*(key.name for key in schema.keys), *(it.name for it in schema.model_columns)]
    names = [label, *names] if label else names
    headers = {name: [name] for name in names}
    views: list[View | OnDemandView] = [*schema.views, *schema.on_demand]
    features = [(view.name, feature) for view in views for feature in view.features]
    short_names = [feature.feast_name for _, feature in features]
    for view, feature in features:
        headers[feature.name].append(f"{view}__{feature.feast_name}")
        if short_names.count(feature.feast_name) == 1 and feature.feast_name not in names:
            headers[feature.name].append(feature.feast_name)
    return headers


def labelled_from(
    cells: Cells,
    schema: Schema,
    label: str | None,
    classes: Sequence[Any] | None,
    options: TableOptions,
) -> Labelled:
    _check_complete(cells, schema, label)
    keys = [Feature(key.name, key.type) for key in schema.keys]
    known = {each.name: each for each in (*keys, *schema.model_columns)}
    columns = [column for name, column in known.items() if name in cells.columns and name != label]
    numeric = [column.name for column in columns if column.is_number]
    parser = Parser(cells, numeric if classes or not label else [*numeric, label], options)
    rows = pd.DataFrame({column.name: parser.column(column) for column in columns})
    features = rows.drop(columns=[key.name for key in schema.keys], errors="ignore")
    without_labels = _fingerprint(features)
    if not label:
        return Labelled(rows, np.empty(0), without_labels, without_labels)
    labels = parser.classes(label, classes) if classes else pd.Series(parser.column(Feature(label)))
    if labels.hasnans:
        raise TableError(
            f"{cells.name}, row {cells.columns.index[labels.isna()][0]}: {label} is empty. "
            "Give every row a label, or remove the row."
        )
    labels = labels.infer_objects()
    fingerprint = _fingerprint(features.assign(**{label: labels}))
    return Labelled(rows, labels.to_numpy(), fingerprint, without_labels)


def _check_complete(cells: Cells, schema: Schema, label: str | None) -> None:
    if label in schema.inputs:
        raise TableError(f"{label} is an input of the pipeline. Name the label with --label.")
    needed = [label, *schema.inputs] if label else list(schema.inputs)
    if not missing_sources(schema, cells.columns):
        computable = {each.name for view in schema.on_demand for each in view.features}
        needed = [name for name in needed if name not in computable]
    if missing := [name for name in needed if name not in cells.columns]:
        raise TableError(
            f"{cells.name} has no column for {', '.join(missing)}. It needs a header row, with "
            f"{'the label and ' if label else ''}each of the pipeline's inputs."
        )
    if cells.columns.empty:
        raise TableError(f"{cells.name} has no rows under its header. Give a file with rows.")


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip()


def _respelled(cells: pd.Series[Any], spellings: Mapping[str, str | None]) -> pd.Series[Any]:
    return pd.Series([spellings.get(cell, cell) for cell in cells], cells.index, object)


def _hashable(cell: object) -> object:
    return cell if isinstance(cell, Hashable) else repr(cell)


def _fingerprint(table: pd.DataFrame) -> str:
    # Saving a float as text may change its last digits.
    coarse = table.astype(dict.fromkeys(table.select_dtypes("float").columns, "float32"))
    for name in coarse.select_dtypes("object"):
        coarse[name] = pd.Series(list(map(_hashable, coarse[name])), coarse.index, object)
        texts = [each for each in coarse[name].unique() if isinstance(each, str)]
        coarse[name] = _respelled(coarse[name], {text: _normalized(text) or None for text in texts})
    hashes = pd.util.hash_pandas_object(coarse[sorted(coarse.columns)], index=False)
    return hashlib.sha256(np.sort(hashes.to_numpy()).tobytes()).hexdigest()[:16]
