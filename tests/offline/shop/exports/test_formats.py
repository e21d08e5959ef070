"""How an export settles its order of day and month, its time zone and its decimal mark."""

import pytest

from failsoft_offline.tabular.errors import TableError


def export(*cells, header="Customer;Date;Amount"):
    return header + "".join(f"\na;{each}" for each in cells)


def test_the_usual_spellings_of_one_moment(read):
    spellings = [
        *["2024-01-15T14:30:00Z", "2024-01-15 09:30:00 -0500", "2024-01-15T20:00:00.000+05:30"],
        *["2024/1/15 15:30", "15/01/2024 15:30", "15.01.24 15.30", "15-Jan-24 3:30 pm"],
        *["January 15th, 2024 at 3:30 PM", "Mon, 15 Jan 2024 14:30:00 GMT", "20240115153000"],
        *["Jan 15, 2024 6:30:00 AM PST", "1705329000", "1705329000000", "45306.6458333"],
    ]
    result = read(export(*[f"{each};1" for each in spellings]), timezone="Europe/Paris")
    assert result.times == ["2024-01-15 14:30:00"] * len(spellings)


def test_the_time_zone_follows_daylight_saving_and_is_remembered(read):
    seasons = export("2024-01-15 00:30;1", "2024-07-15 00:30;1")
    result = read(seasons, after=read(seasons, timezone="Europe/London"))
    assert result.times == ["2024-01-15 00:30:00", "2024-07-14 23:30:00"]
    assert [str(day) for day in result.column("day")] == ["2024-01-15", "2024-07-15"]


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        (["01/02/2024", "13/02/2024"], "2024-02-01"),
        (["01/02/2024", "02/13/2024"], "2024-01-02"),
        (["01/02/24", "13/02/24"], "2024-02-01"),
        (["01.02.2024"], "2024-02-01"),
        (["03/03/2024"], "2024-03-03"),
    ],
)
def test_one_date_settles_the_others(read, dates, first):
    assert read(export(*[f"{date};1" for date in dates])).times[0].startswith(first)


def test_dates_that_fit_both_orders_are_asked_about(read):
    with pytest.raises(TableError, match=r"row 2: '01/02/2024 10:15' .* dmy or --date-order mdy"):
        read(export("01/02/2024 10:15;1"))
    year_first = export("24/01/05;1", "24/01/20;1")
    with pytest.raises(TableError, match="--date-order ymd"):
        read(year_first)
    assert read(year_first, date_order="ymd").times[0].startswith("2024-01-05")


def test_dates_in_both_orders_stop_the_run(read):
    with pytest.raises(TableError, match=r"row 4, .*'02/15/2024' is not a date like the others"):
        read(export("13/02/2024;1", "14/02/2024;1", "02/15/2024;1"))


def test_last_nights_file_is_read_as_the_full_export_was(read):
    full = read(export("02/13/2024;12,5"))
    quiet_night = read(export(), after=full)
    night = read(export("03/01/2024;1.200"), after=quiet_night)
    assert (night.times, night.money) == (["2024-03-01 00:00:00"], {"a": 1200})


def test_a_file_outweighs_what_is_remembered_and_other_headers_end_it(read):
    full = read(export("02/13/2024;12,5"))
    assert read(export("13/02/2024;12.5"), after=full).money == {"a": 12.5}
    with pytest.raises(TableError, match="--date-order"):
        read(export("03/01/2024;1", header="Customer;Order date;Amount"), after=full)


def test_the_decimal_mark_is_settled_by_any_column_or_asked_about(read):
    header = "Customer;Date;Quantity;Price"
    assert read(export("2024-01-05;1.200;0,50", header=header)).money == {"a": 600}
    with pytest.raises(TableError, match=r"row 2: '1,200' .* --decimal point or --decimal comma"):
        read(export("2024-01-05;1,200"))
    assert read(export("2024-01-05;1,200"), decimal="point").money == {"a": 1200}
