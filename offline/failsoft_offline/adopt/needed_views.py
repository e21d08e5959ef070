"""Finds a model's views by its column names, where no feature service is named."""

from collections.abc import Collection, Sequence
from typing import Any

from feast.repo_config import RepoConfig

from failsoft.model.column_names import lightgbm_spelling
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.feature_service import FeatureService, registered_objects


def service_for(
    config: RepoConfig, inputs: Sequence[str], among: Collection[str] | None = None
) -> FeatureService:
    """The views that hold some of `inputs`, out of all views or those named in `among`."""
    views, services = registered_objects(config)
    views = [view for view in views if among is None or view.name in among]
    needed: set[str] = set()
    for name in inputs:
        holders = [view for view in views if _holds(view.name, view.features, name)]
        # Views that are only for training often repeat a served view's features.
        needed.update(view.name for view in [*filter(_is_served, holders)] or holders)
        for service in () if holders or among else services:
            projections = service.feature_view_projections
            if any(_holds(each.name_to_use(), each.features, name) for each in projections):
                raise AdoptionError(
                    f"Only a feature service gives a feature the name {name}. "
                    f"Give --feature-service {service.name}."
                )
    if not needed:
        raise AdoptionError(
            f"No view of the project {config.project} has any of the model's columns, such as "
            f"{', '.join(inputs[:8])}. Fit the model on the features' names in Feast."
        )
    return FeatureService.of_views(config, sorted(needed))


def _holds(view: str, fields: Sequence[Any], name: str) -> bool:
    prefixes = ("", f"{view}__", f"{view}:")
    names = {prefix + field.name for field in fields for prefix in prefixes}
    return name in names or name in map(lightgbm_spelling, names)


def _is_served(view: Any) -> bool:
    is_on_demand = hasattr(view, "source_request_sources")
    return is_on_demand or (view.online and view.enabled)
