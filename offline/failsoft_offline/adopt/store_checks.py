"""What `adopt` checks in the online store: its values, its event times and its distance."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import tomlkit
from feast.repo_config import RepoConfig

from failsoft.catalog.registry import registered_views
from failsoft.core.cells import seconds_of
from failsoft.core.schema import Ids, Schema
from failsoft.errors import StoreError
from failsoft.features.snapshot import EVENT_TIME
from failsoft.files.atomic import replace_bytes
from failsoft.store.config import record_sqlite_timezone, store_timezone, store_type
from failsoft.store.reader import Rows
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings
from failsoft_offline.adopt.inputs import values_of
from failsoft_offline.adopt.store_proof import Entity, ids_of, prove_view
from failsoft_offline.feast_repo.offline_rows import Frames
from failsoft_offline.feast_repo.sdk_reading import open_sdk
from failsoft_offline.feast_repo.store_reading import round_trip_seconds
from failsoft_offline.feast_repo.time_shifts import TimeShift, find_time_shift
from failsoft_offline.jobs.progress import track

_MOST_ROWS_COMPARED, _FEWEST_ROWS_OF_A_VIEW = 48, 6
"""The SDK is asked for each one separately."""
_ROWS_DATED = 200
_ROUND_TRIPS_IN_A_DEADLINE = 3
_CHOSEN = "adopt chose {}"
"""The comment on a setting. Once the value differs from it, the setting is the user's own."""


@dataclass(frozen=True)
class StoreReport:
    notes: list[str] = field(default_factory=list)
    settings: dict[str, int | ZoneInfo] = field(default_factory=dict)
    """What the store needs in `failsoft.toml`."""
    sqlite: RepoConfig | None = None
    """The configuration with which a SQLite store gave the right times."""

    def applied_to(self, settings: Settings) -> Settings:
        return settings.model_copy(update=self.settings)

    def save(self, workspace: Workspace) -> None:
        if self.sqlite:
            record_sqlite_timezone(workspace, store_timezone(self.sqlite))
        if self.settings:
            document = tomlkit.parse(workspace.settings_file.read_text(encoding="utf-8-sig"))
            for name, value in self.settings.items():
                written = value.key if isinstance(value, ZoneInfo) else value
                document.pop(name, None)
                document[name] = tomlkit.item(written).comment(_CHOSEN.format(written))
            replace_bytes(workspace.settings_file, tomlkit.dumps(document).encode())


def check_store(
    workspace: Workspace, settings: Settings, config: RepoConfig, schema: Schema, frames: Frames
) -> StoreReport:
    """Read the store for the ids in `frames`. Raises `AdoptionError` if that gives wrong values."""
    definitions, notes, shifts = registered_views(config, schema), [], []
    count = max(_FEWEST_ROWS_OF_A_VIEW, _MOST_ROWS_COMPARED // len(schema.views))
    views = [view for view in schema.views if len(frames[view.name])]
    try:
        with open_sdk(config) as sdk:
            for view in track(views, "Comparing the online store with Feast's SDK"):
                own, rows = Schema(schema.keys, (view,), ()), _sample(frames[view.name], view.keys)
                columns = (rows[key].tolist() for key in view.keys)
                entities: list[Entity] = list(zip(*columns, strict=True)) or [()]
                notes += prove_view(config, sdk, own, entities[:count])
                source = Rows(values_of(own, rows), seconds_of(rows[EVENT_TIME.name])[np.newaxis])
                ids = ids_of(own, entities)
                shifts.append(find_time_shift(config, definitions[view.name], own, ids, source))
        seconds = round_trip_seconds(config, schema, _first_ids(schema, frames))
    except StoreError as error:
        unread = f"The {config.online_store.type} store cannot be read: {error}."
        return StoreReport([f"{unread} Once it answers, adopt again to check it."])
    zone = _zone_report(workspace, settings, shifts)
    deadline = _deadline_report(workspace, settings, seconds)
    return StoreReport(
        [*notes, *zone.notes, *deadline.notes],
        zone.settings | deadline.settings,
        config if store_type(config) == "sqlite" and not any(shifts) else None,
    )


def _sample(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """The newest rows, which a store is likeliest to have, in turn with random ones."""
    newest = np.argsort(-seconds_of(rows[EVENT_TIME.name]), kind="stable")[:_ROWS_DATED]
    drawn = np.random.default_rng(0).choice(len(rows), len(newest), replace=False)
    positions = pd.unique(np.column_stack([newest, drawn]).ravel())
    return rows.iloc[positions[: _ROWS_DATED if keys else 1]]


def _first_ids(schema: Schema, frames: Frames) -> Ids:
    known = {
        name: frames[view.name][name][:1].tolist() for view in schema.views for name in view.keys
    }
    pairs = zip(schema.keys, schema.nobody, strict=True)
    return [known.get(key.name) or nobody for key, nobody in pairs]


def _zone_report(
    workspace: Workspace, settings: Settings, by_view: Sequence[TimeShift | None]
) -> StoreReport:
    if not (shifts := [shift for shift in by_view if shift]):
        return StoreReport()
    zones = [zone for zone in shifts[0].zones if all(zone in each.zones for each in shifts)]
    if not zones:  # One setting cannot suit all views.
        notes = [f"{each.cause} {TimeShift(each.view, each.seconds, []).remedy}" for each in shifts]
        return StoreReport(notes)
    if _is_users(workspace, settings, "store_timezone"):
        return StoreReport([f"{shifts[0].cause} {shifts[0].remedy}"])
    note = (
        f"Feast wrote to the store in another time zone than it is read in, so store_timezone is "
        f"now {zones[0]} in {workspace.settings_file}. If that zone has daylight saving time, put "
        "its real name there."
    )
    return StoreReport([note], {"store_timezone": ZoneInfo(zones[0])})


def _deadline_report(workspace: Workspace, settings: Settings, seconds: float) -> StoreReport:
    needed = math.ceil(seconds * 1000 * _ROUND_TRIPS_IN_A_DEADLINE / 10) * 10
    takes = f"A round trip to the store takes {seconds * 1000:,.0f} ms from here"
    if needed <= settings.deadline_ms:
        return StoreReport()
    if _is_users(workspace, settings, "deadline_ms"):
        yours = f"your deadline_ms is {settings.deadline_ms:g}"
        return StoreReport([f"{takes}, and {yours}. Below {needed}, lookups may time out."])
    note = f"{takes}, so deadline_ms is now {needed} in {workspace.settings_file}."
    return StoreReport([note], {"deadline_ms": needed})


def _is_users(workspace: Workspace, settings: Settings, name: str) -> bool:
    """Whether the user has set it, and not an earlier `adopt`."""
    if name not in settings.model_fields_set:
        return False
    value, file = getattr(settings, name), workspace.settings_file
    comment = _CHOSEN.format(f"{value:g}" if isinstance(value, float) else value)
    text = file.read_text(encoding="utf-8-sig") if file.exists() else ""
    return not re.search(rf"(?m)^{name} *=.*# {re.escape(comment)}$", text)
