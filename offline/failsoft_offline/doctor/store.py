"""Checks the online store against the offline source, reading it as the service does."""

from collections.abc import Iterator
from time import time

import numpy as np
from feast.repo_config import RepoConfig

from failsoft.core.outcomes import Mask
from failsoft.core.schema import Schema, View
from failsoft.errors import StoreError
from failsoft.store.reader import Rows
from failsoft_offline.doctor.findings import Finding, Remedies, moment
from failsoft_offline.doctor.locate_rows import misplacements, places_of
from failsoft_offline.doctor.samples import CLOCK_SKEW_SECONDS, NEARLY_ALL, Sample, has_infinity
from failsoft_offline.feast_repo.store_reading import read_store

_NEVER = "It was never materialized, or the store was emptied since: it has none of its rows."


def check_view(
    config: RepoConfig, sample: Sample, is_pushed: bool, remedies: Remedies
) -> list[Finding]:
    """`is_pushed` says that the store is meant to have rows which the source has not."""
    try:
        rows = read_store(config, sample.schema, sample.ids)
        faults = list(_faults(config, sample, rows, is_pushed, remedies))
    except StoreError as error:
        faults = misplaced(config, sample.schema, sample.view, remedies) or [
            f"It cannot be read from the store: {error}. Run {remedies.materialize}."
        ]
    name = sample.view.name
    return [Finding(name, "wrong", fault) for fault in faults] or [_without_fault(sample, rows)]


def _without_fault(sample: Sample, rows: Rows) -> Finding:
    """Say that the rows agree only if none was excused."""
    found = sample.compare(rows.values, rows.times[0])
    if (pushed := found.unlike & found.ahead).any():
        text = (
            f"The store has pushed values that the offline source lacks in {sample.share(pushed)}. "
            "Those rows could not be checked against it."
        )
    elif sample.infinite.any():
        text = f"{sample.share(sample.infinite)} are infinite in the source, and were not compared."
    else:
        text = f"The store agrees with the offline source in the {len(sample):,} rows checked."
        return Finding(sample.view.name, "ok", text)
    return Finding(sample.view.name, "note", text)


def misplaced(config: RepoConfig, schema: Schema, view: View, remedies: Remedies) -> list[str]:
    """What can be told without any id to look up."""
    if (places := places_of(config, view)) == []:
        return [f"{_NEVER} Run {remedies.materialize}."]
    return misplacements(places or [], config, schema, view)


def _faults(
    config: RepoConfig, sample: Sample, rows: Rows, is_pushed: bool, remedies: Remedies
) -> Iterator[str]:
    times, again = rows.times[0], f"Run {remedies.materialize}."
    corrupt = _corrupt(rows) & ~sample.infinite
    postdated = times > max(time(), sample.now) + CLOCK_SKEW_SECONDS
    anew = f"Delete those rows from the store. {again}"
    if corrupt.any():
        yield f"{sample.share(corrupt)} are corrupt, or under a key of another type. {anew}"
    if postdated.any():
        yield (
            f"{sample.share(postdated)} are dated in the future, up to "
            f"{moment(times[postdated].max())}, and Feast drops every write to them until then. "
            f"Check the time zone of what wrote them. {anew}"
        )
    # Materializing alone would not repair those rows, so no other finding may count them.
    sound = ~(corrupt | postdated)
    times = np.where(sound, times, sample.times)
    found = sample.compare(rows.values.replace_where(~sound, sample.values), times)
    if found.missing.all():
        yield from _why_none(config, sample, again)
        return
    if found.missing.any():
        yield (
            f"{sample.share(found.missing)} are missing from the store. Run "
            f"{remedies.materialize}, over all their dates: the incremental form misses late rows."
        )
    if found.expired.sum() >= NEARLY_ALL * (~found.missing).sum():
        newest = moment(max(times[found.expired].max(), 0))
        yield (
            f"Its rows have expired: the newest, of {newest}, is older than the view's ttl. "
            f"Run {remedies.materialize} with newer rows or, for historical data, use --as-of."
        )
    elif (behind := found.behind & (found.expired | found.unlike.any(axis=0))).any():
        yield (
            f"The store is behind the offline source, with expired rows or other values, in "
            f"{sample.share(behind)}. {again}"
        )
    unlike = found.unlike & ~found.behind & ~(found.ahead & is_pushed)
    if unlike.any():
        yield (
            f"The store's values of {sample.named(unlike)} differ from the offline source's in "
            f"{sample.share(unlike)}. {again} Feast drops a write whose event time is "
            "not newer than the stored one, so a correction needs a later time, or skip_dedup."
        )


def _corrupt(rows: Rows) -> Mask:
    refused = rows.failures is not None and rows.failures[0] > 0
    return np.asarray(refused | has_infinity(rows.values))


def _why_none(config: RepoConfig, sample: Sample, again: str) -> Iterator[str]:
    places = places_of(config, sample.view)
    if places is None:
        yield (
            "Every id is missing from the store. It was never materialized, or was written under "
            f"another project, database, key type or entity_key_serialization_version. {again}"
        )
    elif not places:
        yield f"{_NEVER} {again}"
    elif causes := misplacements(places, config, sample.schema, sample.view):
        yield from (f"Every id is missing. {cause}" for cause in causes)
    else:
        yield (
            "Every id is missing. The store has rows of this view, but of other ids than the "
            f"offline source's. Check how each spells them. {again}"
        )
