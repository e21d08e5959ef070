"""Copies an on-demand view from the registry, so that the service can run it without one."""

import re

from feast.protos.feast.core.OnDemandFeatureView_pb2 import OnDemandFeatureView as Proto

from failsoft.core.schema import OnDemandView
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.feature_service import Projected


def check_computable(view: Projected) -> None:
    definition = view.definition
    flaws = {
        "is computed as it is written to the store": definition.write_to_online_store,
        "aggregates over the rows of a request": definition.aggregations,
        f"has the mode {definition.mode}": definition.mode not in ("pandas", "python"),
        "reads another on-demand view": any(source.is_on_demand for source in view.sources),
        "is disabled": not definition.enabled,
    }
    for flaw, is_present in flaws.items():
        if is_present:
            raise AdoptionError(
                f"The on-demand view {view.name} {flaw}. failsoft runs pandas and Python functions "
                "of one row's stored features and request, so make it one, or store its features."
            )


def mentions(view: Projected, name: str) -> bool:
    """Whether the view's function contains a column's name, short or full."""
    source = view.definition.feature_transformation.udf_string
    return bool(re.search(rf"(\b|__){re.escape(name)}\b", source))


def source_code(view: OnDemandView) -> str:
    spec = Proto.FromString(view.definition).spec
    return str(spec.feature_transformation.user_defined_function.body_text)
