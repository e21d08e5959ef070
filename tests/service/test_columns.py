"""Each operation on typed columns gives what the same operation on plain lists gives."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from failsoft.core.columns import Columns, concatenate
from failsoft.core.schema import Feature

FEATURES = (Feature("number"), Feature("count", "int64"), Feature("text", "string"))
ROW = st.tuples(
    st.none() | st.floats(allow_nan=False),
    st.none() | st.just(2.5) | st.integers(-(2**63), 2**63 - 1),
    st.none() | st.sampled_from(["", "a", "é"]),
)
ROWS = st.lists(ROW, min_size=3, max_size=3)


def columns_of(rows):
    return Columns.empty(FEATURES, len(rows)).with_cells(enumerate(zip(*rows, strict=True)))


def rows_of(columns):
    assert columns.numbers.dtype == np.float64
    cells = [columns.cells(column).tolist() for column in range(len(columns.features))]
    return [tuple(it if it == it else None for it in row) for row in zip(*cells, strict=True)]


@given(ROWS, ROWS, st.lists(st.booleans(), min_size=9, max_size=9))
def test_values_stay_exact_through_every_operation(ours, theirs, flags):
    first, second, mask = columns_of(ours), columns_of(theirs), np.reshape(flags, (3, 3))
    mixed = [
        tuple((theirs if mask[column, row] else ours)[row][column] for column in range(3))
        for row in range(3)
    ]
    assert rows_of(first.replace_where(mask, second)) == mixed
    assert rows_of(concatenate([first, second, first])) == ours + theirs + ours
    replaced = first.replace_rows([2, 0], second.take([0, 1]))
    assert rows_of(replaced) == [
        theirs[1],
        ours[1],
        theirs[0],
    ]
    both = first.append(second).select([5, 1, 2, 4])
    assert rows_of(both) == [(b[2], a[1], a[2], b[1]) for a, b in zip(ours, theirs, strict=True)]
    diagonal = first.take_by_column(np.array([[0], [1], [2]]))
    assert rows_of(diagonal) == [tuple(ours[each][each] for each in range(3))]
    assert first.missing().T.tolist() == [[cell is None for cell in row] for row in ours]
    assert (rows_of(first), rows_of(second)) == (ours, theirs)
