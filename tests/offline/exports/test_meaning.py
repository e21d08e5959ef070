"""What lines mean, and which lines stop a run."""

from datetime import UTC, datetime, timedelta

import pytest

from failsoft.ids import canonical_id
from failsoft.schema import Key
from failsoft_offline.exports import ExportError
from failsoft_offline.exports.statuses import treatment


def test_without_an_order_column_lines_at_one_time_are_one_order(read):
    result = read("""
        customer,time,amount
        a,2024-01-05 10:15,5
        a,2024-01-05T11:15+01:00,5
        a,2024-01-05 10:16,5
    """)
    first, second, third = result.column("order")
    assert first == second != third
    assert result.money == {"a": 15}


def test_a_return_is_negative_and_never_a_prefix(read):
    result = read("""
        Invoice,Customer,Date,Quantity,Line total
        C1,a,2024-01-05,1,5
        2,a,2024-01-05,-1,5
        3,a,2024-01-05,1,(2.50)
    """)
    assert result.column("amount") == [5, -5, -2.5]
    assert result.column("is_return") == [False, True, True]


@pytest.mark.parametrize(
    ("rows", "money", "returns"),
    [
        (["30,refunded,", "20,,"], 0, 1),
        (["30,paid,", "20,returned,"], 30, 1),
        (["30,,", "20,returned,"], 30, 1),
        (["30,paid,", "-30,refunded,"], 0, 1),
        (["30,paid,10", "20,paid,10"], 40, 1),
        (["30,paid,10", "20,paid,5"], 35, 1),
        (["30,paid,10", "-10,paid,10"], 20, 1),
        (["30,paid,", ",refunded,10"], 20, 1),
        (["30,paid,", "20,cancelled,"], 30, 0),
    ],
)
def test_a_refund_counts_once(read, rows, money, returns):
    lines = "".join(f"1,a,2024-01-05,{row}\n" for row in rows)
    result = read("Order,Customer,Date,Line total,Status,Refunded amount\n" + lines)
    assert (result.money, result.report.returns) == ({"a": money}, returns)


@pytest.mark.parametrize(
    ("header", "cells", "money"),
    [
        ("Amount", ["10", "10", "20"], 40),
        ("Amount", ["40", "", ""], 40),
        ("Total", ["40", "40", "40"], 40),
        ("Order total", ["40", "40", "-15"], 25),
        ("Order total", ["10", "10", "20"], 40),
        ("Line total", ["10", "10", "10"], 30),
        ("Price,Total", ["10,10", "10,10", "10,10"], 30),
        ("Price,Amount", ["10,35", "10,35", "10,35"], 35),
    ],
)
def test_totals_are_told_from_line_amounts(read, header, cells, money):
    lines = "".join(f"1,a,2024-01-05,{each}\n" for each in cells)
    assert read(f"Order,Customer,Date,{header}\n{lines}").money == {"a": money}


def test_an_amount_that_could_be_either_is_asked_about_once(read):
    export = "Order,Customer,Date,Amount\n" + "1,a,2024-01-05,10\n" * 2
    with pytest.raises(ExportError, match=r"row 2: 'Amount' .* --amounts order or --amounts line"):
        read(export)
    assert read(export, after=read(export, amounts="order")).money == {"a": 10}
    assert read(export, after=read(export + "1,a,2024-01-05,3\n")).money == {"a": 20}


def test_merged_cells_continue_the_order_above(read):
    result = read("""
        Order,Customer,Date,Status,Product,Line total
        1,a,2024-01-05,paid,Mug,5
        ,,,,Pot,7
        2,,2024-01-06,paid,Mug,5
        ,,,,Pot,7
        3,b,2024-01-07,failed,Mug,5
        ,,,,Pot,7
        ,,,,Total sales,36
    """)
    assert result.money == {"a": 12}
    assert result.column("order") == ["1", "1"]


