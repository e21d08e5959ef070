"""An adopted workspace's trial: its own model meets labelled rows that were held out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import joblib
import msgspec
import numpy as np
import pandas as pd

from failsoft.core.outcomes import Mask
from failsoft.model.manifest import Model
from failsoft.model.repository import load_model
from failsoft.workspace.paths import Workspace
from failsoft_offline.adopt.labelled import read_for
from failsoft_offline.adopt.pipelines import classes_of
from failsoft_offline.evaluation.sampling import fixed_sample
from failsoft_offline.evaluation.train_options import Kind
from failsoft_offline.replay.arms import ReplayError, Training
from failsoft_offline.replay.source import Evidence, Measure

_MOST_ROWS = 50_000


class LabelledFileSource:
    kind: Kind | None = None
    published = Training()

    def __init__(self, workspace: Workspace, data: Path, label: str | None = None) -> None:
        model = load_model(workspace.model_dir)
        manifest = model.manifest
        labelled = read_for(model, data, label)
        if labelled.fingerprint == manifest.training.get("fingerprint"):
            raise ReplayError(
                f"{data} holds the model's training rows, on which every policy would look better "
                "than it is. Give --data labelled rows that were held out."
            )
        self.schema, self.auto = manifest.schema, manifest.auto
        self.fingerprint = joblib.hash((manifest.id, labelled.rows, labelled.labels))
        unused = self._unused_columns(labelled.rows, data)
        nullable = (*manifest.nullable, *unused)
        self._model = replace(model, manifest=msgspec.structs.replace(manifest, nullable=nullable))

        kept = fixed_sample(len(labelled.rows), _MOST_ROWS)
        rows = labelled.rows.iloc[kept].reset_index(drop=True).assign(**dict.fromkeys(unused))
        classes = classes_of(model.pipeline) or []
        if len(classes) == 2 and manifest.positive_index == 0:
            classes.reverse()  # The judges take the class at position 1 as the positive one.
        labels = np.asarray(labelled.labels)[kept]
        if classes and len(pd.unique(labels)) < 2:
            raise ReplayError(
                f"Every row of {data} has the label {labels[0]}, so scores cannot be judged by it. "
                "Give --data rows with each label."
            )
        measure: Measure = "error_rate" if classes[2:] else "ap" if classes else "rmse"
        ids = rows[[key.name for key in self.schema.keys if key.name in rows]]
        self.evidence = Evidence(
            rows=rows,
            labels=(pd.Index(classes).get_indexer(labels) if classes else labels).astype(float),
            months=np.zeros(len(rows), dtype=np.intp),
            customers=list(map(str, ids.itertuples(index=ids.empty, name=None))),
            parts={"test": np.ones(len(rows), dtype=bool)},
            measure=measure,
            about={
                "file": data.name,
                "model": manifest.id,
                "positive": str(classes[1]) if measure == "ap" else None,
                "share": len(kept) / len(labelled.rows),
            },
        )

    def models(self, wanted: Mapping[Training, bool], seed: int) -> Iterator[Model]:
        return (self._model for _ in wanted)

    def new_customers(self) -> Mask:
        raise ReplayError(
            "The scenario `new` needs a shop's orders to tell who is new. Use `row` instead."
        )

    def drawn(self, rate: float, seed: int) -> Mask:
        count = len(self.evidence.rows)
        return np.random.default_rng(seed).permutation(count) < round(rate * count)

    def rows_as_they_were(self, days_earlier: int) -> pd.DataFrame:
        raise ReplayError(
            "A labelled file does not say what its rows held earlier, so an adopted model is "
            "replayed without a snapshot. Leave out --snapshot-age."
        )

    def _unused_columns(self, rows: pd.DataFrame, data: Path) -> list[str]:
        """The schema's columns that the file lacks, which the model must have no use for."""
        schema = self.schema
        used = {
            *schema.inputs,
            *(name for view in schema.on_demand for name in view.reads.values()),
        }
        columns = (*schema.columns, *schema.key_inputs.values())
        absent = [column.name for column in columns if column.name not in rows]
        if needed := [name for name in absent if name in used]:
            raise ReplayError(
                f"{data} lacks {', '.join(needed)}. A replay computes on-demand features as the "
                "service does, so add the columns that they are computed from."
            )
        return absent
