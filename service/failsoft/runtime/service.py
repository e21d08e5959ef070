"""One worker's service: the current scorer, its queue, and their background tasks."""

import asyncio
import gc
import math
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

from failsoft.errors import ForbiddenError, NotFoundError
from failsoft.features.live.database import remove
from failsoft.features.live.follower import Follower
from failsoft.features.plan import TRY_STALE
from failsoft.log import log
from failsoft.monitoring.empties import log_empties
from failsoft.monitoring.health import Health, Part
from failsoft.monitoring.recorder import Recorder
from failsoft.runtime.feature_requests import FeatureParser
from failsoft.runtime.loader import Loader
from failsoft.runtime.state import State
from failsoft.scoring.batcher import Batcher
from failsoft.scoring.feature_server import FeatureServer
from failsoft.scoring.scorer import Scorer
from failsoft.store.reader import Reader
from failsoft.workspace.paths import Workspace

_SAVE_SECONDS = 0.5
_POLL_SECONDS = 0.25
_REFRESH_SECONDS = 0.2
_CLOSE_DELAY_SECONDS = 10
"""How long a replaced reader stays open for the requests that were waiting for it."""


class Service:
    def __init__(self, loader: Loader, state: State | None, data_as_of: datetime | None) -> None:
        self._loader, self._state, self._as_of_of_data = loader, state, data_as_of
        self._was_ready = False
        self._tasks: set[asyncio.Task[None]] = set()
        self.settings = self._loader.settings
        self.scorer = self._loader.scorer
        """Assigning to it swaps model, snapshot and policies in one step."""
        self._newest_reader = self.scorer.resolver.reader
        self.batcher = Batcher(self.settings.max_queued_rows)

    @classmethod
    def load(cls, workspace: Workspace, flags: dict[str, Any], state: State | None) -> Self:
        """Load the workspace. Without `state`, counts are only logged, and nothing is written."""
        as_of = workspace.facts().as_of
        return cls(Loader.load(workspace, flags, state), state, as_of)

    @cached_property
    def recorder(self) -> Recorder:
        assert self._state, "only a server keeps its counts"
        return Recorder(self._state.counts_file, self.scorer.counters, self._own_health)

    @cached_property
    def feature_parser(self) -> FeatureParser:
        """For the current scorer. Raises `ForbiddenError` if the repo has Feast's authorization."""
        if refusal := self._loader.authorization_refusal:
            raise ForbiddenError(refusal)
        server = (
            FeatureServer.beside(self.scorer) if isinstance(self.scorer, Scorer) else self.scorer
        )
        return FeatureParser(server, self.settings.model_timeout_ms / 1000)

    def model_scorer(self) -> Scorer:
        """The current scorer. Raises `NotFoundError` if the workspace has no model."""
        if not isinstance(self.scorer, Scorer):
            raise NotFoundError(
                "This workspace has no model. Ask for features with get-online-features, or adopt "
                "a model with --model in another workspace."
            )
        return self.scorer

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.scorer.resolver.reader.open()
        self._refresh_copy()
        self._log_what_is_loaded("loaded")
        self._warn_if_all_expired()
        counting = self._keep_saving() if self._state else self._keep_logging()
        for task in (self.batcher.run(), counting, self._keep_reloading(), self._keep_refreshing()):
            self._start(task)
        if self._state:
            await self.recorder.save()
        try:
            async with self._following():
                yield
        finally:
            for running in self._tasks:
                running.cancel()
            if self._state:
                await self.recorder.close()
            else:
                log_empties(self.scorer.counters.drain())
            for reader in {self.scorer.resolver.reader, self._newest_reader}:
                await reader.close()
            if copy := self.scorer.resolver.copy:
                copy.close()

    def _following(self) -> AbstractAsyncContextManager[None]:
        """Only a server keeps a live copy. One that is turned off is deleted, as personal data."""
        if self._state is None:
            return nullcontext()
        file, seconds = self._state.live_copy_file, self.settings.refresh_seconds
        if seconds:
            return Follower(file, lambda: self.scorer.resolver, seconds).running()
        remove(file)
        return nullcontext()

    def _refresh_copy(self) -> None:
        if copy := self.scorer.resolver.copy:
            copy.refresh()

    async def _keep_refreshing(self) -> None:
        while self.settings.refresh_seconds:
            await asyncio.sleep(_REFRESH_SECONDS)
            self._refresh_copy()

    def _own_health(self) -> Health:
        self._was_ready = self._was_ready or self._can_answer()
        return Health.of(self.scorer, self._was_ready, self._refused())

    def _can_answer(self) -> bool:
        resolver = self.scorer.resolver
        breakers = resolver.reader.breakers
        if any(breaker.has_answered for breaker in breakers):
            return True
        if any(breaker.was_misconfigured for breaker in breakers):
            return False
        takes_stale = (self.scorer.policies.default.steps & TRY_STALE).any()
        return any(
            takes_stale or resolver.now() - newest <= (view.ttl_seconds or math.inf)
            for view in self.scorer.schema.views
            if (newest := resolver.copies.newest(view))
        )

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            await self.recorder.save(log_every=self.settings.log_interval_seconds)

    async def _keep_logging(self) -> None:
        while True:
            await asyncio.sleep(self.settings.log_interval_seconds)
            log_empties(self.scorer.counters.drain())

    async def _keep_reloading(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                changed = await asyncio.to_thread(self._loader.poll)
                if changed or (self._waits_for_new_store() and _responds(self._newest_reader)):
                    await self._swap()
                if self.scorer.resolver.chaos:  # Last, since it fails while the state disk is full.
                    self.scorer.resolver.chaos.drop_expired()
            except Exception:  # What is in use still works, and the next change may load.
                log.exception("reload_failed")

    async def _swap(self) -> None:
        """Switch scorers. Keep the old store until the new one responds."""
        old, new = self.scorer, self._loader.scorer
        if new.resolver.reader is not self._newest_reader:
            if self._newest_reader is not old.resolver.reader:
                await self._newest_reader.close()
            self._newest_reader = new.resolver.reader
            await new.resolver.reader.open()
        if (
            new.schema == old.schema
            and _responds(old.resolver.reader)
            and not _responds(new.resolver.reader)
        ):
            kept = replace(new.resolver, reader=old.resolver.reader, copy=old.resolver.copy)
            new = replace(new, resolver=kept)
        elif new.resolver.reader is not old.resolver.reader:
            self._start(_close_later(old.resolver.reader))
        self.scorer = new
        vars(self).pop("feature_parser", None)
        self._refresh_copy()
        if old.resolver.copy and old.resolver.copy is not new.resolver.copy:
            old.resolver.copy.close()
        gc.collect()  # Replaced models are in cycles, and serving seldom sets the collector off.
        self._log_what_is_loaded("reloaded")

    def _waits_for_new_store(self) -> bool:
        return self._newest_reader is not self.scorer.resolver.reader

    def _refused(self) -> dict[Part, str]:
        failures = [breaker.failure for breaker in self._newest_reader.breakers if breaker.failure]
        if self._waits_for_new_store() and failures:
            return self._loader.refused | {
                "store": f"its store does not answer: {failures[0].cause}."
            }
        return self._loader.refused

    def _log_what_is_loaded(self, event: str) -> None:
        health = self._own_health()
        for part, why in health.refused.items():
            log.error("reload_refused", part=part, cause=why)
        if health.not_compiled_because:
            log.warning("model_not_compiled", model=health.model, cause=health.not_compiled_because)
        rows = health.snapshot.rows if health.snapshot else None
        log.info(
            event,
            model=health.model,
            compiled=health.compiled,
            snapshot_rows=rows,
            policy=self.scorer.policies.default_name,
        )

    def _warn_if_all_expired(self) -> None:
        scorer = self.scorer
        if self._as_of_of_data:
            newest = self._as_of_of_data.timestamp()
        elif scorer.resolver.snapshot and scorer.resolver.snapshot.header.newest:
            newest = max(scorer.resolver.snapshot.header.newest.values())
        else:
            return
        if scorer.resolver.now() - newest > scorer.schema.ttls.max():
            date = datetime.fromtimestamp(newest, UTC).isoformat()
            hint = f"Materialize newer rows or, for historical data, serve with --as-of {date}."
            log.warning("all_rows_expired", hint=f"Every row is older than its ttl. {hint}")


def _responds(reader: Reader) -> bool:
    return any(breaker.has_answered and not breaker.is_open for breaker in reader.breakers)


async def _close_later(reader: Reader) -> None:
    try:
        await asyncio.sleep(_CLOSE_DELAY_SECONDS)
    finally:
        await reader.close()
