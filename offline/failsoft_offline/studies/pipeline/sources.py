"""The subject of a workspace: a shop's own history, or an adopted model and a labelled file."""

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
from failsoft_offline.evaluation.train_options import Kind
from failsoft_offline.shop.features import CUTOFF, FEATURES, LABEL
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.models import make_pipeline
from failsoft_offline.shop.training import check_enough, load_history
from failsoft_offline.studies.errors import StudyError, owners_code
from failsoft_offline.studies.pipeline.folds import FOLDS, ByTime, Shuffled
from failsoft_offline.studies.pipeline.measures import measure_for
from failsoft_offline.studies.pipeline.subject import Subject, for_study

_FEWEST_ROWS = FOLDS * FOLDS
_FEWEST_OF_A_LABEL = 2 * FOLDS


def shop_subject(shop: Shop, most_rows: int) -> Subject:
    """The kind of model that is published, or boosting if none is yet. It learns without gaps."""
    history = load_history(shop, most_rows=most_rows)
    rows, split, models = history.rows, history.split, shop.workspace.model_dir
    check_enough(history.at(split.train), history.at(split.test))
    is_trained = (models / repository.MANIFEST).exists()
    kind: Kind = repository.current_manifest(models).training["model"] if is_trained else "boosting"
    months = rows[CUTOFF].dt.tz_convert(None).to_numpy().astype("datetime64[M]")
    return Subject(
        for_study(make_pipeline(kind, FEATURES)),
        rows[list(FEATURES)],
        rows[LABEL].to_numpy(int),
        "ap",
        ByTime(months, len(split.test)),
        months=months.astype(np.int64),
        source=f"the shop's history, with its {kind} model",
        share=history.share,
    )


def adopted_subject(workspace: Workspace, data: Path, label: str | None, most_rows: int) -> Subject:
    model = repository.load_model(workspace.model_dir)
    manifest, classes = model.manifest, classes_of(model.pipeline)
    labelled = read_for(model, data, label)
    kept = fixed_sample(len(labelled.rows), most_rows)
    rows, labels = labelled.rows.iloc[kept].reset_index(drop=True), labelled.labels[kept]
    _check_size(data, labels, classes)
    inputs = pd.DataFrame(model_inputs(manifest, rows), columns=list(manifest.inputs))
    text = [column.name for column in manifest.schema.model_columns if column.type == "string"]
    with owners_code("The pipeline cannot be copied for fitting again"):
        pipeline = for_study(refittable(model.pipeline))
    ids = rows[[key.name for key in manifest.schema.keys if key.name in rows]]
    return Subject(
        pipeline,
        inputs,
        labels,
        measure_for(classes),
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
    """By the key with most values. None if no id repeats, or if there are too few to fold."""
    if ids.empty:
        return None
    entities, distinct = ids[ids.nunique().idxmax()].factorize()
    is_known = entities >= 0
    if not 2 * FOLDS <= len(distinct) < is_known.sum():
        return None
    return np.where(is_known, entities, len(distinct) + np.arange(len(ids)))
