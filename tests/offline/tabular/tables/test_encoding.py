import pytest

from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables.encoding import encoding_of


@pytest.fixture(params=[30, 300, 20_000])
def encoding_with(request, tmp_path):
    """Find the encoding of an ASCII table with one more name at its end."""

    def find(name, encoding):
        rows = "Ann Smith,2024-01-05,3\n" * request.param + f"{name},2024-01-06,4\n"
        (tmp_path / "table.csv").write_bytes(f"Name,Date,Amount\n{rows}".encode(encoding))
        return encoding_of(tmp_path / "table.csv", "table.csv", None)

    return find


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Мария Соколова", "cp1251"),
        ("Paweł Dąbrowski", "cp1250"),
        ("Łucja Żak", "cp1250"),
        ("Ελένη Νικολάου", "cp1253"),
        ("杨秀英", "gbk"),
    ],
)
def test_one_name_in_another_code_page_is_refused_however_late(encoding_with, name, encoding):
    with pytest.raises(TableError, match="--encoding"):
        encoding_with(name, encoding)


@pytest.mark.parametrize(
    "name", ["Françoise Lefèvre", "Jörg Müller", "José Muñoz", "£12.50", "Total (£)"]
)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_the_documented_encodings_need_no_flag(encoding_with, name, encoding):
    assert encoding_with(name, encoding) == encoding
