"""Encodings, and JSON Lines."""

import pytest

from failsoft_offline.tabular.errors import TableError

NAMES = {
    "cp1251": ["Мария Соколова", "Дмитрий Фёдоров"],
    "cp1250": ["Łucja Wiśniewska", "Paweł Dąbrowski"],
    "cp1253": ["Ελένη Νικολάου", "Δημήτρης Παπάς"],
    "gbk": ["张伟", "刘洋", "陈静"],
}


def export(names, encoding):
    rows = "".join(f"{name},2024-01-05,3\n" for name in names)
    return f"Customer,Date,Amount\n{rows}".encode(encoding)


@pytest.mark.parametrize(("encoding", "names"), NAMES.items())
def test_another_code_page_is_refused_until_it_is_named(read, encoding, names):
    with pytest.raises(TableError, match=r"looks like .* --encoding"):
        read(export(names, encoding))
    first = read(export(names, encoding), encoding=encoding)
    assert list(first.money) == names
    assert list(read(export(names[:1], encoding), after=first).money) == names[:1]


def test_windows_1252_is_remembered_for_a_file_too_short_to_show_it(read):
    first = read(export(["Zoë", "Françoise Lefèvre", "Jörg Müller", "José Muñoz"], "cp1252"))
    quiet = read(export(["Ann"], "ascii"), after=first)
    assert quiet.report.to_remember.encoding == "cp1252"
    assert read(export(["Zoë"], "cp1252"), after=quiet).money == {"Zoë": 3}


def test_json_lines(read):
    result = read("""
        {"customer": {"id": 12345678901234567890}, "date": "2024-01-05", "total": 1.234}

        {"date": "2024-01-06", "total": "2", "customer": {"id": "b"}, "tags": [], "sku": null}
        {"customer": {"id": "c"}, "date": "2024-01-07", "total": 3, "cancelled": true}
    """)
    assert result.money == {"12345678901234567890": 1.234, "b": 2}


@pytest.mark.parametrize(("text", "row"), [('[{"total": 1}]', 1), ('{"total": 1}\n{"total', 2)])
def test_other_json_is_refused_with_its_row(read, text, row):
    with pytest.raises(TableError, match=f"row {row} is not one whole JSON object"):
        read(text)
