"""From a pipeline and its rows to a model that the service can load."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from failsoft.model.manifest import Manifest, Model
from failsoft.model.runner import Runner
from failsoft_offline.adoption.errors import AdoptionError
from failsoft_offline.adoption.inputs import missing_sources, model_inputs
from failsoft_offline.adoption.labelled import Labelled
from failsoft_offline.adoption.pipelines import (
    has_names,
    known_categories,
    refittable,
    was_fitted_on_array,
)
from failsoft_offline.adoption.profiling import Profile, check_categories
from failsoft_offline.adoption.trials import Trials
from failsoft_offline.progress import track
from failsoft_offline.reduced import losses, without_views


@dataclass(frozen=True)
class Modelled:
    model: Model
    runner: Runner
    notes: list[str]
    """What its owner should know."""


def build_model(
    pipeline: Any, profile: Profile, training: Labelled | None, provenance: dict[str, Any]
) -> Modelled:
    schema = profile.schema
    categories = known_categories(pipeline, schema.inputs)
    check_categories(schema, categories)
    statistics = profile.statistics(categories)
    typical = {} if training else {name: each.median for name, each in statistics.items()}
    manifest = Manifest(
        schema=schema,
        auto=("snapshot", "reduced", "median") if training else ("snapshot", "reject"),
        statistics=statistics if training else {},
        example=profile.example(categories) | typical,
        categories=categories,
        takes_array=was_fitted_on_array(pipeline),
        training=provenance,
    )
    try:
        trials = Trials(Model(manifest, pipeline))
    except AdoptionError:
        if has_names(pipeline) or manifest.takes_array:
            raise
        # A first step of the owner's making keeps no record of what it was fitted on.
        manifest = replace(manifest, takes_array=True)
        trials = Trials(Model(manifest, pipeline))
    trials.check_rows_are_independent(profile)
    candidates = [column.name for column in schema.columns if column.has_nulls or not training]
    manifest = replace(manifest, nullable=tuple(filter(trials.takes_null, candidates)))
    notes = list(_about_null_text(manifest, trials))
    model = Model(manifest, pipeline)
    if training and (missing := missing_sources(schema, training.rows)) and losses(schema):
        notes.append(
            "There are no reduced models, because the training data lacks what on-demand views "
            f"read: {', '.join(missing)}."
        )
    elif training:
        try:
            reduced = Model(manifest, pipeline, _fit_reduced(model, training))
            return Modelled(reduced, Runner(reduced), notes)
        except Exception as cause:  # Fitting runs the owner's code, which may raise anything.
            notes.append(
                "There are no reduced models, because the pipeline cannot be fitted again with a "
                f"view held at its medians: {str(cause).strip().partition(chr(10))[0][:200]}"
            )
    return Modelled(model, Runner(model), notes)


def _fit_reduced(model: Model, training: Labelled) -> dict[frozenset[str], Any]:
    manifest, reduced = model.manifest, {}
    for lost in track(losses(manifest.schema), "Fitting reduced models"):
        rows = without_views(training.rows, lost, manifest.schema, manifest.statistics)
        with warnings.catch_warnings(action="ignore"):  # About the constant columns.
            reduced[lost] = refittable(model.pipeline)
            reduced[lost].fit(model_inputs(manifest, rows), training.labels)
    return reduced


def _about_null_text(manifest: Manifest, trials: Trials) -> Iterator[str]:
    for column in manifest.schema.columns:
        is_null_text = column.type == "string" and column.has_nulls
        if (
            is_null_text
            and column.name in manifest.nullable
            and trials.tells_none_from_nan(column.name)
        ):
            yield (
                f"A null in {column.name} comes from Feast as None, and the pipeline scores NaN "
                "differently. If it was fitted with NaN there, make it treat None the same."
            )
