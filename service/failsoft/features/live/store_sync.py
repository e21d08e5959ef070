"""Copies a store that can be listed: by its notifications, and by passes over all its keys."""

import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from failsoft.core.schema import Ids, Schema
from failsoft.errors import StoreError
from failsoft.features.live.budget import Budget, let_requests_run
from failsoft.features.live.file_match import FileMatch
from failsoft.features.live.layout import MAX_VIEWS
from failsoft.features.live.losses import VanishedRows
from failsoft.features.live.state import CURRENT, OUTDATED, Method
from failsoft.features.live.writer import CopyWriter, Observation
from failsoft.features.resolver import FeatureResolver
from failsoft.features.snapshot import CopiedRows
from failsoft.log import log
from failsoft.store.listing import StoreListing
from failsoft.store.reader import Rows

_PASS_SECONDS_WITH_NOTIFICATIONS = 3600
_RETRY_SECONDS = 2
_KEYS_PER_STEP = 500
_MOST_WAITING_KEYS = 100_000
"""With more, a pass is no slower, and needs no memory."""
_STEPS_PER_PAGE = 4
"""While changes are waiting, a pass still advances at every so many steps."""
_KEYS_PER_COMPARISON = 5000
_STORE_SECONDS_PER_LISTED_KEY = 2e-6


