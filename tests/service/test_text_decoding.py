import numpy as np
from feast.protos.feast.types.Value_pb2 import Value
from hypothesis import example, given
from hypothesis import strategies as st

from failsoft.core.outcomes import ERROR, OK
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.store.protos import decode_rows

VIEWS = tuple(View(name, ("id",), (Feature(name, "string"),)) for name in ("a", "b"))
SCHEMA = Schema((Key("id", "string"),), VIEWS, ("a", "b"))


def stored(text):
    return Value(string_val=text).SerializeToString(), text, OK


NULLS = [(raw, None, OK) for raw in (None, b"", Value(null_val=0).SerializeToString())]
TEXT = stored("ab")[0]
CORRUPT = [(raw, None, ERROR) for raw in (TEXT[:1], TEXT[:-1], TEXT[:-1] + b"\xff")]
CELLS = st.one_of(
    st.text(max_size=3).map(stored),
    st.integers(124, 130).map(lambda size: stored("x" * size)),
    st.sampled_from(NULLS + CORRUPT),
)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6))
@example([(stored("é"), stored("")), (NULLS[2], stored("é" * 64)), (stored("é"), NULLS[0])])
def test_each_text_is_decoded_and_a_corrupt_one_fails_only_its_own_view(rows):
    raw, texts, outcomes = np.array(rows, object).T.tolist()
    shape = (2, len(rows))
    decoded = decode_rows(SCHEMA, raw, np.zeros(shape), np.zeros(shape, np.uint8))
    assert [decoded.values.cells(column).tolist() for column in (0, 1)] == texts
    assert np.isnan(decoded.times).tolist() == (np.array(outcomes) == ERROR).tolist()
