"""The deadline and the circuit breaker around one server."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import monotonic

from failsoft.chaos.registry import FaultRegistry, InjectedOutageError, apply_store_faults
from failsoft.core.outcomes import CIRCUIT_OPEN, ERROR, INJECTED, TIMEOUT
from failsoft.errors import MisconfiguredError, StoreError
from failsoft.log import log
from failsoft.store.deadline import Deadline

_PROBE_PAUSE_SECONDS = 0.2
_RECENT_SECONDS = 10


@dataclass(frozen=True)
class BreakerConfig:
    """The deadline, failure limit and injected faults for every server of a store."""

    deadline_seconds: float
    failures_to_open: int
    chaos: FaultRegistry | None = None
    is_logged: bool = True
    """False for a reader that no request uses."""


@dataclass(frozen=True)
class Failure:
    outcome: int
    cause: str
    injected: bool = False
    misconfigured: bool = False
    at: float = field(default_factory=monotonic)

    def code(self, outcome: int | None = None) -> int:
        """Return the outcome code, with the `INJECTED` flag if a fault caused the failure."""
        return (outcome or self.outcome) + INJECTED * self.injected


class CircuitBreaker:
    def __init__(
        self,
        name: str,
        breaker_config: BreakerConfig,
        probe: Callable[[], Awaitable[object]],
        connect: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """`probe` is a small read. `connect` runs before it, outside the deadline."""
        self.name = name
        self.has_answered = False
        self.was_misconfigured = False
        """Whether a probe has ever found the configuration wrong."""
        self.failure: Failure | None = None
        """Why the latest call failed, if it did."""
        self._config = breaker_config
        self._deadline = Deadline(breaker_config.deadline_seconds)
        self._probe = probe
        self._connect = connect
        self._lock = asyncio.Lock()
        self._callers = self._failures_in_a_row = 0
        self._is_stopped = False
        self._probing: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        return self._probing is not None

    @property
    def recent_failure(self) -> Failure | None:
        """The latest failure, but None after 10 s if the breaker has stayed closed."""
        is_old = self.failure and monotonic() - self.failure.at > _RECENT_SECONDS
        return None if is_old and not self._probing else self.failure

    async def start(self) -> None:
        if not await self._probe_once():
            self._open()

    def stop(self) -> None:
        self._is_stopped = True
        if self._probing:
            self._probing.cancel()

    def fail_fast(self, arrived: float) -> int | None:
        """Return the outcome code for a call that must fail without a round trip, or else None.

        That is while the breaker is open, and for a request that was queued during a timeout.
        `arrived` is when the request began to wait, by `monotonic`.
        """
        if self.failure and self._probing:
            return self.failure.code(CIRCUIT_OPEN)
        if self.failure and self.failure.outcome == TIMEOUT and arrived < self.failure.at:
            return self.failure.code(TIMEOUT)
        return None

    async def call[T](self, round_trip: Callable[[], Awaitable[T]], arrived: float) -> T | int:
        """Return the round trip's result, or its failure's outcome code. Calls run one by one."""
        self._callers += 1
        try:
            async with self._lock:
                if outcome := self.fail_fast(arrived):
                    return outcome
                result = await self._attempt(round_trip)
        finally:
            self._callers -= 1
        if not isinstance(result, Failure):
            if self._callers:
                await asyncio.sleep(0)  # Let the next caller send before this one goes on.
            return result
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= self._config.failures_to_open:
            self._open()
        return result.code()

    async def _attempt[T](self, round_trip: Callable[[], Awaitable[T]]) -> T | Failure:
        """Run one round trip. Faults act after it, so a real failure never counts as injected."""
        faults = self._config.chaos.store_faults() if self._config.chaos else []
        has_replied = False
        try:
            with self._deadline:
                result = await round_trip()
                has_replied = True
                if faults:
                    await apply_store_faults(faults)
        except TimeoutError:
            self.failure = Failure(TIMEOUT, "no reply within the deadline", injected=has_replied)
        except StoreError as error:
            self.failure = _failure_from(error)
        except Exception:  # A bug in a store's client must not stop scoring.
            log.exception("lookup_failed", store=self.name)
            self.failure = Failure(ERROR, "its client raised an error, which is in the log")
        else:
            self.failure, self._failures_in_a_row, self.has_answered = None, 0, True
            return result
        return self.failure

    async def _probe_once(self) -> bool:
        try:
            if self._connect:
                await self._connect()
        except StoreError as error:
            self.failure = _failure_from(error)
        else:
            await self._attempt(self._probe)
        self.was_misconfigured |= bool(self.failure and self.failure.misconfigured)
        return self.failure is None

    def _open(self) -> None:
        if self.failure and not self._probing and not self._is_stopped:
            cause, injected = self.failure.cause, self.failure.injected
            if self._config.is_logged:
                log.error("breaker_opened", store=self.name, cause=cause, injected=injected)
            self._probing = asyncio.create_task(self._probe_until_it_answers())

    async def _probe_until_it_answers(self) -> None:
        """Send one probe at a time, so that a recovering store is not overloaded."""
        await asyncio.sleep(_PROBE_PAUSE_SECONDS)
        while not await self._probe_once():
            await asyncio.sleep(_PROBE_PAUSE_SECONDS)
        self._probing = None
        if self._config.is_logged:
            log.info("breaker_closed", store=self.name)


def _failure_from(error: StoreError) -> Failure:
    injected = isinstance(error, InjectedOutageError)
    return Failure(ERROR, str(error), injected, isinstance(error, MisconfiguredError))
