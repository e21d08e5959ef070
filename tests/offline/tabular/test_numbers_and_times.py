from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from failsoft_offline.tabular.numbers import read_number
from failsoft_offline.tabular.times import read_time


@pytest.mark.parametrize(
    ("text", "by_point", "by_comma"),
    [
        ("1,234", 1234, 1.234),
        ("0,234", None, 0.234),
        ("1.234e0", 1.234, 1.234),
        ("-$1,234.50", -1234.5, None),
        ("($12.50)", -12.5, None),
        ("\u22121.234,5 €", None, -1234.5),
        ("1\xa0234,50 kr", None, 1234.5),
        ("CHF 1'234.50", 1234.5, None),
        ("Rs. 1,23,456.00", 123456, None),
        ("12.50-", -12.5, None),
        ("12,-", None, 12),
        ("1.2k", None, None),
        ("12 34", None, None),
        ("15%", None, None),
        ("inf", None, None),
        ("$", None, None),
    ],
)
def test_numbers(text, by_point, by_comma):
    assert read_number(text) == (by_point, by_comma)


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "£{}", "{} EUR"]))
def test_any_sum_is_read_back(cents, template):
    text = template.format(f"{cents / 100:,.2f}")
    assert read_number(text)[0] == cents / 100
    assert read_number(text.translate(str.maketrans(".,", ",.")))[1] == cents / 100


@given(st.text("0123456789 .,:/-+()eTZ$jan", max_size=25) | st.text())
def test_no_text_raises(text):
    assert (len(read_number(text)), len(read_time(text, UTC))) == (2, 3)


@given(
    st.datetimes(datetime.fromisoformat("1971-01-01"), datetime.fromisoformat("2060-01-01")),
    st.sampled_from(["%d/%m/%Y %H:%M:%S", "%d %B %y %I:%M:%S %p", "%Y%m%d %H:%M:%S"]),
)
def test_any_time_is_read_back(time, spelling):
    assert read_time(time.strftime(spelling), UTC)[0] == time.replace(microsecond=0, tzinfo=UTC)