class StoreSync:
    def __init__(
        self,
        store: StoreListing,
        writer: CopyWriter,
        budget: Budget,
        resolver: Callable[[], FeatureResolver],
        refresh_seconds: float,
    ) -> None:
        self._store, self._writer, self._budget, self._resolver = store, writer, budget, resolver
        self._state, self._refresh_seconds = writer.state, refresh_seconds
        self._waiting: dict[bytes, float] = {}
        """The keys that have changed, oldest first, each with a time before its change."""
        self._polled_at = self._gap_at = time.time()
        """`_gap_at` is when a change may last have been missed."""
        self._is_notified = False
        self._pass: AsyncGenerator[None] | None = None
        self._pass_began = self._complete_pass_began = self._retry_at = 0.0
        self._listed: list[NDArray[np.int64]] = []
        """The hashes' prefixes of the keys that were read since the running pass began."""
        self._file_match = FileMatch(self._state, None)
        self._steps = 0
        self._has_status = False
        """Whether the store answered in the last step."""

    @property
    def knows_what_vanished(self) -> bool:
        """False while the rows that were found to be gone may be the start of a larger loss."""
        can_find_more = self._store.scanner.can_list and not self._misses_nothing
        return self._has_status and not self._waiting and not can_find_more

    @property
    def _misses_nothing(self) -> bool:
        return self._is_notified and self._complete_pass_began >= self._gap_at

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._pass)

    def note_gap(self) -> None:
        """Start a new pass at the next step."""
        self._gap_at, self._pass_began = time.time(), 0

    async def close(self) -> None:
        if self._pass:
            await self._pass.aclose()
        self._pass, self._listed = None, []

    async def step(self) -> None:
        """Do a little of the work. A store that fails raises nothing, and its rows' lag grows."""
        await self._take_notifications()
        let_requests_run()
        await self._check_status()  # Second, so that it covers all the changes that are waiting.
        let_requests_run()
        if keys := list(islice(self._waiting, _KEYS_PER_STEP)):
            try:
                await self._copy(keys)
            except StoreError:
                self._gap_at = time.time()
            for key in keys:
                del self._waiting[key]
        self._steps += 1
        if not self._waiting or self._steps % _STEPS_PER_PAGE == 0:
            await self._advance_pass()
        if self._misses_nothing:
            self._set_current_at(next(iter(self._waiting.values()), self._polled_at))
        scanner = self._store.scanner
        self._state.missing_grants = scanner.missing_grants
        method: Method = "notifications" if self._is_notified else "passes"
        self._state.method = method if scanner.can_list else "reads"

    async def _check_status(self) -> None:
        state, asked_at = self._state, time.time()
        try:
            status, old = await self._store.scanner.status(), state.status
        except StoreError:
            self._has_status = False
            return
        self._has_status = True
        state.note_connection(self._store.connected_at)
        if status is None:
            state.status = None
            return
        if old and (status.run_id != old.run_id or status.writes < old.writes):
            log.warning("store_restarted")
            self._note_damage()
        elif old and status.evictions > old.evictions:
            state.damaged_at = time.time()
        state.status, state.status_at = status, asked_at

    def _note_damage(self) -> None:
        self._state.damaged_at = time.time()
        self.note_gap()

    async def _take_notifications(self) -> None:
        before, self._polled_at = self._polled_at, time.time()
        changes = await self._store.scanner.changes()
        if changes.was_flushed:
            self._note_damage()
        self._is_notified = changes.since is not None
        self._gap_at = max(self._gap_at, changes.since or 0)
        for key in changes.keys:
            self._waiting.setdefault(key, before)
        if len(self._waiting) > _MOST_WAITING_KEYS:
            self._waiting, self._gap_at = {}, time.time()

    async def _advance_pass(self) -> None:
        if not self._pass_began:  # What it has listed so far may be gone.
            await self.close()
        now = time.time()
        if not self._pass and self._has_status and now >= self._retry_at and self._is_pass_due(now):
            self._pass, self._pass_began = self._run_pass(now), now
        try:
            if self._pass:
                await anext(self._pass)
        except StopAsyncIteration:
            await self.close()
        except StoreError:
            await self.close()
            self._pass_began, self._retry_at = 0, time.time() + _RETRY_SECONDS

    def _is_pass_due(self, now: float) -> bool:
        if not self._file_match.is_for(self._resolver().snapshot):
            return True
        if self._is_notified:
            is_old = now - self._pass_began >= _PASS_SECONDS_WITH_NOTIFICATIONS
            # A pass finds what is damaged in a copy that requests cannot read.
            return is_old or self._pass_began < max(self._gap_at, self._writer.copy.read_failed_at)
        return now - self._pass_began >= self._refresh_seconds

    async def _run_pass(self, began: float) -> AsyncGenerator[None]:
        """Copy every row, then find the copied rows that were not listed. It yields often."""
        self._file_match = FileMatch(self._state, self._resolver().snapshot)
        async for keys in self._store.scanner.keys():
            self._budget.charge(len(keys) * _STORE_SECONDS_PER_LISTED_KEY)
            await self._copy(keys)
            yield
        prefixes = np.sort(np.concatenate([*self._listed, [np.iinfo(np.int64).max]]))
        self._listed = []
        last, database = np.iinfo(np.int64).min, self._writer.database
        while len(held := database.keys_after(last, _KEYS_PER_COMPARISON, (CURRENT, OUTDATED))):
            own, last = held & -MAX_VIEWS, int(held[-1])
            is_gone = prefixes[prefixes.searchsorted(own)] != own
            if self._listed and is_gone.any():
                is_gone &= ~np.isin(own, np.concatenate(self._listed))
            if is_gone.any():
                self._writer.mark_vanished(held[is_gone].tolist(), unless_seen_after=began)
            yield
        self._complete_pass_began = began
        if self._has_status and not self._misses_nothing:
            VanishedRows(database, self._state).judge(at_once=True)
        self._file_match.end_pass(database.counts())
        self._set_current_at(began)

    async def _copy(self, keys: Sequence[bytes]) -> None:
        """Read and copy these keys' rows.

        Raises:
            StoreError: Some rows could not be read. The others were copied.
        """
        store, is_whole = self._store, True
        for schema, own_keys, ids in store.split(keys):
            let_requests_run()
            began = time.time()
            rows = await store.read(schema, ids)
            let_requests_run()
            self._budget.charge(rows.values.numbers.size * store.scanner.seconds_per_cell)
            was_answering, expiries = store.is_answering, None
            with suppress(StoreError):
                expiries = await store.scanner.expiries(own_keys)
            if store.connected_at > self._state.status_at:
                await self._check_status()
            materialized = self._materialized(schema, ids, rows)
            seen = Observation(
                schema, ids, rows, began, store.connected_at, expiries, was_answering, materialized
            )
            self._file_match.compare(schema, ids, rows, self._resolver().forgotten)
            [hashes] = self._writer.apply(seen, self._resolver().forgotten)
            if self._pass:  # Also a changed key: the pass may miss one that moves to another node.
                self._listed.append(hashes.prefixes)
            is_whole &= was_answering or rows.failures is None
        if not is_whole:
            raise StoreError("the store did not answer")

    def _materialized(self, schema: Schema, ids: Ids, rows: Rows) -> CopiedRows | None:
        """A shop's snapshot rows, if the store's rows may be older than those."""
        resolver = self._resolver()
        if not resolver.owns_store or not resolver.snapshot:
            return None
        newest = [[resolver.snapshot.header.newest.get(view.name, 0)] for view in schema.views]
        return resolver.snapshot.read(schema, ids) if (rows.times < newest).any() else None

    def _set_current_at(self, moment: float) -> None:
        for view in self._state.views.values():
            view.current_at = max(view.current_at, moment)
