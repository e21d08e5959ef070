"""Checks the snapshot against the model and the offline source."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from failsoft.core.schema import Schema
from failsoft.errors import SnapshotError
from failsoft.features.snapshot import Snapshot
from failsoft_offline.doctor.findings import Finding, moment
from failsoft_offline.doctor.samples import Sample

_AGAIN = "Run `failsoft snapshot`."


def check_snapshot(
    path: Path,
    schema: Schema,
    samples: Sequence[Sample],
    now: float,
    against_store: Callable[[Snapshot], Iterable[Finding]] | None,
) -> list[Finding]:
    """`against_store` runs if nothing else is wrong. It is None if the store does not answer."""
    if not path.exists():
        return [Finding("snapshot", "wrong", f"There is none to fall back on. {_AGAIN}")]
    try:
        snapshot = Snapshot(path)
        snapshot.check_fits(schema)
    except SnapshotError as error:
        return [Finding("snapshot", "wrong", str(error))]
    faults = [*_expired(snapshot, schema, now)]
    faults += [fault for sample in samples for fault in _against(snapshot, sample)]
    if faults:
        return [Finding("snapshot", "wrong", fault) for fault in faults]
    findings = list(against_store(snapshot)) if against_store else []
    user = "model" if schema.has_model else "views"
    good = f"Written {moment(snapshot.header.written)}, and it fits the {user}."
    return findings or [Finding("snapshot", "ok", good)]


def _expired(snapshot: Snapshot, schema: Schema, now: float) -> Iterator[str]:
    for view in schema.views:
        newest = snapshot.header.newest.get(view.name)
        if newest is not None and view.ttl_seconds and now - newest > view.ttl_seconds:
            yield (
                f"It is too old to use: its newest row of {view.name}, of {moment(newest)}, has "
                "expired. Run `failsoft snapshot` once the source has newer rows."
            )


def _against(snapshot: Snapshot, sample: Sample) -> Iterator[str]:
    rows = snapshot.read(sample.schema, sample.ids)
    found, name = sample.compare(rows.values, rows.times[0]), sample.view.name
    if (old := (found.missing | found.behind) & ~sample.infinite).any():
        yield (
            f"It is old: the offline source has a newer row of {name} for {sample.share(old)}. "
            f"{_AGAIN}"
        )
    # A row that was taken from the online store is judged by the check of that store.
    if (unlike := found.unlike & ~found.behind & np.isnan(rows.seen[0])).any():
        yield (
            f"Its values of {sample.named(unlike)} do not match the offline source's in "
            f"{sample.share(unlike)}. {_AGAIN}"
        )