def test_an_order_number_used_again_is_another_order(read):
    result = read("""
        Order,Customer,Date,Order total
        1,a,2024-01-05,5
        1,,2024-02-05,5
        1,a,2024-03-05,5
    """)
    assert (result.money, result.report.without_customer) == ({"a": 10}, 1)


def test_e_mail_ids_are_folded_as_the_service_folds_them(read):
    ids = ["Ann@Example.COM", "STRAßE@example.de", "İΣ@example.com", "Walk-In"]
    result = read("Email,Date,Amount\n" + "".join(f"{each},2024-01-05,1\n" for each in ids))
    key = Key("customer_id", "string", case_folded=result.report.email_ids)
    assert result.report.email_ids
    assert result.column("customer") == [canonical_id(key, each) for each in ids]


def test_a_stray_e_mail_address_does_not_fold_a_shops_other_ids(read):
    export = "Customer,Date,Amount\nAb,2024-01-05,1\n"
    result = read(export + "x@example.com,2024-01-05,1\n", after=read(export))
    assert (result.column("customer")[0], result.report.email_ids) == ("Ab", False)


def test_lines_of_nobody_are_counted_and_left_out(read):
    result = read("""
        Customer,Date,Amount
        NA,2024-01-05,1
        ,2024-01-05,1
        NULL,2024-01-05,1
        Guest,2024-01-05,1
        Grand total,,4
        Printed on Monday
    """)
    assert (result.money, result.report.without_customer) == ({"NA": 1}, 5)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,2024-02-30 10:15,1", "'Date': '2024-02-30 10:15' is not a date"),
        ("a,0000-00-00,1", "'Date': '0000-00-00' is not a date"),
        ("a,,1", "'Date': the time is missing"),
        ("a,2999-01-05,1", "'Date': '2999-01-05' is more than a day ahead"),
        ("a,2024-01-05,", "'Amount': the amount is missing"),
        ("a,2024-01-05,n/a", "'Amount': 'n/a' is not a number"),
        ("a,2024-01-05,1e400", "'Amount': '1e400' is not a number"),
        ("1.23457E+11,2024-01-05,1", "'Customer': .* a spreadsheet has rounded"),
        ("#REF!,2024-01-05,1", "'Customer': '#REF!' is a spreadsheet's error"),
        ("é" * 129 + ",2024-01-05,1", "'Customer': .* 256 bytes"),
    ],
)
def test_a_bad_line_stops_the_run_with_its_row(read, row, message):
    with pytest.raises(ExportError, match=f"orders.csv, row 5, column {message}"):
        read(f"Title\nCustomer,Date,Amount\nb,2024-01-05,1\n\n{row}\n")


def test_a_file_without_any_customer_is_refused_unless_its_layout_is_known(read):
    export = "Customer,Date,Amount\n,2024-01-05,1\n"
    with pytest.raises(ExportError, match="no customer in its column 'Customer'"):
        read(export)
    assert read(export, after=read(export + "a,2024-01-05,1\n")).lines == []


def test_currency_signs_that_differ_stop_the_run(read):
    with pytest.raises(ExportError, match="row 3: '¥' cannot be added to '€'"):
        read("Customer,Date,Amount\na,2024-01-05,€3\nb,2024-01-05,¥300\n")


def test_a_clock_that_is_hours_ahead_is_no_fault(read):
    soon = datetime.now(UTC) + timedelta(hours=23)
    assert read(f"Customer,Date,Amount\na,{soon.isoformat()},1\n").report.last == soon


@pytest.mark.parametrize(
    ("meaning", "statuses"),
    [
        ("left out", "Cancelled|canceled.|VOIDED|wc-failed|Unpaid|not paid|pending|paid / void"),
        ("return", "Refunded|wc-refunded|Returned|completed / refunded"),
        ("purchase", "paid|Partially refunded|pending / paid|Return requested|Shipped|Bezahlt"),
    ],
)
def test_statuses(meaning, statuses):
    assert {treatment(status) for status in statuses.split("|")} == {meaning}
