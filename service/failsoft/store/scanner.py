"""The interface for listing an online store and noticing its changes, for the live copy."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence

import msgspec


class StoreStatus(msgspec.Struct, frozen=True):
    """What tells a row that its owner deleted from one that the store lost."""

    run_id: str
    """It changes with a restart, a failover or a replaced file."""
    writes: int = 0
    """A counter that falls only when the store goes back in time."""
    evictions: int = 0


class Changes(msgspec.Struct, frozen=True):
    keys: Sequence[bytes] = ()
    """The entity keys that were written or removed since the last call."""
    since: float | None = None
    """From when on no change was missed, by the wall clock. None without notifications."""
    was_flushed: bool = False


class Scanner(ABC):
    """It has its own connections, for one caller at a time. Its methods raise `StoreError`."""

    seconds_per_cell = 5e-6
    """About what giving one value costs the store and its driver's thread."""

    @property
    def missing_grants(self) -> list[str]:
        """What the store has refused to do for it."""
        return []

    @property
    def can_list(self) -> bool:
        """False once the store has refused to list its keys."""
        return True

    @abstractmethod
    def keys(self) -> AsyncIterator[list[bytes]]:
        """List the entity keys of the schema's views, in pages of about 500.

        A key may come twice, and keys of other views may come too. The caller pauses between
        pages, so no lock or transaction may be held from one to the next.
        """

    @abstractmethod
    async def status(self) -> StoreStatus | None:
        """It is called several times a second. None if the store refuses to say."""

    async def changes(self) -> Changes:
        """It raises nothing. By default, a store sends no notifications."""
        return Changes()

    async def expiries(self, keys: Sequence[bytes]) -> Sequence[float | None]:
        """When the store will remove each key, in seconds since 1970."""
        return [None] * len(keys)

    @abstractmethod
    async def close(self) -> None: ...
