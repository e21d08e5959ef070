import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from failsoft.core.columns import Columns
from failsoft.core.frames import frame_of, group_by_dtypes
from failsoft.core.schema import Feature

COLUMNS = [
    Feature("count", "int64"),
    Feature("gappy", "int32", has_nulls=True),
    Feature("flag", "bool"),
    Feature("maybe", "bool", has_nulls=True),
    Feature("text", "string"),
]
NUMBER, TRUTH = st.sampled_from([3, 2**60 + 1, 2.5, math.nan]), st.sampled_from([0, 1, math.nan])
ROW = st.tuples(NUMBER, NUMBER, TRUTH, TRUTH, st.sampled_from(["", "a", None, math.nan]))


@given(st.lists(ROW, min_size=1, max_size=6))
def test_a_row_has_the_same_values_and_dtypes_in_any_batch(rows):
    values = Columns.empty(tuple(COLUMNS), len(rows)).with_cells(enumerate(zip(*rows, strict=True)))
    seen = []
    for group in group_by_dtypes(values):
        together = frame_of(values.take(group))
        for place, row in enumerate(np.arange(len(rows))[group]):
            alone = frame_of(values.take([row]))
            assert together[place : place + 1].reset_index(drop=True).equals(alone)
            seen.append(row)
    assert sorted(seen) == list(range(len(rows)))
