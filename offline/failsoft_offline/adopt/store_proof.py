"""Proves that failsoft reads a view as Feast's SDK does, on a sample of the store's real ids."""

from collections.abc import Sequence

import numpy as np
from feast.repo_config import RepoConfig

from failsoft.core.outcomes import Mask
from failsoft.core.schema import Id, Ids, Schema, View
from failsoft.errors import StoreError
from failsoft.store.config import store_type
from failsoft.store.feast_drivers import ABSENT_IDS
from failsoft.store.protos import decode_rows
from failsoft.store.reader import Rows
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.feast_repo.sdk_reading import Sdk
from failsoft_offline.feast_repo.store_reading import equal_cells, read_store

Entity = tuple[Id, ...]
"""One row's ids, in the order of the view's keys."""

_ATTEMPTS = 2


def prove_view(
    config: RepoConfig, sdk: Sdk, schema: Schema, entities: Sequence[Entity]
) -> list[str]:
    """Compare the one view of `schema`, and return a warning if that proves nothing.

    Raises:
        AdoptionError: The values differ, also when they are read again.
        StoreError: Neither failsoft nor the SDK can read the store.
    """
    [view] = schema.views
    types = {key.name: key.type for key in schema.keys}
    unknown = tuple(ABSENT_IDS[types[name]] for name in view.keys)
    asked = [*entities, *entities[::3], unknown, unknown]
    asked = [asked[each] for each in np.random.default_rng(0).permutation(len(asked))]
    ids = ids_of(schema, asked)
    before = _read_or_refuse(config, sdk, schema, ids, entities)
    if np.isnan(before.times).all() and before.failures is None:
        unread = f"The store has none of the rows of {view.name} that were tried"
        warnings = [f"{unread}, so reading it is unproven. Run `feast materialize`."]
    else:
        warnings = []
    for _ in range(_ATTEMPTS):
        try:
            theirs = _read_each(sdk, view, asked)
        except StoreError as error:
            return warnings or [f"The values of {view.name} could not be compared: {error}."]
        after = read_store(config, schema, ids)
        # The store may be written meanwhile, so only a row that has stayed the same can count.
        is_still = equal_cells(before.values, after.values).all(axis=0)
        differs = _differs(schema, after, theirs) & is_still
        if not differs.any():
            return warnings
        before = after
    raise _refusal(
        config, view, f"other values than Feast's SDK for {differs.sum()} of {len(asked)} ids"
    )


def ids_of(schema: Schema, entities: Sequence[Entity]) -> Ids:
    """The ids of the first view's entities, with a placeholder for each key that it lacks."""
    own = dict(zip(schema.views[0].keys, zip(*entities, strict=True), strict=True))
    nobody = zip(schema.keys, schema.nobody, strict=True)
    return [list(own.get(key.name, [*filler] * len(entities))) for key, filler in nobody]


def _read_or_refuse(
    config: RepoConfig, sdk: Sdk, schema: Schema, ids: Ids, entities: Sequence[Entity]
) -> Rows:
    """A store is out of reach only if the SDK cannot read it either."""
    try:
        return read_store(config, schema, ids)
    except StoreError as error:
        # The SDK would create a missing SQLite file, and takes many seconds to give up on Redis.
        if store_type(config) in ("sqlite", "redis", "hybrid"):
            raise
        try:
            sdk.read(schema.views[0], entities[0])
        except StoreError:
            raise error from None
    try:
        return read_store(config, schema, ids)
    except StoreError as error:
        what = f"nothing where Feast's SDK gets an answer ({error})"
        raise _refusal(config, schema.views[0], what) from None


def _read_each(sdk: Sdk, view: View, asked: Sequence[Entity]) -> list[list[bytes] | None]:
    """None for a row on which the SDK fails, as some drivers do on an unknown id."""
    found: dict[Entity, list[bytes]] = {}
    errors = []
    for entity in dict.fromkeys(asked):
        try:
            found[entity] = sdk.read(view, entity)
        except StoreError as error:
            errors.append(error)
            if len(errors) > 2 and not found:
                break
    if not found:
        raise errors[0]
    return [found.get(entity) for entity in asked]


def _differs(schema: Schema, ours: Rows, theirs: Sequence[list[bytes] | None]) -> Mask:
    """By row. A cell that the SDK gives in another type than the view's says nothing."""
    [view] = schema.views
    is_known = np.array([row is not None for row in theirs])
    if ours.failures is not None and not ours.failures.all():
        is_known &= ours.failures[0] == 0  # A throttled or corrupt row is no wrong value.
    differs = np.zeros(len(theirs), bool)
    for position, feature in enumerate(view.features):
        alone = Schema(schema.keys, (View(view.name, view.keys, (feature,)),), ())
        column = [(row and row[position]) or None for row in theirs]
        shape = (1, len(theirs))
        decoded = decode_rows(alone, [column], np.zeros(shape), np.zeros(shape, np.uint8))
        is_equal = equal_cells(ours.values.select([position]), decoded.values)[0]
        if ours.failures is None:  # A row without a time counts as missing, whatever its values.
            is_equal &= ~np.isnan(ours.times[0]) | decoded.values.missing()[0]
        differs |= ~is_equal & ~np.isnan(decoded.times[0])
    return np.asarray(differs & is_known)


def _refusal(config: RepoConfig, view: View, what: str) -> AdoptionError:
    return AdoptionError(
        f"failsoft cannot serve the {config.online_store.type} store: for {view.name} it reads "
        f"{what}. Serve that store with `feast serve`, and adopt a repo that reads it as a "
        "`remote` store. Or materialize the view into another store."
    )
