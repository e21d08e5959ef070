"""The replay source of an adopted model: the model as it is, and a file of held-out rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import joblib
import msgspec
import numpy as np
import pandas as pd

from failsoft.core.outcomes import Mask
from failsoft.core.schema import Schema
from failsoft.errors import FailsoftError
from failsoft.model.manifest import Model
from failsoft.model.repository import load_model
from failsoft.workspace.paths import Workspace
from failsoft_offline.adopt.labelled import read_for
from failsoft_offline.adopt.pipelines import classes_of
from failsoft_offline.evaluation.sampling import fixed_sample
from failsoft_offline.feast_repo.offline_rows import Frames
from failsoft_offline.replay.arms import ReplayError, Training
from failsoft_offline.replay.past_rows import PastRows, event_times
from failsoft_offline.replay.source import Dataset, Measure, ReplaySource

_MOST_ROWS = 50_000


@dataclass(frozen=True, kw_only=True)
class LabelledFileSource(ReplaySource):
    model: Model
    past: PastRows | None

    @classmethod
    def load(cls, workspace: Workspace, data: Path, label: str | None = None) -> Self:
        """Read `data`. Raises `ReplayError` if it is the training file, or has only one class."""
        model = load_model(workspace.model_dir)
        manifest = model.manifest
        labelled = read_for(model, data, label)
        fingerprints = labelled.fingerprint, labelled.fingerprint_without_labels
        if manifest.training.get("fingerprint") in fingerprints:
            raise ReplayError(
                f"{data} holds the model's training rows, on which every policy would look better "
                "than it is. Give --data labelled rows that were held out."
            )
        schema, unused = manifest.schema, _unused_columns(manifest.schema, labelled.rows, data)
        kept = fixed_sample(len(labelled.rows), _MOST_ROWS)
        rows = labelled.rows.iloc[kept].reset_index(drop=True).assign(**dict.fromkeys(unused))
        classes = classes_of(model.pipeline) or []
        if len(classes) == 2 and manifest.positive_index == 0:
            classes.reverse()  # The metrics take the class at position 1 as the positive one.
        labels = np.asarray(labelled.labels)[kept]
        if classes and len(pd.unique(labels)) < 2:
            raise ReplayError(
                f"Every row of {data} has the label {labels[0]}, so scores cannot be judged by it. "
                "Give --data rows with each label."
            )
        measure: Measure = "error_rate" if classes[2:] else "ap" if classes else "rmse"
        ids = rows[[key.name for key in schema.keys if key.name in rows]]
        try:
            dated = labelled.rows.assign(**event_times(manifest, data))
            timed = dated.iloc[kept].reset_index(drop=True).assign(**dict.fromkeys(unused))
            past, no_past = PastRows.load(workspace, manifest, timed), None
        except FailsoftError as error:
            past, no_past = None, str(error)
        dataset = Dataset(
            rows=rows,
            labels=(pd.Index(classes).get_indexer(labels) if classes else labels).astype(float),
            months=np.zeros(len(rows), dtype=np.intp),
            entity_ids=list(map(str, ids.itertuples(index=ids.empty, name=None))),
            parts={"test": np.ones(len(rows), dtype=bool)},
            measure=measure,
            about={
                "file": data.name,
                "model": manifest.id,
                "positive": str(classes[1]) if measure == "ap" else None,
                "share": len(kept) / len(labelled.rows),
                "max_lags": manifest.max_lags,
                "no_past": no_past,
            },
        )
        relaxed = msgspec.structs.replace(manifest, nullable=(*manifest.nullable, *unused))
        return cls(
            schema=schema,
            dataset=dataset,
            auto=manifest.auto,
            fingerprint=joblib.hash(
                (
                    manifest.id,
                    manifest.max_lags,
                    labelled.rows,
                    labelled.labels,
                    past and past.fingerprint,
                )
            ),
            usual_views=tuple(view.name for view in schema.views),
            kind=None,
            published=Training(),
            model=replace(model, manifest=relaxed),
            past=past,
            past_ages=past.ages if past else (),
        )

    def models(self, wanted: Mapping[Training, bool], seed: int) -> Iterator[Model]:
        return (self.model for _ in wanted)

    def new_customers(self) -> Mask:
        raise ReplayError(
            "The scenario `new` needs a shop's orders to tell who is new. Use `row` instead."
        )

    def random_rows(self, rate: float, seed: int) -> Mask:
        count = len(self.dataset.rows)
        return np.random.default_rng(seed).permutation(count) < round(rate * count)

    def snapshot_rows(self, age_days: float) -> Frames:
        if not age_days:
            return {view.name: self.dataset.rows for view in self.schema.views}
        if self.past is None:
            raise ReplayError(
                f"{self.dataset.about['no_past']} An older snapshot takes each row's ids and "
                "event_timestamp, and the views' history. Leave out --snapshot-age, or add them."
            )
        return self.past.at(age_days)


def _unused_columns(schema: Schema, rows: pd.DataFrame, data: Path) -> list[str]:
    """List the schema's columns that the file lacks. It is an error if the model needs one."""
    used = {*schema.inputs, *(name for view in schema.on_demand for name in view.reads.values())}
    columns = (*schema.columns, *schema.key_inputs.values())
    absent = [column.name for column in columns if column.name not in rows]
    if needed := [name for name in absent if name in used]:
        raise ReplayError(
            f"{data} lacks {', '.join(needed)}. A replay computes on-demand features as the "
            "service does, so add the columns that they are computed from."
        )
    return absent
