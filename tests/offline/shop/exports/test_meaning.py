"""What lines mean, and which lines stop a run."""

from datetime import UTC, datetime, timedelta

import pytest

from failsoft.core.ids import canonical_id
from failsoft.core.schema import Key
from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.exports.statuses import combined
from failsoft_offline.tabular.errors import TableError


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
        ("Price,Total", ["10,9", "10,9", "10,9"], 27),
        ("Price,Amount", ["10,35", "10,35", "10,35"], 35),
    ],
)
def test_totals_are_told_from_line_amounts(read, header, cells, money):
    lines = "".join(f"1,a,2024-01-05,{each}\n" for each in cells)
    assert read(f"Order,Customer,Date,{header}\n{lines}").money == {"a": money}


def test_an_amount_that_could_be_either_is_asked_about_once(read):
    export = "Order,Customer,Date,Amount\n" + "1,a,2024-01-05,10\n" * 2
    with pytest.raises(TableError, match=r"row 2: 'Amount' .* --amounts order or --amounts line"):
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
    with pytest.raises(TableError, match=f"orders.csv, row 5, column {message}"):
        read(f"Title\nCustomer,Date,Amount\nb,2024-01-05,1\n\n{row}\n")


def test_a_file_without_any_customer_is_refused_unless_its_layout_is_known(read):
    export = "Customer,Date,Amount\n,2024-01-05,1\n"
    with pytest.raises(TableError, match="no customer in its column 'Customer'"):
        read(export)
    assert read(export, after=read(export + "a,2024-01-05,1\n")).lines == []


def test_currency_signs_that_differ_stop_the_run(read):
    with pytest.raises(TableError, match="row 3: '¥' cannot be added to '€'"):
        read("Customer,Date,Amount\na,2024-01-05,€3\nb,2024-01-05,¥300\n")


@pytest.mark.parametrize(
    ("columns", "cells", "clash"),
    [
        ("Amount,Currency", ["3,usd", "3,EUR"], "'EUR' cannot be added to 'usd'"),
        ("Amount", ["CHF 3", "3 kr"], "'kr' cannot be added to 'CHF'"),
        ("Amount", ["$3", "3 USD", "$3", "3", "CA$3"], r"'CA\$' cannot be added to 'USD'"),
    ],
)
def test_a_later_file_in_another_currency_is_refused(read, columns, cells, clash):
    *fitting, other = (f"Customer,Date,{columns}\na,2024-01-05,{each}\n" for each in cells)
    earlier = None
    for export in fitting:
        earlier = read(export, after=earlier)
    with pytest.raises(TableError, match=f"row 2: {clash}, the currency of the orders already"):
        read(other, after=earlier)
    assert read(other, after=earlier, columns={"currency": ""}).money == {"a": 3}
    replacing = ExportOptions().remembering(earlier.report.to_remember, replacing=True)
    assert replacing.earlier.currency is None


def test_a_header_may_name_the_currency(read):
    euros = read("Customer,Date,Amount (EUR)\na,2024-01-05,3\n")
    assert read("Customer,Date,Amount (net)\na,2024-01-05,3 €\n", after=euros).money == {"a": 3}
    with pytest.raises(TableError, match="'£' cannot be added to 'EUR'"):
        read("Customer,Date,Amount (£)\na,2024-01-05,3\n", after=euros)


@pytest.mark.parametrize(
    ("rows", "money"),
    [(["30,refunded,", "-30,refunded,"], 0), (["30,paid,10", "-10,,"], 20)],
)
def test_a_refund_with_a_row_of_its_own_on_a_later_day_counts_once(read, rows, money):
    export = "Order,Customer,Date,Total,Status,Refunds\n1,a,2024-01-05,{}\n1,a,2024-01-09,{}\n"
    result = read(export.format(*rows))
    assert (result.money, result.report.returns) == ({"a": money}, 1)


def test_a_refund_is_dated_by_its_own_date_and_stays_with_its_order(read):
    export = """
        Order,Customer,Date,Total,Refunded amount,Refunded date (UTC)
        1,a,05/01/2024 09:00,30,10,20/01/2024 08:30
        2,a,06/01/2024 09:00,30,10,
        3,a,07/01/2024 19:00,30,10,07/01/2024
        4,a,08/01/2024 09:00,30,0,0000-00-00
    """
    returns = [line for line in read(export, timezone="Asia/Tokyo").lines if line["is_return"]]
    assert [(f"{line['time']:%d %H:%M}", line["day"].day) for line in returns] == [
        ("20 08:30", 5),
        ("06 00:00", 6),
        ("07 10:00", 7),
    ]
    for date, complaint in [("soon 1", "not a date"), ("20/01/2999", "more than a day ahead")]:
        with pytest.raises(TableError, match=f"row 2, column 'Refunded .*{date}' is {complaint}"):
            read(export.replace("20/01/2024 08:30", date), date_order="dmy")


def test_an_order_may_be_cancelled_by_a_flag(read):
    flags = ["Yes", "TRUE", "1", "No", "false", "0", ""]
    rows = "".join(f"c{flag},2024-01-05,1,{flag}\n" for flag in flags)
    kept = read("Customer,Date,Amount,Cancelled\n" + rows).money
    assert set(kept) == {"cNo", "cfalse", "c0", "c"}


def test_a_clock_that_is_hours_ahead_is_no_fault(read):
    soon = datetime.now(UTC) + timedelta(hours=23)
    assert read(f"Customer,Date,Amount\na,{soon.isoformat()},1\n").report.last == soon


@pytest.mark.parametrize(
    ("meaning", "statuses"),
    [
        ("left out", "Cancelled|canceled.|VOIDED|wc-failed|Unpaid|not paid|pending|paid / void"),
        ("left out", "Suspected Fraud|fraud|Payment Review|holded|Pending PayPal|Payment error"),
        ("left out", "Awaiting bank wire payment|On backorder (not paid)|Cancelled, refund failed"),
        ("left out", "Annulée|ANNULE|Non payée|En attente|En attente de virement bancaire"),
        ("purchase", "pending / Succeeded|En attente / Payée|Partiellement remboursé"),
        ("purchase", "En attente de réapprovisionnement (payé)|Fraud check passed"),
        ("purchase", "Refund failed|Return rejected|Return cancelled|Cancellation denied"),
        ("purchase", "Declined refund|PayPal Canceled Reversal|chargeback_won"),
        ("purchase", "Refund was rejected|Refund failure|Refund voided|Remboursement échoué"),
        ("purchase", "Remboursement annulé|Retour annulé|En attente / Paiement accepté"),
        ("purchase", "Teilweise erstattet|Teilweise storniert|Nicht erstattet|Retoure storniert"),
        ("purchase", "Rückerstattung fehlgeschlagen|Completed, failed refund"),
        ("left out", "Order rejected, refund|Payment failed - refund"),
        ("left out", "Nicht bezahlt|Fehlgeschlagen|Abgebrochen|Zahlung ausstehend"),
        ("return", "Chargeback|Charged back|Remboursée|Rückerstattet"),
        ("return", "Refunded|wc-refunded|Returned|completed / refunded"),
        ("purchase", "paid|Partially refunded|pending / paid|Return requested|Shipped|Bezahlt"),
    ],
)
def test_statuses(meaning, statuses):
    assert {combined({"status": status}, {}) for status in statuses.split("|")} == {meaning}
