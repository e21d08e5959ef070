"""Without a model, "there is no such row" is an answer. Decides when it may be given."""

from dataclasses import replace
from functools import lru_cache

import msgspec
import numpy as np

from failsoft.core.outcomes import OUTCOMES, Source
from failsoft.features.batch import Batch
from failsoft.features.plan import IGNORE_LAG_BEFORE_REJECT, TRY_SNAPSHOT, TRY_STALE, Plan
from failsoft.features.provenance import Provenance, ViewReport
from failsoft.features.resolver import FeatureResolver

FAILURES = ("timeout", "circuit_open", "error")
_TAKES_ANY_ROW = TRY_SNAPSHOT | TRY_STALE | IGNORE_LAG_BEFORE_REJECT


class UnknownRows:
    def __init__(self, resolver: FeatureResolver) -> None:
        self._resolver = resolver
        self._answered = lru_cache(maxsize=256)(self._answer)

    def provenance(self, batch: Batch, resolved: list[Provenance]) -> list[Provenance]:
        """Give a source to each rejected view that the store, or a whole copy, has no row of."""
        resolver = self._resolver
        copy_is_whole = bool(resolver.copy and resolver.copy.is_complete)
        # An `error` from a store that answers is a corrupt row, and so a row that exists.
        store_fails = any(breaker.failure for breaker in resolver.reader.breakers)
        answered = self._answered
        return [
            answered(each, request.plan, copy_is_whole, store_fails) if each.rejected else each
            for request, rows in batch.with_rows()
            for each in resolved[rows]
        ]

    def _answer(
        self, row: Provenance, plan: Plan, copy_is_whole: bool, store_fails: bool
    ) -> Provenance:
        def source_of(position: int, view: str, report: ViewReport) -> Source | None:
            if report.source or report.lookup == "not_found":
                return report.source or "store"
            if report.lookup not in FAILURES:
                return "fill" if report.lookup == "null" else None
            # Under a policy with limits, the copy may have had a row that was too old.
            steps = plan.steps[0, position, OUTCOMES.index(report.lookup)]
            took_any = steps & _TAKES_ANY_ROW == _TAKES_ANY_ROW and np.isinf(plan.max_ages[0])
            is_corrupt = report.lookup == "error" and not store_fails and view not in row.injected
            return "snapshot" if copy_is_whole and took_any and not is_corrupt else None

        views = {
            view: msgspec.structs.replace(report, source=source_of(position, view, report))
            for position, (view, report) in enumerate(row.views.items())
        }
        sources = {report.source for report in views.values()}
        return replace(
            row,
            views=views,
            views_as_json=msgspec.Raw(msgspec.json.encode(views)),
            degraded=sources != {"store"} or bool(row.injected),
            rejected=None in sources,
        )
