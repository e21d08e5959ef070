"""Exports that are read differently from the stored lines, or that leave no line."""

import shlex

import msgspec
import pytest
from typer.testing import CliRunner

from failsoft.workspace.forgotten import Forgotten
from failsoft_cli.commands.shop import app
from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.ingestion import Choices, ingest
from failsoft_offline.shop.orders import Orders, write_orders
from failsoft_offline.tabular.errors import TableError
from tests.offline.shop.shops import features_of


@pytest.fixture
def add(shop, tmp_path):
    def add(text, saved_as="utf-8", replace=False, **options):
        (tmp_path / "orders.csv").write_text(text, encoding=saved_as)
        ingest(shop, tmp_path / "orders.csv", ExportOptions(**options), Choices(replace=replace))
        return features_of(shop)["money"].to_dict()

    return add


def make_version_1(shop):
    orders = Orders(shop.orders_file)
    reading = orders.summary.reading
    options = {"last_used": reading.options["last_used"]}
    reading = msgspec.structs.replace(reading, version=1, options=options)
    lines = list(orders.groups("Reading"))
    write_orders(shop.orders_file, lines, reading, Forgotten.of(shop.workspace))


def test_a_file_without_any_sale_names_a_flag_that_counts_its_orders(shop, add, tmp_path):
    with pytest.raises(TableError, match="'On hold'") as stop:
        add("Customer,Date,Amount,Status\na,2024-01-05,4,On hold\n")
    flags = shlex.split(str(stop.value).partition("count them with ")[2].removesuffix("."))
    command = ["ingest", str(tmp_path / "orders.csv"), "--dir", str(shop.workspace.root), *flags]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert add("Customer,Date,Amount,Status\na,2024-01-06,3,on hold\n") == {"a": 7}


def test_orders_that_version_1_stored_without_numbers_get_them(shop, add):
    text = "Customer,Web Order No,Date,Line total\na,1,2024-01-05,10\na,2,2024-01-06,-4\n"
    add(text, columns={"order": ""})
    make_version_1(shop)
    later = "a,3,2024-01-09,1\n"
    assert add(text.splitlines(keepends=True)[0] + later) == add(text + later) == {"a": 7}
    assert features_of(shop).loc["a", "frequency"] == 2


def test_a_version_1_workspace_keeps_windows_1252(shop, add):
    add("Customer,Date,Amount\nZoë,2024-01-05,1\n", "cp1252", encoding="cp1252")
    make_version_1(shop)
    assert add("Customer,Date,Amount\nZoë,2024-01-06,2\n", "cp1252") == {"Zoë": 3}


def test_a_corrected_encoding_does_not_split_a_customer(add):
    text = "Customer,Date,Amount\nЮлия,2024-01-0{},1\n"
    add(text.format(5), "cp1251", encoding="cp1252")
    with pytest.raises(TableError, match=r"another --encoding .* --replace"):
        add(text.format(6), "cp1251", encoding="cp1251")
    assert add(text.format(6), "cp1251", replace=True, encoding="cp1251") == {"Юлия": 1}


def purchases(names, lines, day):
    rows = "".join(f"{names[n % len(names)]},2024-01-0{day},1\n" for n in range(lines))
    return f"Customer,Date,Line total\n{rows}"


RUSSIAN = ["Мария Соколова", "Юлия Лебедева"]
POLISH = [
    f"{first} {last}"
    for first in ("Paweł", "Michał", "Małgorzata", "Bożena", "Rafał", "Elżbieta", "Stanisław")
    for last in (
        *("Dąbrowski", "Wiśniewski", "Zając", "Woźniak", "Kamiński", "Jabłoński", "Bąk"),
        *(
            "Kozłowski",
            "Zieliński",
            "Szymański",
            "Stępień",
            "Gołębiowski",
            "Błaszczyk",
            "Ziółkowski",
        ),
    )
]


@pytest.mark.parametrize(
    ("named", "names", "saved_as"),
    [(None, RUSSIAN, "cp1251"), ("cp1252", RUSSIAN, "cp1251"), (None, POLISH, "cp1250")],
)
def test_a_long_file_in_another_code_page_is_refused(add, named, names, saved_as):
    add(purchases(["Jörg Müller"], 1, 5), "cp1252", encoding=named)
    with pytest.raises(TableError, match=f"--encoding {saved_as}.* --encoding cp1252"):
        add(purchases(names, 200, 6), saved_as)
    assert set(add(purchases(names, 200, 6), saved_as, encoding=saved_as)) > set(names)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("koi8_r", RUSSIAN),
        ("mac_cyrillic", RUSSIAN),
        ("iso8859_16", POLISH),
        ("cp852", POLISH),
        ("cp1252", [name.encode("cp1250").decode("cp1252", "ignore") for name in POLISH]),
    ],
)
def test_a_named_encoding_is_kept_where_the_guess_cannot_tell(add, encoding, names):
    add(purchases(names, 1, 5), encoding, encoding=encoding)
    add(purchases(names, 1, 6), encoding)
    assert set(add(purchases(names, 200, 7), encoding)) == set(names)


@pytest.mark.parametrize("stored", ["a,05/03/2024,4\n", "a,05/03/2024,4\nb,01/03/2024,1\n"])
def test_another_date_order_does_not_double_unnumbered_orders(add, stored):
    header = "Customer,Date,Amount\n"
    add(header + stored, date_order="mdy")
    full = f"{header}{stored}a,13/03/2024,2\n"
    with pytest.raises(TableError, match=r"another --date-order .* --replace"):
        add(full)
    assert add(full, replace=True)["a"] == 6


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ("customer column", "Customer ID,Date,Amount\n7,2024-01-05,4\n7,2024-01-06,2\n"),
        ("time column", "Customer,Order Date,Amount\na,2024-01-05 10:00,4\na,2024-01-06,2\n"),
    ],
)
def test_another_column_does_not_double_unnumbered_orders(add, change, text):
    add("Customer,Date,Amount\na,2024-01-05,4\n")
    with pytest.raises(TableError, match=f"another {change} .* --replace"):
        add(text)
    assert sum(add(text, replace=True).values()) == 6


def test_a_renamed_column_is_accepted_where_no_order_can_count_twice(add):
    add("Customer,Date,Amount\na,2024-01-05 09:00,4\n")
    assert add("Customer ID,Date,Amount\na,2024-01-05 09:00,4\na,2024-01-06 09:00,2\n") == {"a": 6}
    assert add("Customer,Date,Amount\na,2024-01-06 15:00,1\n") == {"a": 7}
