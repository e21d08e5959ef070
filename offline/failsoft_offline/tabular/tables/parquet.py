"""Parquet files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from failsoft_offline.tabular.tables.table import BATCH_ROWS, HEAD_ROWS, Batch, Table

_EXACT_FLOATS = float(2**53)


def parquet_table(path: Path, name: str) -> Table:
    with pq.ParquetFile(path) as file:
        fields = [field for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        headers = [field.name for field in fields]
        first = next(file.iter_batches(HEAD_ROWS, columns=headers), None)
    columns = [] if first is None else [column.to_pandas().dropna() for column in first.columns]
    head = [[str(column.get(row, "")) for column in columns] for row in range(len(first or ()))]

    def read(positions: Sequence[int]) -> Iterator[Batch]:
        wanted = [headers[at] for at in positions]
        rows = 0
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=wanted):
                columns = [_text(batch[header]) for header in wanted]
                yield Batch(rows + 1, columns, (rows + len(batch)) / file.metadata.num_rows)
                rows += len(batch)

    binary = frozenset(at for at, field in enumerate(fields) if _is_binary(field.type))
    return Table(name, headers, head, read, binary=binary)


def _is_binary(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind)


def _text(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type) and column.type.tz:
        in_utc = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(in_utc, "Z", "")
    if not pa.types.is_floating(column.type) and not pa.types.is_decimal(column.type):
        return column.cast(pa.string())
    numbers = column.dictionary_encode()  # Prices repeat, so spell each one once.
    spelled = pc.replace_substring_regex(
        numbers.dictionary.cast(pa.string()), r"^(-?\d+\.\d+)$", r"\1e0"
    )
    values = numbers.dictionary.cast(pa.float64())
    whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), _EXACT_FLOATS))
    digits = values.cast(pa.int64(), safe=False).cast(pa.string())
    return pc.if_else(whole, digits, spelled).take(numbers.indices)
