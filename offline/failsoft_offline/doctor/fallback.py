"""Compares the rows that an outage would fall back on with the online store's."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from feast import FeatureView
from feast.repo_config import RepoConfig

from failsoft.core.outcomes import Mask
from failsoft.core.schema import Schema, View
from failsoft.errors import FailsoftError, StoreError
from failsoft.features.live.copy import LiveCopy
from failsoft.features.snapshot import CopiedRows, Snapshot
from failsoft.model.manifest import Manifest
from failsoft.runtime.loader import Loader
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.doctor.findings import Checkable, Finding
from failsoft_offline.doctor.samples import NEARLY_ALL, Sample
from failsoft_offline.doctor.store_sample import listed_ids, store_sample
from failsoft_offline.feast_repo.offline_rows import is_pushed
from failsoft_offline.reports.formatting import duration


@dataclass(frozen=True)
class FallbackCheck:
    app: Checkable
    config: RepoConfig
    manifest: Manifest
    views: Mapping[str, FeatureView]
    sources: Mapping[str, Sample | None]
    """Each view's sample of its offline source."""
    now: float

    def missing_limits(self) -> Iterator[Finding]:
        """Only a model that was adopted before limits were measured has a pushed view without."""
        for view in self.manifest.schema.views:
            if is_pushed(self.views.get(view.name)) and self._limit(view) is None:
                text = (
                    "It is pushed and has no limit on lag, so an outage would use its rows however "
                    f"old they are. Run {self.app.remedies.publish}, which measures one."
                )
                yield Finding(view.name, "wrong", text)

    def against_store(self, snapshot: Snapshot) -> Iterator[Finding]:
        for view in self.manifest.schema.views:
            with suppress(StoreError):  # The checks of the store report it.
                yield from self._compare(snapshot, view)

    def _compare(self, snapshot: Snapshot, view: View) -> Iterator[Finding]:
        own = Schema(self.manifest.schema.keys, (view,), ())
        source, pushed = self.sources.get(view.name), is_pushed(self.views.get(view.name))
        ids = [*(zip(*source.ids, strict=True) if source else ())]
        ids += listed_ids(self.config, own) if pushed or not source else []
        if (store := store_sample(self.config, own, ids, self._forgotten, self.now)) is None:
            if pushed:
                text = f"No row of {view.name} was found in the store to compare it with."
                yield Finding("snapshot", "note", text)
            return
        rows = snapshot.read(own, store.ids)
        if not (behind := _is_behind(store, rows)).any():
            return
        text = f"Its copy of {view.name} is behind the online store in {store.share(behind)}."
        lags = np.where(np.isnan(rows.seen), self.now - rows.times, time.time() - rows.seen)
        lag, limit = np.nanmax(lags[0, behind], initial=0), self._limit(view)
        if self._live_copy_has(store):
            yield Finding("snapshot", "note", f"{text} The live copy has the store's values.")
        elif not self.app.settings.refresh_seconds and pushed:
            text += " Nothing copies its pushes. Set refresh_seconds above 0."
            yield Finding("snapshot", "wrong", text)
        elif limit and lag <= limit:
            text += (
                f" That is within its limit on lag, {duration(limit)}, and `failsoft serve` keeps "
                "a live copy."
            )
            yield Finding("snapshot", "note", text)
        else:
            text += (
                " No live copy here has those rows. Run `failsoft snapshot`, or `failsoft serve`."
            )
            yield Finding("snapshot", "wrong", text)

    def _limit(self, view: View) -> float | None:
        policy = self.app.settings.named_policies[self.app.settings.policy]
        return policy.max_lag_of(view.name) or self.manifest.max_lags.get(view.name)

    def _live_copy_has(self, store: Sample) -> bool:
        """Pushes may arrive between the two reads, so a few rows may differ."""
        if (copy := self._live_copy) is None:
            return False
        copy.refresh()
        rows = copy.read(store.schema, store.ids, self._forgotten)
        copy.close()
        return rows is not None and bool(np.mean(~_is_behind(store, rows)) >= NEARLY_ALL)

    @cached_property
    def _live_copy(self) -> LiveCopy | None:
        with suppress(FailsoftError):  # Other checks report why the workspace does not load.
            return Loader.load(self.app.workspace, {}, None).scorer.resolver.copy
        return None

    @cached_property
    def _forgotten(self) -> Forgotten:
        return Forgotten.of(self.app.workspace)


def _is_behind(store: Sample, copied: CopiedRows) -> Mask:
    """Where the copy has no row, or an older one with other values."""
    found = store.compare(copied.values, copied.times[0])
    return np.asarray(found.missing | ((copied.times[0] < store.times) & found.unlike.any(axis=0)))
