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
    keys: set[bytes]
    """The entity keys that were written or removed since the last call."""
    is_complete: bool
    """False after a gap in the notifications."""
    was_flushed: bool = False


class Scanner(ABC):
    """It has its own connections, for one caller at a time. Its methods raise `StoreError`."""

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
    async def status(self) -> StoreStatus:
        """It is called several times a second."""

    async def changes(self) -> Changes | None:
        """None if the store sends no notifications."""
        return None

    async def expiries(self, keys: Sequence[bytes]) -> Sequence[float | None]:
        """When the store will remove each key, in seconds since 1970."""
        return [None] * len(keys)

    @abstractmethod
    async def close(self) -> None: ...
