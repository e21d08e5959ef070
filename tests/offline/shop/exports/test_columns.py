import msgspec
import pytest

from failsoft.errors import SettingsError
from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.tabular.errors import TableError

DUTCH = "Klant,Dag,Bedrag\na,2024-01-05,5\n"
NAMED = {"customer": "klant", "time": "Dag", "amount": "Bedrag"}


@pytest.mark.parametrize(
    "header",
    ["CUSTOMER_ID,order-date,Amount (EUR)", "CustomerID,InvoiceDate,Sales", "Kunde,Datum,Preis"],
)
def test_usual_headers_are_recognized_in_any_spelling(read, header):
    assert read(f"{header}\na,2024-01-05,5\n").money == {"a": 5}


def test_a_date_and_a_clock_in_two_columns(read):
    export = "Time,Date,Customer,Amount\n3:15 PM,2024-01-05,a,5\n"
    first = read(export)
    assert first.times == read(export, after=first).times == ["2024-01-05 15:15:00"]


def test_an_id_numbers_orders_only_where_it_cannot_number_lines(read):
    assert read("id,user_id,date,total\n9,a,2024-01-05,5\n").report.columns["order"] == "id"
    assert "order" not in read("id,user_id,date,sku,total\n9,a,2024-01-05,b,5\n").report.columns


@pytest.mark.parametrize(
    ("export", "columns", "message"),
    [
        (DUTCH, {}, "--column customer=NAME.* 'Klant', 'Dag', 'Bedrag'"),
        (DUTCH, NAMED | {"order": "Nr"}, "no column 'Nr'"),
        ("Customer,Date,Amount,Total\n", {}, "'Amount' or 'Total'.* --column amount=NAME"),
        ("Customer,Date,Date,Total\n", {}, "two columns named 'Date'"),
    ],
)
def test_doubt_about_a_column_names_the_remedy(read, export, columns, message):
    with pytest.raises(TableError, match=message):
        read(export, columns=columns)


def test_a_unit_price_is_not_counted_once_beside_an_unknown_quantity(read):
    export = "Customer,Date,Stuks,Unit price\na,2024-01-05,3,5\n"
    with pytest.raises(TableError, match=r"'Stuks' may be the quantity.* --column quantity=NAME"):
        read(export)
    assert read(export, columns={"quantity": "Stuks"}).money == {"a": 15}
    assert read(export, columns={"quantity": ""}).money == {"a": 5}


@pytest.mark.parametrize("status", ["canceled", "Annulée", "STORNIERT"])
def test_cancelled_orders_do_not_count_for_want_of_a_known_header(read, status):
    export = f"Customer,Date,State,Amount\na,2024-01-05,done,5\nb,2024-01-05,{status},7\n"
    with pytest.raises(TableError, match=rf"'State' holds '{status}'.* --column status=NAME"):
        read(export)
    assert read(export, columns={"status": "State"}).money == {"a": 5}
    assert read(export, after=read(export, columns={"status": ""})).money == {"a": 5, "b": 7}
    assert read(export.replace(status, "Draft")).money == {"a": 5, "b": 7}


@pytest.mark.parametrize(
    "export",
    [
        "Amount,Type\na,2024-01-05,9,Sale\na,2024-01-06,-5,Refunded",
        "Quantity,Price,Type\na,2024-01-05,9,1,Sale\na,2024-01-06,-5,1,Cancelled",
        "Amount,Refund Amount,Refund Status\na,2024-01-05,4,0,\na,2024-01-06,5,5,Refunded",
    ],
)
def test_an_unknown_status_is_no_obstacle_where_the_numbers_undo_the_order(read, export):
    assert read(f"Customer,Date,{export}\n").money == {"a": 4}


@pytest.mark.parametrize(
    "headers", ["Order Status,Bestellstatus", "Status,Statut", "Transaction Status,Order State"]
)
def test_two_known_status_headers_need_no_choice(read, headers):
    export = f"Customer,Date,Amount,{headers}\na,2024-01-05,5,ok,x\nb,2024-01-05,7,failed,x\n"
    assert read(export).money == {"a": 5}


def test_a_german_export_names_its_currency_and_payment(read):
    export = "Kunde;Datum;Betrag;Währung;Zahlungsstatus\na;2024-01-05;5;EUR;Bezahlt\n"
    assert read(f"{export}b;2024-01-05;7;EUR;Fehlgeschlagen\n").money == {"a": 5}
    with pytest.raises(TableError, match="'CHF' cannot be added to 'EUR'"):
        read(f"{export}b;2024-01-05;7;CHF;Bezahlt\n")


@pytest.mark.parametrize(
    "header",
    [
        "Numéro de commande;Date de commande;Client;Statut;Quantité;Prix unitaire",
        "N° COMMANDE;DATE COMMANDE;CODE CLIENT;ETAT COMMANDE;QUANTITE;PRIX UNITAIRE",
        "Bestellnummer;Bestelldatum;Kundennummer;Bestellstatus;Menge;Einzelpreis",
    ],
)
def test_french_and_german_headers(read, header):
    result = read(f"{header}\n7;21/03/2024;a;Payée;2;12,50\n8;22/03/2024;a;Annulée;1;5,00\n")
    assert (result.money, result.column("order")) == ({"a": 25}, ["7"])


def test_named_columns_are_remembered_and_yield_to_other_headers(read):
    first = read(DUTCH, columns=NAMED)
    other = read("Customer,Date,Amount\nb,2024-01-06,7\n", after=first)
    assert other.money == {"b": 7}
    assert read(DUTCH, after=first).money == read(DUTCH, after=other).money == {"a": 5}


def test_what_is_remembered_survives_json(read):
    kept = read(DUTCH, columns=NAMED, timezone="europe/paris").report.to_remember
    assert msgspec.json.decode(msgspec.json.encode(kept), type=ExportOptions) == kept
    assert kept.timezone == "Europe/Paris"


@pytest.mark.parametrize(
    "options",
    [{"columns": {"buyer": "Klant"}}, {"timezone": "../Mars"}, {"encoding": "hex"}],
    ids=str,
)
def test_a_wrong_option_is_explained(read, options):
    with pytest.raises(SettingsError, match=f"--{next(iter(options)).rstrip('s')}"):
        read(DUTCH, **options)
