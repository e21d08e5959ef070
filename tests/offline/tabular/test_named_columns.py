import pytest

from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.named_columns import read_cells


def test_another_code_page_is_refused_until_it_is_named(tmp_path):
    path, wanted = tmp_path / "train.csv", {"name": ["Customer"]}
    names = ["Мария Соколова", "Дмитрий Фёдоров"]
    rows = "".join(f"{name},2024-01-05,3\n" for name in names)
    path.write_bytes(f"Customer,Date,Amount\n{rows}".encode("cp1251"))
    with pytest.raises(TableError, match="--encoding cp1251"):
        read_cells(path, wanted)
    assert list(read_cells(path, wanted, "cp1251").columns["name"]) == names
