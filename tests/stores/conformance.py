"""What every online store must do. Each store's tests inherit it, and give it a real server."""

import gc
import threading
from datetime import timedelta

import numpy as np
import pandas as pd
import psutil
from feast.protos.feast.types.Value_pb2 import Value
from msgspec.structs import replace

from failsoft.core.frames import frame_of
from failsoft.core.schema import Feature
from tests.offline.adopt.repos import NOW, batch, sources
from tests.running import eventually
from tests.stores.rides import IDS, RIDES, TTL, assert_is_read, assert_scores, lookups, newcomers

_NOT_IN_THE_MODEL = {
    "is_new": "bool",
    "photo": "bytes",
    "joined": "timestamp",
    "route": "float_list",
}


class Conformance:
    """Needs the fixture `rides`: an adopted `Rides` with its `server`."""

    follows_by: str
    """How the live copy follows the store."""

    def test_values_and_event_times_are_the_sdks(self, rides):
        ids = pd.concat([RIDES, RIDES[::5], newcomers(900, 901)]).sample(frac=1, random_state=0)
        drivers, *others = rides.schema.views
        extra = (Feature(name, kind) for name, kind in _NOT_IN_THE_MODEL.items())
        wider = replace(drivers, features=(*drivers.features, *extra))
        with rides.reading() as (reader, read):
            rows = read(ids, reader.for_schema(replace(rides.schema, views=(wider, *others))))
        is_known = ids["driver_id"].to_numpy() < 900
        ours = frame_of(rows.values.take(np.flatnonzero(is_known)))
        theirs = rides.writer.sdk_values("scoring", ids[is_known][IDS.columns])
        assert ours.to_dict("list") == theirs.drop(columns=IDS.columns).to_dict("list")
        times = [at.timestamp() for at in ids["at"][is_known]]
        assert rows.times[:2, is_known].tolist() == [times, times]
        assert np.isnan(rows.times[:2, ~is_known]).all()
        assert set(rows.times[2]) == {RIDES["at"][0].timestamp()}
        assert rows.failures is None

    def test_each_row_of_a_batch_has_its_own_outcome(self, rides):
        old, fresh = NOW - TTL - timedelta(minutes=20), NOW - TTL + timedelta(minutes=90)
        rides.write(newcomers(101, 102, 103, 104, at=[old, fresh, fresh, fresh]))
        rides.write_cell(103, "rating", Value())
        rides.write_cell(104, "rating", Value(string_val="high"))
        rows = newcomers(101, 102, 103, 104, 105)
        outcomes = ["expired", "ok", "null", "error", "not_found"]
        with rides.serving() as client:
            assert lookups(client, rows) == outcomes
            assert lookups(client, rows[::-1]) == outcomes[::-1]

    def test_a_later_write_is_served_and_a_dropped_connection_costs_no_lookup(self, rides):
        rows = newcomers(201, 202)
        with rides.serving() as client:
            assert lookups(client, rows) == ["not_found"] * 2
            rides.write(rows)
            for _ in range(2):
                rides.server.drop_connections()
                assert sources(assert_scores(client, rows)) == {"store"}

    def test_the_live_copy_follows_it_through_a_restart(self, rides):
        def live():
            return client.get("/readyz").json()["live_copy"]

        def is_copied():
            results = batch(client, pushed[IDS.columns], faults=[{"kind": "error"}])
            return sources(results) == {"snapshot"}

        pushed = newcomers(301, 302)
        with rides.serving(refresh_seconds=0.2, chaos=True, breaker_failures=1) as client:
            assert_is_read(client)
            assert eventually(lambda: live()["follows_by"]) == self.follows_by
            rides.write(pushed)
            if self.follows_by == "reads":
                assert_scores(client, pushed)
            eventually(is_copied, seconds=60)
            rides.server.kill()
            try:
                assert [*lookups(client), *lookups(client)] == ["error", "circuit_open"]
                assert sources(assert_scores(client, pd.concat([RIDES, pushed]))) == {"snapshot"}
            finally:
                rides.server.start()
            assert_is_read(client)
            assert live()["error"] is None

    def test_a_hang_ends_at_the_deadline_and_shutdown_leaves_nothing_open(self, rides):
        def held():
            peers = [each.raddr for each in psutil.Process().net_connections("tcp")]
            threads = [each for each in threading.enumerate() if each.name == "store"]
            return peers.count(("127.0.0.1", rides.server.port)) + len(threads)

        gc.collect()
        before = held()
        gc.disable()
        try:
            with rides.serving(deadline_ms=400, breaker_failures=1) as client:
                assert_is_read(client)
                rides.server.pause()
                assert [*lookups(client), *lookups(client)] == ["timeout", "circuit_open"]
                rides.server.resume()
                assert_is_read(client)
                rides.server.pause()  # The service stops while its store hangs.
                assert lookups(client) == ["timeout"]
            rides.server.resume()
            eventually(lambda: held() <= before)
        finally:
            rides.server.resume()
            gc.enable()


class ListedConformance(Conformance):
    """For a store that can be listed."""

    follows_by = "passes"

    def test_without_a_model_a_view_that_has_no_table_costs_no_other_view(self, rides):
        drivers = rides.schema.views[0]
        schema = replace(
            rides.schema,
            views=(replace(drivers, name="dropped", features=(Feature("x"),)), drivers),
            inputs=(),
        )
        with rides.reading(schema=schema) as (reader, read):
            others = reader.for_schema(replace(schema, views=(drivers,)))
            eventually(lambda: read(IDS, others).failures is None)

    def test_every_key_is_listed_and_a_restart_is_noticed(self, rides, monkeypatch):
        for module in ("sqlite", "mysql", "postgres.scanner"):
            monkeypatch.setattr(f"failsoft.store.{module}.KEYS_PER_PAGE", 5)
        with rides.listing() as (run, listing):
            pages = listing.scanner.keys()
            keys = [key for page in iter(lambda: run(anext(pages, None)), None) for key in page]
            found = {row for _, _, ids in listing.split(keys) for row in zip(*ids, strict=True)}
            assert found >= {
                *zip(IDS["city"], IDS["driver_id"], strict=True),
                *zip(IDS["driver_id"]),
            }

            first, connected_at = run(listing.scanner.status()), listing.connected_at
            rides.write(newcomers(401))
            second = run(listing.scanner.status())
            assert (second.run_id, second.writes >= first.writes) == (first.run_id, True)
            rides.server.kill()
            rides.server.start()
            assert run(listing.scanner.status()).run_id != first.run_id
            schema, _, ids = next(listing.split(keys))
            run(listing.read(schema, ids))
            assert listing.connected_at > connected_at > 0
