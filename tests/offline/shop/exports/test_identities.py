"""Which column tells orders, products and customers apart."""

import pytest

from failsoft_offline.tabular.errors import TableError


@pytest.mark.parametrize("receipt", ["", "77"])
def test_shopifys_name_is_the_order_beside_a_receipt_number(read, receipt):
    result = read(f"""
        Name,Email,Financial Status,Total,Created at,Lineitem quantity,Lineitem price,Receipt Number
        #1,a@example.com,paid,9,2024-05-01 10:00,1,9,{receipt}
        #2,b@example.com,voided,12,2024-05-02 10:00,1,5,
        #2,b@example.com,,,2024-05-02 10:00,1,7,
    """)
    assert (result.money, result.column("order")) == ({"a@example.com": 9}, ["#1"])


def test_an_empty_column_loses_to_a_filled_one(read):
    result = read("""
        Order ID,Invoice,Customer,Order date,Date,Order total,Amount,Order status,Status,SKU,Item
        ,7,a,,2024-05-01,,5,,paid,,Tea
        ,8,a,,2024-05-01,,6,,failed,,Tea
    """)
    assert result.money == {"a": 5}
    assert (result.column("order"), result.column("product")) == (["7"], ["Tea"])


def test_a_header_may_end_like_a_known_one(read):
    result = read("""
        Customer,Date,WebOrderNo,Product Ref,Line total
        a,2024-05-01,W1,p,5
        a,2024-05-01,W2,q,5
    """)
    assert (result.column("order"), result.column("product")) == (["W1", "W2"], ["p", "q"])


@pytest.mark.parametrize(
    ("rows", "orders"),
    [
        ("B1,a,2024-05-01,5\nB1,a,,6\n", 1),
        ("B1,a,2024-05-01,5\nB2,a,2024-05-01,6\n", 2),
        ("B1,a,2024-05-01,5\nB1,a,2024-05-01,6\nB2,a,2024-05-01,6\n", 2),
    ],
)
def test_a_column_that_acts_like_order_numbers_is_asked_about(read, rows, orders):
    export = f"Bon,Customer,Date,Line total\n{rows}"
    with pytest.raises(TableError, match=r"'Bon' may be the order's number.*--column order=NAME"):
        read(export)
    assert len(set(read(export, columns={"order": "Bon"}).column("order"))) == orders


def test_numbers_of_lines_or_of_shelves_do_not_stop_a_nightly_file(read):
    first = read("Row,Shelf,Customer,Date,Line total\n1,7,a,2024-05-01,5\n")
    night = "Row,Shelf,Customer,Date,Line total\n2,7,a,2024-05-02,5\n3,8,a,2024-05-02,5\n"
    assert read(night + "4,8,b,2024-05-02,5\n", after=first).money == {"a": 10, "b": 5}
    assert read(night, columns={"order": ""}).money == {"a": 10}


def test_an_id_beats_invoice_numbers_that_some_orders_lack_and_the_choice_stays(read):
    header, whole = "id,Customer,Date,Amount,Invoice ID\n", "ch_1,a,2024-05-01,5,in_1\n"
    partial = header + whole + "ch_2,b,2024-05-02,5,\n"
    by_id, by_invoice = read(partial), read(header + whole)
    assert by_id.column("order") == ["ch_1", "ch_2"]
    assert read(header + whole, after=by_id).column("order") == ["ch_1"]
    assert read(partial, after=by_invoice).column("order")[0] == "in_1"
    two = "id,Customer,Date,Amount,Invoice ID,Invoice Number\nch_1,a,2024-05-01,5,in_1,A-1\n"
    assert read(two).column("order") == ["ch_1"]


def test_a_rounded_order_number_can_be_done_without(read):
    export = "Customer,Date,Amount,Invoice\na,2024-05-01,5,4.5E+11\n"
    with pytest.raises(TableError, match=r"rounded.*--column order= "):
        read(export)
    assert read(export, columns={"order": ""}).money == {"a": 5}


def test_a_row_that_stripe_did_not_convert_counts_in_the_same_currency_only(read):
    export = """
        Customer,Date,Amount,Amount Refunded,Currency,Converted Amount,Converted Currency
        a,2024-05-01,900,,jpy,6,eur
        b,2024-05-02,7,2,eur,,
    """
    assert read(export).money == {"a": 6, "b": 5}
    with pytest.raises(TableError, match="'chf' cannot be added to 'eur'"):
        read(export.replace("2,eur", "2,chf"))


def test_dates_whose_year_became_their_day_are_refused(read):
    days = ["2023-05-14", "2023-04-29", "2005-02-23", "2004-11-23"]
    export = "Customer,Date,Amount\n" + "".join(f"a,{day},1\n" for day in days)
    with pytest.raises(TableError, match=r"row 4, .*'2005-02-23' .* --date-order ymd"):
        read(export)
    assert read(export, date_order="ymd").money == {"a": 4}
    assert read(export.replace("11-23", "11-09")).money == {"a": 4}


def orders_of(header, *cells):
    rows = "".join(f"{at},2024-05-01,1,{each}\n" for at, each in enumerate(cells))
    return f"Order,Date,Amount,{header}\n{rows}"


@pytest.mark.parametrize(
    ("shared", "export"),
    [
        ("Hidden", orders_of("Email", "a@example.com", "Hidden", "Hidden")),
        (
            "no@example.com",
            orders_of("Email,Billing Name", *[f"no@example.com,{n}" for n in "ABCDE"]),
        ),
        ("Cash", orders_of("Customer", *["Cash"] * 11, *[f"c{n}" for n in range(25)])),
    ],
    ids=["no address", "many names", "most orders"],
)
def test_an_id_that_many_buyers_share_is_asked_about_once(read, shared, export):
    with pytest.raises(TableError, match=f"--customer {shared}=guest.*--customer {shared}=real"):
        read(export)
    for choice in ("guest", "real"):
        first = read(export + "99,2024-05-01,1,z@example.com\n", customers={shared: choice})
        kept = shared.lower() in map(str.lower, read(export, after=first).money)
        assert kept == (choice == "real")


def test_a_customer_may_have_a_few_names(read):
    export = orders_of("Email,Billing Name", *[f"a@example.com,{name}" for name in "AABBCC"])
    assert read(export).money == {"a@example.com": 6}


def test_a_user_name_beats_a_masked_address(read):
    export = orders_of("Buyer Username,Buyer Email", "a,a@example.com", "b,Masked", "c,Masked")
    assert read(export).money == {"a": 1, "b": 1, "c": 1}
