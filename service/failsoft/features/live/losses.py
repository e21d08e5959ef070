"""Tells rows that their owner deleted from rows that the store lost."""

import math
import time
from collections import Counter

from failsoft.features.live.database import CopyDatabase
from failsoft.features.live.state import (
    CURRENT,
    DELETED,
    LOST,
    OUTDATED,
    VANISHED,
    CopyState,
    ViewState,
)
from failsoft.log import log

_DELETED_SHARE = 0.01
_WINDOW_MINUTES = 60
_QUIET_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 5
"""Rows are judged once no more vanish, or the start of a mass loss would pass for deletions."""


class VanishedRows:
    """Waits until vanished rows can be judged, and makes each a deletion or a loss."""

    def __init__(self, database: CopyDatabase, state: CopyState) -> None:
        self._database, self._state = database, state
        self._count = 0
        self._first_at = self._latest_at = 0.0

    def judge(self, *, at_once: bool = False) -> None:
        """Call it when the store's status is fresh, and all rows that have vanished are known."""
        counts, now = self._database.counts(), time.time()
        count = sum(rows for (_, state), rows in counts.items() if state == VANISHED)
        if count != self._count:
            self._first_at = self._first_at if self._count else now
            self._count, self._latest_at = count, now
        due_at = min(self._latest_at + _QUIET_SECONDS, self._first_at + _LONGEST_WAIT_SECONDS)
        if count and (at_once or now >= due_at):
            with self._database.transaction():
                for name, view in self._state.views.items():
                    if counts[view.number, VANISHED]:
                        self._judge_view(name, view, counts)
                self._database.save_state(self._state)
            self._count = 0

    def _judge_view(self, name: str, view: ViewState, counts: Counter[tuple[int, int]]) -> None:
        minute = int(time.time() // 60)
        recent = Counter(
            {at: n for at, n in view.vanished.items() if minute - at < _WINDOW_MINUTES}
        )
        recent[minute] += counts[view.number, VANISHED]
        view.vanished = dict(recent)
        rows = sum(counts[view.number, state] for state in (CURRENT, VANISHED, LOST, OUTDATED))
        if recent.total() < _DELETED_SHARE * rows:
            since_damage = (self._state.damaged_at, math.inf)
            self._database.move(view.number, VANISHED, DELETED, seen=since_damage)
        if lost := self._database.move(view.number, VANISHED, LOST):
            log.error("store_lost_rows", feature_view=name, rows=lost)


def accept_losses(database: CopyDatabase, state: CopyState, before: float) -> None:
    """Take the store as it is: its lost rows are deleted, and its older rows are current."""
    with database.transaction():
        for view in state.views.values():
            database.move(view.number, LOST, DELETED, seen=(0, before))
            database.remove_view(view.number, OUTDATED)
            view.vanished = {}
        state.losses_accepted_at = before
        database.save_state(state)
