"""What the rows of a labelled file held earlier, from the adopted repo's offline store."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
import pandas as pd

from failsoft.catalog.registry import registered_views
from failsoft.core.schema import Feature, View
from failsoft.model.manifest import Manifest
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import load_settings
from failsoft_offline.adopt.labelled import headers_for
from failsoft_offline.adopt.workspace import load_repo_config
from failsoft_offline.feast_repo.history import TIME, history_covering, rows_as_of, utc_times
from failsoft_offline.feast_repo.offline_rows import Frames, OfflineSource, offline_sources
from failsoft_offline.jobs.progress import track
from failsoft_offline.replay.arms import CURVE_AGES, DAY, ReplayError
from failsoft_offline.tabular.named_columns import read_cells
from failsoft_offline.tabular.options import TableOptions
from failsoft_offline.tabular.parsing import Parser


@dataclass(frozen=True)
class PastRows:
    rows: pd.DataFrame
    """The file's rows, with their ids and `TIME`."""
    sources: Mapping[str, OfflineSource]

    @classmethod
    def load(cls, workspace: Workspace, manifest: Manifest, rows: pd.DataFrame) -> Self:
        """Raises `FailsoftError` if the rows cannot be found in the views' history."""
        schema, needed = manifest.schema, [TIME, *(key.name for key in manifest.schema.keys)]
        if lacking := [name for name in needed if name not in rows or rows[name].hasnans]:
            raise ReplayError(f"The file does not give every row's {' and '.join(lacking)}.")
        config = load_repo_config(workspace, load_settings(workspace))
        views = registered_views(config, schema)
        past = cls(rows, offline_sources(config, views, schema, Forgotten.of(workspace)))
        if not past._histories:
            raise ReplayError("The offline store has no rows for most of the file's ids and times.")
        return past

    @cached_property
    def ages(self) -> tuple[float, ...]:
        """Those of `CURVE_AGES` that the history reaches back to, for most rows."""
        return tuple(
            age
            for age in CURVE_AGES
            if all(self._covers(view, rows, age) for view, rows in self._histories.items())
        )

    @cached_property
    def fingerprint(self) -> list[int]:
        tables = [self.rows[[TIME]], *self._histories.values()]
        return [int(pd.util.hash_pandas_object(each).sum()) for each in tables]

    def at(self, age_days: float) -> Frames:
        """By view, the rows as they were that long before their time, if they existed then.

        A batch view without history stays as it is in the file. A pushed one has no rows.
        """
        frames = {
            name: self.rows[:0] if source.is_pushed else self.rows
            for name, source in self.sources.items()
        }
        for view, history in self._histories.items():
            rows = self._read(view, age_days) if age_days > CURVE_AGES[-1] else history
            frames[view.name] = rows_as_of(view, rows, self.rows, age_days * DAY).dropna(
                subset=TIME
            )
        return frames

    @cached_property
    def _histories(self) -> dict[View, pd.DataFrame]:
        views = track([each.view for each in self.sources.values()], "Reading the views' history")
        read = {view: self._read(view, CURVE_AGES[-1]) for view in views}
        return {view: rows for view, rows in read.items() if self._covers(view, rows, 0)}

    def _read(self, view: View, age_days: float) -> pd.DataFrame:
        times = self.rows[TIME]
        start, end = times.min().to_pydatetime(), times.max().to_pydatetime()
        return history_covering(self.sources[view.name], start - timedelta(age_days), end)

    def _covers(self, view: View, history: pd.DataFrame, age_days: float) -> bool:
        return bool(rows_as_of(view, history, self.rows, age_days * DAY)[TIME].notna().mean() > 0.5)


def event_times(manifest: Manifest, path: Path) -> dict[str, pd.Series[pd.Timestamp]]:
    """Read the file's column `TIME`, by row position. The result is empty if it has none."""
    options = msgspec.convert(manifest.training.get("read_as", {}), TableOptions)
    cells = read_cells(path, headers_for(manifest.schema, TIME), options.encoding)
    if TIME not in cells.columns:
        return {}
    times = Parser(cells, (), options).column(Feature(TIME, "timestamp"))
    return {TIME: utc_times(pd.Series(times))}
