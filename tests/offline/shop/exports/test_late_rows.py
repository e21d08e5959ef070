"""Columns under unrecognized headers that show their meaning only far down the file."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from failsoft_offline.tabular.errors import TableError


def export(header, cell, last_rows):
    rows = "".join(f"c{n},2024-05-01,5,{cell.format(n)}\n" for n in range(1000))
    return f"Customer,Date,Line total,{header}\n{rows}{last_rows}"


@pytest.mark.parametrize("usual", ["done", "", "0"])
@pytest.mark.parametrize("status", ["voided", " Annulée", "STORNIERT"])
def test_a_late_status_is_asked_about(read, usual, status):
    text = export("State", usual, f"z,2024-05-02,7,{status}\n")
    with pytest.raises(TableError, match=r"'State' holds .* --column status=NAME"):
        read(text)
    assert "z" not in read(text, columns={"status": "State"}, statuses={"*": "purchase"}).money
    assert read(text, after=read(text, columns={"status": ""})).money["z"] == 7


def test_a_late_negative_line_may_say_that_it_is_a_refund(read):
    assert read(export("Kind", "sale", "c1,2024-05-02,-2,Refunded\n")).money["c1"] == 3


def test_a_late_status_is_found_in_parquet_beside_bytes(read, tmp_path):
    columns = {
        "Customer": [f"c{n}" for n in range(401)],
        "Date": ["2024-05-01"] * 401,
        "Amount": [5] * 401,
        "Token": [b"\xff"] * 401,
        "State": [None] * 400 + ["voided"],
    }
    pq.write_table(pa.table(columns), tmp_path / "orders.parquet")
    with pytest.raises(TableError, match="'State' holds 'voided'"):
        read(tmp_path / "orders.parquet")


@pytest.mark.parametrize(
    ("rows", "orders"),
    [
        ("z,2024-05-02,1,X1\nz,2024-05-02,2,X2\n", 1002),
        ("z,2024-05-02,1,X1\n,,2,X1\n", 1001),
        ("z,2024-05-02,1,X1\nz,2024-05-02,2,X2\ny,2024-05-03,1,B1\n", 1002),
    ],
)
def test_late_order_numbers_are_asked_about(read, rows, orders):
    text = export("Bon", "B{}", rows)
    with pytest.raises(TableError, match=r"'Bon' may be .* --column order=NAME"):
        read(text)
    assert len(set(read(text, columns={"order": "Bon"}).column("order"))) == orders


def test_line_numbers_do_not_stop_a_long_nightly_file(read):
    first = read(export("Row", "{}", ""))
    rows = "z,2024-05-02,1,1000\nz,2024-05-02,2,1001\ny,2024-05-03,1,1\n"
    assert read(export("Row", "{}", rows), after=first).money["z"] == 3
