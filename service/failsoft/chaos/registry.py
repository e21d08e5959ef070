"""The active faults, shared by a server's workers."""

import asyncio
import math
import mmap
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter

from failsoft.chaos.faults import MAX_FAULTS, Fault, RowFault, narrowed
from failsoft.core.schema import Schema
from failsoft.errors import RequestError, StoreError
from failsoft.files.atomic import replace_bytes
from failsoft.log import log

_VERSION_BYTES = 8
_MOST_SCHEMAS = 256


class ActiveFault(Fault):
    id: str
    expires_at: datetime

    def without_ids(self) -> dict[str, Any]:
        """Describe the fault for the log and the status page, with a count in place of ids."""
        described = self.model_dump(mode="json", exclude={"ids"}, exclude_none=True)
        return described if self.ids is None else described | {"id_count": len(self.ids)}


_FAULTS = TypeAdapter(list[ActiveFault])


class InjectedOutageError(StoreError):
    """Raised by the `outage` fault."""


class FaultRegistry:
    """Keeps the faults in a file. A memory-mapped version makes checking for changes cheap."""

    def __init__(self, directory: Path) -> None:
        self._file = directory / "faults.json"
        self._lock = FileLock(directory / "faults.lock")
        with (directory / "faults.edition").open("a+b") as version:
            version.truncate(_VERSION_BYTES)
            self._version = mmap.mmap(version.fileno(), _VERSION_BYTES)
        self._loaded_version = bytes(_VERSION_BYTES)
        self._listed: list[ActiveFault] = []
        self._prepared: dict[int, tuple[list[ActiveFault], Schema, list[RowFault]]] = {}
        """By the `id` of the schema, which the entry keeps from being reused."""

    def active(self) -> list[ActiveFault]:
        listed = self._current_list()
        if not listed:
            return listed
        now = time.time()
        return [fault for fault in listed if fault.expires_at.timestamp() > now]

    def add(self, fault: Fault) -> ActiveFault:
        expires_at = datetime.now(UTC) + timedelta(seconds=fault.duration_seconds)
        added = ActiveFault(**dict(fault), id=secrets.token_hex(4), expires_at=expires_at)
        with self._lock:
            if len(self.active()) >= MAX_FAULTS:
                raise RequestError(f"{MAX_FAULTS} faults are in force already. Clear some.")
            self._save([*self._current_list(), added])
        log.warning("fault_added", **added.without_ids())
        return added

    def clear(self, fault_id: str | None = None) -> list[ActiveFault]:
        """Remove one fault, or all, and return those removed."""
        return self._remove("fault_cleared", lambda fault: fault_id in (None, fault.id))

    def drop_expired(self) -> None:
        if len(self.active()) < len(self._listed):
            self._remove("fault_expired", lambda fault: fault.expires_at <= datetime.now(UTC))

    def row_faults(self, schema: Schema) -> list[RowFault]:
        active = self.active()
        if not active:
            return []
        entry = self._prepared.get(id(schema))
        if entry is None or entry[0] != active:
            prepared = []
            for fault in active:
                with suppress(RequestError):  # A newer model may have other kinds of id.
                    if not fault.acts_on_store and (own := narrowed(fault, schema)):
                        prepared.append(RowFault(own, schema))
            if len(self._prepared) >= _MOST_SCHEMAS:
                self._prepared.clear()
            entry = self._prepared[id(schema)] = (active, schema, prepared)
        return entry[2]

    def store_faults(self) -> list[ActiveFault]:
        return [fault for fault in self.active() if fault.acts_on_store]

    def _current_list(self) -> list[ActiveFault]:
        if (version := self._version[:]) != self._loaded_version:
            self._listed = _FAULTS.validate_json(self._file.read_bytes())
            self._loaded_version = version
        return self._listed

    def _remove(self, event: str, matches: Callable[[ActiveFault], bool]) -> list[ActiveFault]:
        with self._lock:
            listed = self._current_list()
            removed = [fault for fault in listed if matches(fault)]
            self._save([fault for fault in listed if fault not in removed])
        for fault in removed:
            log.warning(event, **fault.without_ids())
        return removed

    def _save(self, faults: list[ActiveFault]) -> None:
        replace_bytes(self._file, _FAULTS.dump_json(faults), durable=False)
        self._version[:] = secrets.token_bytes(_VERSION_BYTES)


async def apply_store_faults(faults: list[ActiveFault]) -> None:
    """Delay or fail a call that the store has answered. Raises `InjectedOutageError`."""
    if any(fault.kind == "outage" for fault in faults):
        raise InjectedOutageError("an injected outage")
    delays_ms = (math.inf if fault.kind == "hang" else fault.delay_ms or 0 for fault in faults)
    await asyncio.sleep(sum(delays_ms) / 1000)
