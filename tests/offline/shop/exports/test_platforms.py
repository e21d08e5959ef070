"""Exports laid out as shop systems lay them out."""

import random

import pytest

from failsoft_offline.tabular.errors import TableError

SHOPIFY = """\
Name,Email,Financial Status,Paid at,Currency,Subtotal,Shipping,Total,Created at,\
Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Billing Country,Cancelled at,\
Refunded Amount,Id
#1001,Ann@Example.com,paid,2024-03-02 09:00:00 -0500,USD,50.00,5.00,55.00,\
2024-03-01 22:30:10 -0500,2,Mug,20.00,MUG,US,,0.00,51
#1001,Ann@Example.com,,,,,,,2024-03-01 22:30:10 -0500,1,Card,10.00,,,,,
#1002,ann@example.com,partially_refunded,,USD,30.00,0.00,30.00,\
2024-03-15 08:00:00 -0400,1,Mug,20.00,MUG,US,,10.00,52
#1002,,,,,,,,,1,Card,10.00,,,,,
#1003,bo@example.com,refunded,,USD,20.00,0.00,20.00,\
2024-03-16 08:00:00 -0400,1,Mug,20.00,MUG,CA,,20.00,53
#1004,cy@example.com,voided,,USD,30.00,0.00,30.00,\
2024-03-17 08:00:00 -0400,1,Mug,20.00,MUG,US,,0.00,54
#1004,cy@example.com,,,,,,,2024-03-17 08:00:00 -0400,1,Card,10.00,,,,,
#1005,di@example.com,paid,,USD,20.00,0.00,20.00,\
2024-03-18 08:00:00 -0400,1,Mug,20.00,MUG,US,2024-03-19 08:00:00 -0400,0.00,55
#1006,,paid,,USD,20.00,0.00,20.00,2024-03-18 09:00:00 -0400,1,Mug,20.00,MUG,US,,0.00,56
"""
WOOCOMMERCE = """\
Order Number,Order Status,Order Date,Customer User ID,Email (Billing),Order Refund Amount,\
Order Total Amount,SKU,Item #,Item Name,Quantity (- Refund),Item Cost
501,Completed,2024-03-01 10:00,7,ann@example.com,0,45,MUG,1,Mug,1,20
501,Completed,2024-03-01 10:00,7,ann@example.com,0,45,POT,2,Pot,1,20
502,Processing,2024-03-02 10:00,0,bo@example.com,5,30,MUG,1,Mug,1,20
502,Processing,2024-03-02 10:00,0,bo@example.com,5,30,CARD,2,Card,1,10
503,wc-refunded,2024-03-03 10:00,0,cy@example.com,0,20,MUG,1,Mug,1,20
504,Pending payment,2024-03-04 10:00,0,di@example.com,0,20,MUG,1,Mug,1,20
505,wc-on-hold,2024-03-04 11:00,0,di@example.com,0,20,MUG,1,Mug,1,20
"""
STRIPE = """\
id,Created date (UTC),Amount,Amount Refunded,Currency,Converted Amount,\
Converted Amount Refunded,Converted Currency,Description,Status,Customer ID,Customer Email
ch_1,2024-03-01 23:30:00,20.00,0.00,usd,20.00,0.00,usd,Invoice 1,Paid,cus_aB,ann@example.com
ch_2,2024-03-02 10:00:00,3000,1500,jpy,20.00,10.00,usd,Invoice 2,Paid,cus_Ab,bo@example.com
ch_3,2024-03-03 10:00:00,20.00,0.00,usd,,,,Invoice 3,Failed,cus_aB,ann@example.com
"""
MAGENTO = """\
ID,Purchase Date,Bill-to Name,Grand Total (Base),Grand Total (Purchased),Status,Customer Email,\
Subtotal,Customer Name,Total Refunded
000000001,"Mar 1, 2024 1:00:00 PM",Ann,55.0000,55.0000,Complete,ann@example.com,50.0000,Ann,
000000002,"Mar 2, 2024 1:00:00 PM",Bo,20.0000,20.0000,Closed,bo@example.com,20.0000,Bo,20.0000
000000003,"Mar 3, 2024 1:00:00 PM",Cy,90.0000,90.0000,Suspected Fraud,cy@example.com,90.0000,Cy,
"""
ETSY = """\
Sale Date,Order ID,Buyer User ID,Full Name,Number of Items,Currency,Order Value,Shipping,\
Order Total,Status,Order Net,Adjusted Order Total,Buyer,SKU
03/21/24,301,ann1,Ann Lee,1,USD,20.00,5.00,25.00,Completed,22.00,0.00,Ann Lee,MUG
03/22/24,302,ann2,Ann Lee,2,USD,40.00,5.00,45.00,Completed,41.00,0.00,Ann Lee,POT
"""


