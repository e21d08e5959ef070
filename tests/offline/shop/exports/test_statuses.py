"""Values that decide whether an order counts."""

import pytest

from failsoft.errors import SettingsError
from failsoft_cli.options.exports import export_options
from failsoft_cli.printing import print_report
from failsoft_offline.shop.exports.statuses import combined
from failsoft_offline.tabular.errors import TableError


def export(header, *cells):
    rows = "".join(f"c{at},2024-01-05,10,{cell}\n" for at, cell in enumerate(cells))
    return f"Customer,Date,Amount,{header}\n{rows}"


def test_unknown_statuses_stop_the_run_and_are_remembered_once_settled(read):
    text = export("Status", "Verzonden", "Geannuleerd", "Terug betaald", "paid")
    with pytest.raises(TableError, match=r"row 2, .*'Verzonden'.*'Geannuleerd', 'Terug.*--status"):
        read(text)
    flags = ["verzonden=purchase", "GEANNULEERD=ignore", "terug_betaald=refund"]
    first = read(text, statuses=export_options(statuses=flags).statuses)
    assert first.money == read(text, after=first).money == {"c0": 10, "c2": 0, "c3": 10}


def test_a_star_stands_for_unknown_values_only(read):
    text = export("Status", "Klaar", "failed", "paid")
    first = read(text, statuses={"*": "ignore"})
    assert first.money == {"c2": 10}
    assert read(text, after=first, statuses={"*": "purchase"}).money == {"c0": 10, "c2": 10}


def test_a_first_files_only_status_is_a_sale(read, capsys):
    first = read(export("Status", "Levererad", "levererad"))
    print_report(first.report)
    assert "'levererad' is the only status" in capsys.readouterr().out
    assert read(export("Status", "Levererad", "failed"), after=first).money == {"c0": 10}
    with pytest.raises(TableError, match="'Makulerad'"):
        read(export("Status", "Makulerad"), after=first)


@pytest.mark.parametrize("cells", [("", "Makulerad"), ("Annullato", "Annullato")])
def test_an_only_status_that_may_be_the_exception_is_asked_about(read, cells):
    with pytest.raises(TableError, match=f"--status {cells[1]}=purchase"):
        read(export("Status", *cells))


@pytest.mark.parametrize(
    "status", ["Shipped back", "Not delivered", "Closed - lost", "To be paid", "3", "Awaiting"]
)
def test_a_word_for_a_sale_among_others_is_not_enough(status):
    assert combined({"status": status}, {}) is None


def test_an_unknown_value_is_no_obstacle_on_an_order_that_is_cancelled_anyway(read):
    text = export("Status,Payment status", "shipped,paid", "cancelled,Afgewezen")
    assert read(text).money == {"c0": 10}


@pytest.mark.parametrize("word", ["Tak", "да", "confirmed"])
def test_an_unknown_word_in_a_flag_is_not_a_no(read, word):
    text = export("Cancelled", "No", word, "Nie")
    with pytest.raises(TableError, match=f"row 3, column 'Cancelled'.*'{word}'"):
        read(text)
    assert read(text, statuses={word: "ignore", "Nie": "purchase"}).money == {"c0": 10, "c2": 10}


def test_a_numbered_status_does_not_change_a_flag(read):
    text = export("Status,Cancelled", "1,0", "1,1", "-1,0")
    assert read(text, statuses={"1": "purchase", "-1": "ignore"}).money == {"c0": 10}


@pytest.mark.parametrize("cells", [("No", "Yes"), ("0", "1"), ("", "TRUE")])
@pytest.mark.parametrize(
    ("header", "money"),
    [
        ("Charged back", {"c1": 0}),
        ("isRefunded", {"c1": 0}),
        ("Refunded", {"c1": 0}),
        ("is_voided", {}),
        ("Return customer", {"c1": 10}),
    ],
)
def test_a_column_named_after_a_status_is_a_flag(read, header, cells, money):
    assert read(export(header, *cells)).money == {"c0": 10} | money


def test_a_flag_or_a_refund_may_first_be_set_late(read):
    assert read(export("Chargeback", *["0"] * 400, "1")).money["c400"] == 0
    assert read(export("Refunded", *["0"] * 400, "4")).money["c400"] == 6


def test_both_status_columns_are_asked_for(read):
    text = export("Stato,Pagamento", "Aperto,Pagato", "Annullato,Rimborso", "Aperto,Annullato")
    with pytest.raises(TableError, match=r"'Stato' holds .* --column status=NAME"):
        read(text)
    with pytest.raises(TableError, match=r"'Pagamento' holds .* --column payment=NAME"):
        read(text, columns={"status": "Stato"})
    columns = {"status": "Stato", "payment": "Pagamento"}
    statuses = {"Annullato": "ignore", "*": "purchase"}
    assert read(text, columns=columns, statuses=statuses).money == {"c0": 10}


@pytest.mark.parametrize("flag", ["paid", "paid=yes", "=ignore"])
def test_a_wrong_status_flag_is_explained(flag):
    with pytest.raises(SettingsError, match=r"--status takes VALUE=purchase\|ignore\|refund"):
        export_options(statuses=[flag])
