"""Reads all of a batch's views from Postgres with one statement."""

from functools import cache, partial
from zoneinfo import ZoneInfo

from psycopg import sql

from failsoft.core.schema import Ids, Schema
from failsoft.store.cell_tables import CellTables
from failsoft.store.chunked_reader import ChunkedReader, RoundTrip
from failsoft.store.config import store_timezone
from failsoft.store.postgres.connection import PostgresConnection, bytea_array
from failsoft.store.reader import Rows

# The subquery hides the keys from the planner. It then keeps one plan, which uses the index.
_CELLS = sql.SQL("""
    SELECT {view}, entity_key, feature_name, CASE WHEN feature_name IN ({features}) THEN value END,
        COALESCE(date_part('epoch', {time}), 'Infinity')
    FROM {table} WHERE entity_key = ANY((SELECT ${parameter}::bytea[])::bytea[])
""")


class PostgresReader(ChunkedReader[PostgresConnection]):
    most_cells = 3000

    def _new_connection(self, schema: Schema) -> PostgresConnection:
        return PostgresConnection(self._config, CellTables(schema, self._config).names)

    def _round_trip_for(self, schema: Schema) -> RoundTrip:
        tables = CellTables(schema, self._config)
        statement = cache(partial(_statement, schema, tables, store_timezone(self._config)))

        async def round_trip(ids: Ids) -> Rows:
            keys = tables.keys(ids)
            cells = await self._connection.select(statement, *map(bytea_array, keys))
            return tables.rows(keys, cells)

        return round_trip


def _statement(schema: Schema, tables: CellTables, zone: ZoneInfo | None, namespace: str) -> bytes:
    """It takes an array of keys for each key group, and gives a row for each cell."""
    # Feast sends UTC without a zone, so the server takes it to be in the zone of Feast's session.
    # Without the colon, Postgres takes a name such as CET for a fixed offset.
    time = (
        sql.SQL("event_ts AT TIME ZONE {}").format(zone.key if "/" in zone.key else f":{zone.key}")
        if zone
        else sql.SQL("event_ts::timestamp")
    )
    return (
        sql.SQL("UNION ALL")
        .join(
            _CELLS.format(
                view=position,
                features=sql.SQL(",").join(each.feast_name for each in view.features),
                time=time,
                table=sql.Identifier(namespace, tables.names[position]),
                parameter=tables.groups[position] + 1,
            )
            for position, view in enumerate(schema.views)
        )
        .as_bytes()
    )
