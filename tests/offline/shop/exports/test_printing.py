import pytest

from failsoft.errors import SettingsError
from failsoft_cli.options.exports import export_options
from failsoft_cli.printing import print_report


def test_columns_are_given_as_role_and_name():
    assert export_options(["Time = a=b", "product="]).columns == {"time": "a=b", "product": ""}
    with pytest.raises(SettingsError, match="ROLE=NAME"):
        export_options(["Date"])


def test_the_report_says_how_the_file_was_read(read, capsys):
    export = """\
Email;Date;Amount;Status
a@example.com;13/01/2024;5,50 €;paid
a@example.com;14/01/2024;2;refunded
b@example.com;15/01/2024;2;failed
;16/01/2024;2;paid
"""
    print_report(read(export.encode("cp1252"), timezone="Europe/Paris").report)
    assert capsys.readouterr().out.splitlines() == [
        "Read 3 lines of 1 customer, with 1 return.",
        "  Columns   customer = Email",
        "            time = Date",
        "            amount = Amount",
        "            status = Status",
        "  Read as   day before month",
        "            decimal comma",
        "            cp1252 text",
        "            e-mail ids in any case",
        "  Dates     2024-01-13 to 2024-01-14 (Europe/Paris)",
        "  Statuses  failed: 1 line, left out",
        "            paid: 1 line, counted as purchases",
        "            refunded: 1 line, counted as purchases that were returned",
        "  Left out  1 line without a customer",
        "            1 line by status",
    ]
