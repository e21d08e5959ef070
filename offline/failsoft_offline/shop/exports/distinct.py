"""Runs Python once for each distinct text of a column, to make a look-up table in DuckDB."""

from collections.abc import Callable, Iterator, Sequence

import duckdb
import pyarrow as pa

_BATCH_TEXTS = 100_000


class DistinctTexts:
    def __init__(self, db: duckdb.DuckDBPyConnection, name: str, query: str) -> None:
        self.db, self.name = db, name
        db.execute(f"""
            CREATE TABLE {name}_texts AS
            SELECT DISTINCT text FROM ({query}) found(text) WHERE text IS NOT NULL ORDER BY text
        """)

    def __iter__(self) -> Iterator[str]:
        for texts in self._batches():
            yield from texts

    def translate(self, columns: str, values_of: Callable[[str], Sequence[object]]) -> None:
        """Make the table `name`, with the column `text` and these others."""
        self.db.execute(f"CREATE TABLE {self.name} (text VARCHAR, {columns})")
        for texts in self._batches():
            values = [pa.array(column) for column in zip(*map(values_of, texts), strict=True)]
            names = [str(number) for number in range(len(values) + 1)]
            self.db.from_arrow(pa.table([texts, *values], names)).insert_into(self.name)

    def _batches(self) -> Iterator[list[str]]:
        with self.db.cursor() as cursor:
            cursor.execute(f"FROM {self.name}_texts")
            while rows := cursor.fetchmany(_BATCH_TEXTS):
                yield [text for (text,) in rows]
