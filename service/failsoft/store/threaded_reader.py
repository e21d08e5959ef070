"""Reading a store whose client blocks, off the event loop."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

from failsoft.core.schema import Ids, Schema
from failsoft.store.chunked_reader import ChunkedReader, RoundTrip
from failsoft.store.driver_threads import Driver, DriverThreads
from failsoft.store.reader import Rows

type Query[D] = Callable[[Ids, D], Rows]
"""Reads one schema's rows through a driver, on the driver's thread."""


class ThreadedReader[D: Driver](ChunkedReader[DriverThreads[D]]):
    @abstractmethod
    def _new_driver(self) -> D:
        """Runs on the thread that will own the driver."""

    @abstractmethod
    def _query_for(self, schema: Schema) -> Query[D]: ...

    def _cause_of(self, error: Exception) -> str:
        """Each driver has its own errors, which may quote a password."""
        return f"the store's driver raised {type(error).__name__}"

    def _new_connection(self, schema: Schema) -> DriverThreads[D]:
        def probe(driver: D) -> Rows:
            return self._query_for(self._probed[0])(schema.nobody, driver)

        return DriverThreads(self._new_driver, self._cause_of, probe)

    def _round_trip_for(self, schema: Schema) -> RoundTrip:
        query = self._query_for(schema)
        return lambda ids: self._connection.run(partial(query, ids))
