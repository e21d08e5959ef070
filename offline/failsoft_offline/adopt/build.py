"""Builds a model that the service can load from a user's pipeline and its rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from failsoft.model.column_names import contradiction
from failsoft.model.manifest import ADOPTED_AUTO, Manifest, Model
from failsoft.model.runner import Runner
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.labelled import Labelled
from failsoft_offline.adopt.pipeline_checks import PipelineChecks
from failsoft_offline.adopt.pipelines import (
    category_inputs,
    has_names,
    inputs_fitted_with_none,
    known_categories,
    was_fitted_on_array,
)
from failsoft_offline.adopt.positive_class import PositiveClass
from failsoft_offline.adopt.profiling import Profile, check_categories, marked
from failsoft_offline.adopt.reduced import with_reduced
from failsoft_offline.evaluation.reduced import losses


@dataclass(frozen=True)
class BuiltModel:
    model: Model
    runner: Runner
    notes: list[str]
    """For `adopt` to print."""


def build_model(
    pipeline: Any,
    profile: Profile,
    training: Labelled | None,
    provenance: dict[str, Any],
    positive: PositiveClass,
    threshold: float | None,
) -> BuiltModel:
    """Find a manifest that the pipeline scores with, check it, and fit the reduced models."""
    if threshold is not None and any(key.name == "decision" for key in profile.schema.keys):
        raise AdoptionError(
            "The key decision has the name of the field that a threshold adds to each answer. "
            "Give it another in a feature service, with with_join_key_map()."
        )
    manifests = _candidates(pipeline, profile, bool(training), provenance, positive)
    checks = _first_that_scores(pipeline, manifests)
    if cause := contradiction(pipeline, checks.manifest):
        raise AdoptionError(
            f"The model would give wrong scores: {cause}. Give --features in the fitted order."
        )
    schema = checks.manifest.schema
    if texts := [it.name for it in schema.columns if checks.takes_only_nan_for_null_text(it)]:
        schema = marked(schema, texts, given_as="text_with_nan")
        checks = PipelineChecks(Model(replace(checks.manifest, schema=schema), pipeline))
    checks.check_rows_are_independent(profile)
    maybe_null = [column.name for column in schema.columns if column.has_nulls or not training]
    nullable = tuple(filter(checks.takes_null, maybe_null))
    manifest = replace(checks.manifest, nullable=nullable, threshold=threshold)
    notes = list(_null_text_notes(pipeline, manifest, checks))
    model = Model(manifest, pipeline)
    # The snapshot cannot show how a score depends on what only requests supply.
    if losses(schema) and (training or not schema.request_inputs):
        try:
            model = with_reduced(model, checks, training.rows if training else None, profile.frames)
        except AdoptionError as cause:
            notes.append(f"There are no reduced models. {cause}")
    return BuiltModel(model, Runner.load(model), notes)


def _candidates(
    pipeline: Any,
    profile: Profile,
    has_training: bool,
    provenance: dict[str, Any],
    positive: PositiveClass,
) -> Iterator[Manifest]:
    """Yield the manifests to try, most likely first, for what the pipeline does not record."""
    inputs = profile.schema.inputs
    schema = marked(profile.schema, category_inputs(pipeline, inputs), given_as="category")
    profile, categories = (
        Profile(schema, profile.columns, profile.frames),
        known_categories(pipeline, inputs),
    )
    check_categories(schema, categories)
    # A custom first step does not record what it was fitted on.
    is_known = has_names(pipeline) or was_fitted_on_array(pipeline)
    for takes_array in [not has_names(pipeline)] if is_known else [False, True]:
        for seen in (False, True):  # An encoder behind such a step knows 2 and 3, but not 2.5.
            statistics = profile.statistics(categories, seen=seen)
            typical = {} if has_training else {name: it.median for name, it in statistics.items()}
            yield Manifest(
                schema=schema,
                auto=ADOPTED_AUTO if has_training else ("snapshot", "reject"),
                statistics=statistics if has_training else {},
                example=profile.example(categories) | typical,
                categories=categories,
                takes_array=takes_array,
                positive_index=positive.position,
                positive_class=positive.label,
                training=provenance,
            )


def _first_that_scores(pipeline: Any, manifests: Iterable[Manifest]) -> PipelineChecks:
    refusals = []
    for manifest in manifests:
        try:
            return PipelineChecks(Model(manifest, pipeline))
        except AdoptionError as refusal:
            refusals.append(refusal)
    raise refusals[1]  # On a DataFrame if that is possible, and with values that were seen.


def _null_text_notes(pipeline: Any, manifest: Manifest, checks: PipelineChecks) -> Iterator[str]:
    in_doubt = set(manifest.nullable) - set(inputs_fitted_with_none(pipeline, manifest.inputs))
    for column in manifest.schema.columns:
        is_null_text = column.type == "string" and column.has_nulls
        if is_null_text and column.name in in_doubt and checks.tells_none_from_nan(column.name):
            yield (
                f"A null in {column.name} comes from Feast as None, and the pipeline scores NaN "
                "differently. If it was fitted with NaN there, make it treat None the same."
            )
