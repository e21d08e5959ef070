import pytest
from hypothesis import given
from hypothesis import strategies as st

from failsoft.core.ids import canonical_id, canonical_ids
from failsoft.core.schema import Key
from failsoft.errors import RequestError


@given(number=st.integers(-(2**31), 2**31 - 1), kind=st.sampled_from(["string", "int32", "int64"]))
def test_a_whole_number_is_one_id_however_it_is_spelled(number, kind):
    own = str(number) if kind == "string" else number
    assert canonical_ids(Key("id", kind), [number, float(number), str(number)]) == [own] * 3


@given(ids=st.lists(st.text(max_size=80) | st.integers() | st.sampled_from(["é" * 128, "é" * 129])))
def test_a_list_is_judged_as_its_ids_are_one_by_one(ids):
    def judged(canonical):
        try:
            return canonical()
        except RequestError:
            return "refused"

    key = Key("id", "string")
    one_by_one = judged(lambda: [canonical_id(key, each) for each in ids])
    assert judged(lambda: canonical_ids(key, ids)) == one_by_one


@pytest.mark.parametrize("given", [2**31, "012", "+1", " 1", "1\n", "1_0", "-0", "١", 1.5, "abc"])  # noqa: RUF001
def test_an_id_outside_its_keys_type_is_refused(given):
    with pytest.raises(RequestError):
        canonical_id(Key("id", "int32"), given)


def test_only_a_marked_key_ignores_case():
    folded = [canonical_id(Key("id", "string", marked), "Ann@X.org") for marked in (True, False)]
    assert folded == ["ann@x.org", "Ann@X.org"]
