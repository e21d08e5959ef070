"""What the live copy knows about itself and its store. All times are by the wall clock."""

from typing import Literal

import msgspec

from failsoft.store.scanner import StoreStatus

CURRENT, DELETED, VANISHED, LOST, OUTDATED = range(5)
"""The states of a copied row.

CURRENT: it is the store's row. DELETED: its owner removed it, so it has no values and masks the
workspace's snapshot. VANISHED: it has just left the store, and will become DELETED or LOST.
LOST: the store lost it, or has a corrupt value in it. OUTDATED: the store has an older row.
"""

Method = Literal["notifications", "passes", "reads"]


class ViewState(msgspec.Struct):
    number: int
    """The end of its rows' keys."""
    fingerprint: int
    current_at: float = 0
    """When all its CURRENT and DELETED rows last matched the store. 0 before the first pass."""
    same_as_file: float | None = None
    """When the snapshot file was written that has exactly its rows, if there is one."""
    newest: float = 0
    """The latest event time that it has held."""
    vanished: dict[int, int] = {}
    """How many rows have vanished in each minute of the last hour."""


class CopyState(msgspec.Struct):
    identity: int
    """It changes with the store's address, the hashes' key and, in a shop, each materialization."""
    hash_key: int = 0
    """A fingerprint of the key that its ids were hashed with."""
    views: dict[str, ViewState] = {}
    method: Method | None = None
    missing_grants: list[str] = []
    status: StoreStatus | None = None
    status_at: float = 0
    """When the store last gave `status`."""
    damaged_at: float = 0
    """When a restart, a failover, a flush or an eviction was last noticed."""
    losses_accepted_at: float = 0

    def merge(self, other: CopyState) -> None:
        """Add what another worker has learned from the rows that it read."""
        self.damaged_at = max(self.damaged_at, other.damaged_at)
        for name in self.views.keys() & other.views.keys():
            self.views[name].newest = max(self.views[name].newest, other.views[name].newest)

    def note_connection(self, connected_at: float) -> None:
        """If the store gives no status, each new connection counts as a restart."""
        if self.status is None:
            self.damaged_at = max(self.damaged_at, connected_at)

    def doubtful_before(self, connected_at: float) -> float:
        """The time before which a row may have been seen that the store has since lost.

        A connection that is newer than the last status may have reached a restarted store.
        """
        is_unconfirmed = connected_at > self.status_at
        return max(self.damaged_at, connected_at if is_unconfirmed else 0)
