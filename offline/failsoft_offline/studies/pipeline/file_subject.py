"""The pipeline study's subject for an adopted model: its pipeline and a labelled file."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.model import repository
from failsoft.workspace.paths import Workspace
from failsoft_offline.adopt.inputs import model_inputs
from failsoft_offline.adopt.labelled import read_for
from failsoft_offline.adopt.pipelines import classes_of, refittable
from failsoft_offline.evaluation.sampling import fixed_sample
from failsoft_offline.studies.errors import StudyError, user_code_errors
from failsoft_offline.studies.pipeline.folds import FOLDS, Shuffled
from failsoft_offline.studies.pipeline.subject import Subject, seeded_pipeline

_FEWEST_ROWS = FOLDS * FOLDS
_FEWEST_OF_A_LABEL = 2 * FOLDS


def file_subject(workspace: Workspace, data: Path, label: str | None, most_rows: int) -> Subject:
    """Read up to `most_rows` of `data`. Raises `StudyError` if they are too few for folds."""
    model = repository.load_model(workspace.model_dir)
    manifest, classes = model.manifest, classes_of(model.pipeline)
    labelled = read_for(model, data, label)
    kept = fixed_sample(len(labelled.rows), most_rows)
    rows, labels = labelled.rows.iloc[kept].reset_index(drop=True), labelled.labels[kept]
    _check_size(data, labels, classes)
    inputs = pd.DataFrame(model_inputs(manifest, rows), columns=list(manifest.inputs))
    text = [column.name for column in manifest.schema.model_columns if column.type == "string"]
    with user_code_errors("The pipeline cannot be copied for fitting again"):
        pipeline = seeded_pipeline(refittable(model.pipeline))
    ids = rows[[key.name for key in manifest.schema.keys if key.name in rows]]
    return Subject(
        pipeline,
        inputs,
        labels,
        "r2" if classes is None else "accuracy" if classes[2:] else "roc_auc",
        Shuffled(labels, classes is not None, _repeated_entities(ids)),
        categorical=tuple(name for name in inputs if name in (*manifest.categories, *text)),
        takes_array=manifest.takes_array,
        positive_index=manifest.positive_index,
        source=data.name,
        share=len(kept) / len(labelled.rows),
    )


def _check_size(data: Path, labels: NDArray[Any], classes: list[Any] | None) -> None:
    if len(labels) < _FEWEST_ROWS:
        raise StudyError(
            f"Folds need at least {_FEWEST_ROWS} rows, and {data.name} has {len(labels)}. "
            "Give --data more rows."
        )
    for each in classes or ():
        if (count := np.count_nonzero(labels == each)) < _FEWEST_OF_A_LABEL:
            raise StudyError(
                f"Folds need at least {_FEWEST_OF_A_LABEL} rows of each label, and {each!r} has "
                f"{count} among the {len(labels):,} rows taken from {data.name}. Give --data more "
                "rows with that label."
            )


def _repeated_entities(ids: pd.DataFrame) -> NDArray[np.intp] | None:
    """Number the rows by the key with most values. None if no id repeats, or ids are too few."""
    if ids.empty:
        return None
    entities, distinct = ids[ids.nunique().idxmax()].factorize()
    is_known = entities >= 0
    if not 2 * FOLDS <= len(distinct) < is_known.sum():
        return None
    return np.where(is_known, entities, len(distinct) + np.arange(len(ids)))