def test_shopify(read):
    result = read(SHOPIFY, timezone="America/New_York")
    assert result.money == {"ann@example.com": 75, "bo@example.com": 0}
    assert result.column("order") == ["#1001"] * 2 + ["#1002"] * 3 + ["#1003"] * 2
    assert result.column("product") == ["MUG", "Card", "MUG", "Card", None, "MUG", None]
    assert result.column("is_return") == [False, False, False, False, True, False, True]
    assert result.column("country") == ["US"] * 5 + ["CA"] * 2
    assert (result.times[0], str(result.lines[0]["day"])) == ("2024-03-02 03:30:10", "2024-03-01")
    assert [line["order"] for line in result.lines if line["cancelled"]] == [
        "#1004",
        "#1004",
        "#1005",
    ]
    report = result.report
    assert [(each.status, each.lines, each.treatment) for each in report.statuses] == [
        ("paid", 2, "purchase"),
        ("partially_refunded", 2, "purchase"),
        ("voided", 2, "left out"),
        ("paid / cancelled", 1, "left out"),
        ("refunded", 1, "return"),
    ]
    assert (report.lines, report.customers, report.returns) == (7, 2, 2)
    assert (report.without_customer, report.cancelled, report.email_ids) == (1, 3, True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("export", [SHOPIFY, WOOCOMMERCE], ids=["Shopify", "WooCommerce"])
def test_sorting_the_rows_changes_nobodys_money(read, export, seed):
    header, *rows = export.splitlines(keepends=True)
    random.Random(seed).shuffle(rows)
    assert read(header + "".join(rows)).money == read(export).money


def test_woocommerce(read):
    result = read(WOOCOMMERCE)
    assert result.money == {"ann@example.com": 45, "bo@example.com": 25, "cy@example.com": 0}
    assert result.report.cancelled == 2


def test_a_line_that_lost_its_order_number_does_not_repeat_the_total(read):
    assert read(WOOCOMMERCE.replace("501", "", 1)).lines == read(WOOCOMMERCE).lines


def test_woocommerces_guests_are_not_one_customer(read):
    assert read(WOOCOMMERCE, columns={"customer": "customer user id"}).money == {"7": 45}


@pytest.mark.parametrize("guest", ["0", "0.0"])
def test_id_0_is_a_guest_in_any_shop(read, guest):
    result = read(f"Customer ID,Date,Total\n{guest},2024-03-01,5\n10,2024-03-01,7\n")
    assert (result.money, result.report.without_customer) == ({"10": 7}, 1)


@pytest.mark.parametrize(("ids", "money"), [("0012", {"0": 10}), ("00012", {})])
def test_id_0_is_a_customer_where_ids_count_from_it(read, ids, money):
    lines = "".join(f"{each},2024-03-1{day},5\n" for day, each in enumerate(ids))
    assert read(f"Customer ID,Date,Total\n{lines}").money == money | {"1": 5, "2": 5}


def test_naming_a_total_as_the_amount_still_counts_it_once(read):
    export = WOOCOMMERCE.replace("Order Total Amount", "Bedrag")
    assert read(export, columns={"amount": "Bedrag"}).money == read(WOOCOMMERCE).money


@pytest.mark.parametrize(
    "headers",
    ["amazon-order-id,asin,quantity", "order-id,order-item-id,quantity-purchased"],
)
def test_amazons_item_price_is_for_the_whole_quantity(read, headers):
    result = read(f"""
        {headers},buyer-email,purchase-date,item-price
        111-22,1,3,ann@example.com,2024-01-15T10:00:00+00:00,30.00
        111-22,2,2,ann@example.com,2024-01-15T10:00:00+00:00,30.00
    """)
    assert result.money == {"ann@example.com": 60}
    assert (result.column("order"), result.column("quantity")) == (["111-22"] * 2, [3, 2])


def test_magento(read):
    result = read(MAGENTO)
    assert result.money == {"ann@example.com": 55, "bo@example.com": 0}
    assert result.column("order") == ["000000001", "000000002", "000000002"]


@pytest.mark.parametrize("at_home", [0, 400])
@pytest.mark.parametrize("columns", [{}, {"amount": "Grand Total (Base)"}])
def test_magentos_totals_and_refunds_are_in_the_shops_currency(read, columns, at_home):
    export = (
        "ID,Purchase Date,Grand Total (Base),Grand Total (Purchased),Email,Total Refunded\n"
        + "".join(f"{order},2024-03-01,$0.00,$0.00,c,\n" for order in range(at_home))
        + "A,2024-03-01,$55.00,¥8250,a,¥8250\nB,2024-03-01,$20.00,¥3000,b,¥750\n"
    )
    money = read(export, columns=columns).money
    assert (money["a"], money["b"]) == (0, 15)
    with pytest.raises(TableError, match="the amount is missing"):
        read(export.replace("$55.00", ""), columns=columns)


def test_magentos_refund_is_left_as_it_is_beside_the_buyers_total(read):
    export = MAGENTO.replace("20.0000,20.0000,Closed", "8.0000,30.0000,Closed")
    for result in (
        read(export, columns={"amount": "Grand Total (Purchased)"}),
        read(export.replace("Grand Total (Base)", "Other")),
    ):
        assert result.money == {"ann@example.com": 55, "bo@example.com": 10}


@pytest.mark.parametrize("columns", [{}, {"customer": "From Email Address"}])
def test_paypals_refund_is_not_booked_to_the_shop_itself(read, columns):
    header = "Date,Type,Gross,Fee,Net,From Email Address,To Email Address\n"
    paid = "2024-03-01,Website Payment,35,-1,34,ann@example.com,shop@example.com\n"
    repaid = "2024-03-02,Payment Refund,-35,1,-34,shop@example.com,ann@example.com\n"
    with pytest.raises(TableError, match=r"PayPal's activity.* to 'Email'"):
        read(header + paid + repaid, columns=columns)
    renamed = header.replace("From Email Address", "Email")
    assert read(renamed + paid).money == {"ann@example.com": 35}


def test_etsys_namesakes_are_two_customers(read):
    assert read(ETSY).money == {"ann1": 25, "ann2": 45}


def test_stripe(read):
    result = read(STRIPE, timezone="Asia/Tokyo")
    assert result.money == {"cus_aB": 20, "cus_Ab": 10}
    assert result.column("product") == [None] * 3
    assert (result.times[0], str(result.lines[0]["day"])) == ("2024-03-01 23:30:00", "2024-03-02")


def test_guests_make_the_e_mail_address_the_id_and_it_stays_so(read):
    first = read(STRIPE.replace("cus_Ab", ""))
    assert first.money == {"ann@example.com": 20, "bo@example.com": 10}
    assert read(STRIPE, after=first).money == first.money


def test_currencies_are_not_added_together(read):
    with pytest.raises(TableError, match="row 3: 'jpy' cannot be added to 'usd'"):
        read(STRIPE, columns={"amount": "Amount"})
    assert read(STRIPE, columns={"amount": "Amount", "currency": ""}).money["cus_Ab"] == 1500
