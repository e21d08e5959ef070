"""Policies for features that no model takes."""

from collections.abc import Mapping
from dataclasses import dataclass

from failsoft.catalog.catalog import Catalog
from failsoft.catalog.selection import Selection
from failsoft.core.cells import Cell
from failsoft.core.fills import Statistics
from failsoft.core.policy import Policy, Step
from failsoft.core.schema import View
from failsoft.errors import PolicyError
from failsoft.features.plan import Plan
from failsoft.model.manifest import Manifest
from failsoft.scoring.policies import Policies

AUTO_STEPS: tuple[Step, ...] = ("snapshot", "stale", "reject")


@dataclass(frozen=True)
class NoModel:
    """What `Policies` needs of a model. It takes any value."""

    manifest: Manifest
    catalog: Catalog
    stuck_calls = 0
    is_compiled = False
    obstacle = None

    @classmethod
    def of(cls, catalog: Catalog, statistics: dict[str, Statistics] | None = None) -> NoModel:
        manifest = Manifest(
            id="none",
            schema=catalog.schema,
            auto=AUTO_STEPS,
            statistics=statistics or {},
            libraries={},
        )
        return cls(manifest, catalog)

    def error_for(self, cells: dict[str, Cell]) -> None:
        return None


class FeaturePolicies(Policies):
    def _fills(
        self, step: Step, view: View, constants: Mapping[str, Cell], is_configured: bool
    ) -> Mapping[str, Cell]:
        try:
            return super()._fills(step, view, constants, is_configured)
        except PolicyError:
            if step == "constant":
                raise
            raise PolicyError(
                f"`{step}` needs a model's training statistics for {view.name}. "
                "Use `constant`, `nan` or `reject`."
            ) from None


class SelectedPolicies(FeaturePolicies):
    """For one selection. A policy names the catalog's views, and applies to their aliases too."""

    def __init__(
        self, whole: NoModel, selection: Selection, definitions: Mapping[str, Policy], default: str
    ) -> None:
        """`whole` has all of the catalog's views."""
        part = NoModel.of(Catalog(schema=selection.schema), whole.manifest.statistics)
        super().__init__(part, definitions, default)
        self._whole, self._selection = whole.catalog.schema, selection
        self.default = self._named(default)

    def _named(self, name: str) -> Plan:
        if name not in self.definitions:
            known = ", ".join(self.definitions)
            raise PolicyError(f"There is no policy {name[:80]!r}. Use one of: {known}.")
        return self._plan(self.definitions[name], is_configured=False)

    def _plan(self, policy: Policy, is_configured: bool) -> Plan:
        known = {*self._whole.column_index, *(view.name for view in self._whole.views)}
        if unknown := {*policy.views, *policy.constants} - known:
            raise PolicyError(
                f"There is no view or feature {min(unknown)[:80]!r}. Name a feature as in "
                f"{self._whole.columns[0].name}."
            )
        views, constants = {}, {}
        for view, origin in zip(self._selection.schema.views, self._selection.origins, strict=True):
            if origin.name in policy.views:
                views[view.name] = policy.views[origin.name]
            names = {feature.feast_name: feature.name for feature in origin.features}
            for feature in view.features:
                if (name := names[feature.feast_name]) in policy.constants:
                    constants[feature.name] = policy.constants[name]
        narrowed = policy.model_copy(update={"views": views, "constants": constants})
        return super()._plan(narrowed, is_configured)
