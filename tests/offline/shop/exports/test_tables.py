"""However a file was saved, it gives the same lines."""

import gzip
import io
import zipfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables import separated

CSV = """\
Order ID,Customer ID,Order Date,Product,Quantity,Price
1001,00123,2024-01-05 10:15:00,Café mug,2,12.50
1001,00123,2024-01-05 10:15:00,"Tea, green",1,1.125
1002,456,2024-02-17 18:05:30,Pot,-1,8.00
"""
FRAME = pd.read_csv(io.StringIO(CSV), dtype={"Customer ID": str}, parse_dates=["Order Date"])
ALIGNED = """\
Orders of 2024

Order ID  Customer ID  Order Date           Product     Quantity  Price
--------  -----------  -------------------  ----------  --------  -----
1001      00123        2024-01-05 10:15:00  Café mug    2         12.50
1001      00123        2024-01-05 10:15:00  Tea, green  1         1.125
1002      456          2024-02-17 18:05:30  Pot         -1        8.00
"""


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


def workbook(sheets, **placement):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, **placement)
    return content.getvalue()


SAVED = {
    "plain": CSV,
    "byte-order mark": '"Order ID"'.join(CSV.split("Order ID")).encode("utf-8-sig"),
    "Windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": FRAME.to_csv(sep="\t", index=False).encode("utf-16"),
    "old Mac": CSV.replace("\n", "\r").encode(),
    "European": "sep=;\n" + FRAME.to_csv(sep=";", decimal=",", index=False),
    "pipes": FRAME.to_csv(sep="|"),
    "titles": "Sales report\nCustomer,All\n\n" + CSV + ",,,,,\nTotal,,,,2,21.6\n",
    "blank rows": CSV.replace("1002", "\n   \n1002") + "\n\n",
    "spaces": CSV.replace(",", ", ").replace("Tea,  ", "Tea, "),
    "trailing separators": CSV.replace("0\n", "0,,\n"),
    "joined files": CSV.replace("1002", CSV.splitlines()[0] + "\n1002"),
    "copied text": CSV.replace("Café mug", " Cafe\u0301\xa0mug\u200b").replace("456", "456.0"),
    "ids as formulas": CSV.replace("00123", '="00123"'),
    "left-aligned": ALIGNED,
    "right-aligned": FRAME.to_string(index=False, float_format="{:.4f}".format).encode(),
    "gzip": gzip.compress(CSV.encode()),
    "zip": zipped({"__MACOSX/._a.csv": "\0", "README.txt": "Your orders", "x/a.csv": CSV}),
    "Parquet": FRAME.to_parquet(),
    "workbook": workbook({"Orders": FRAME}),
    "workbook with notes": workbook(
        {"Notes": pd.DataFrame({"Read me": ["2024"]}), "Empty": pd.DataFrame(), "Orders": FRAME},
        startrow=2,
        startcol=1,
    ),
    "zipped workbook": zipped({"orders.xlsx": workbook({"Orders": FRAME})}),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_lines(read, way):
    result = read(SAVED[way])
    assert result.column("customer") == ["00123", "00123", "456"]
    assert result.column("order") == ["1001", "1001", "1002"]
    assert result.column("product") == ["Café mug", "Tea, green", "Pot"]
    assert result.column("amount") == [25, 1.125, -8]
    assert result.times == ["2024-01-05 10:15:00"] * 2 + ["2024-02-17 18:05:30"]


def test_the_lines_have_the_promised_types_even_when_there_are_none(read, tmp_path):
    for export in (CSV, CSV.splitlines()[0]):
        read(export)
        schema = pq.read_schema(tmp_path / "out" / "lines.parquet")
        assert {field.name: str(field.type) for field in schema} == {
            "part": "int32",
            **dict.fromkeys(["customer", "order", "product", "country"], "string"),
            **dict.fromkeys(["quantity", "price", "amount"], "double"),
            "time": "timestamp[us]",
            "day": "date32[day]",
            "is_return": "bool",
            "cancelled": "bool",
        }


def test_words_separated_by_spaces_with_or_without_a_header(read):
    rows = " 00001 19970101  1   11.77\n 00002 19970112  3  112.00\n"
    named = read((" customer_id date number_of_cds dollar_value\n" + rows).encode())
    numbered = read(rows.encode(), columns={"customer": "1", "time": "2", "amount": "4"})
    assert named.money == numbered.money == {"00001": 11.77, "00002": 112}
    assert numbered.times == ["1997-01-01 00:00:00", "1997-01-12 00:00:00"]


def test_columns_that_line_up_only_at_first(read):
    rows = "1        19970101 3\n" * 400 + "1234567890123 19970102 14.5\n"
    assert read("customer date     amount\n" + rows).money == {"1": 1200, "1234567890123": 14.5}


def test_parquet_types_keep_their_meaning(read, tmp_path):
    table = {
        "customer": [12349.0, float("nan"), 1e15],
        "time": pa.array([1704449700] * 3, pa.timestamp("s", "Asia/Tokyo")),
        "amount": [Decimal("1.234"), Decimal(1), Decimal(1000)],
        "tags": [["a"], [], []],
    }
    pq.write_table(pa.table(table), tmp_path / "typed.parquet")
    result = read(tmp_path / "typed.parquet", timezone="America/Chicago", decimal="comma")
    assert result.money == {"12349": 1.234, "1000000000000000": 1000}
    assert result.times == ["2024-01-05 10:15:00"] * 2


def test_sheets_and_members_are_parts_in_order(read):
    result = read(zipped({"b.xlsx": workbook({"A": FRAME, "B": FRAME[:1]}), "a.csv": CSV}))
    assert result.column("part") == [0, 0, 0, 1, 2, 2, 2]
    assert result.report.parts == ["b.xlsx, sheet 'A'", "b.xlsx, sheet 'B'", "a.csv"]


def test_a_summary_sheet_is_not_added_to_the_orders(read):
    summary = FRAME[["Customer ID", "Order Date", "Price"]]
    with pytest.raises(TableError, match="'Pivot' has other columns"):
        read(workbook({"Orders": FRAME, "Pivot": summary}))


def test_a_workbook_names_the_row_as_the_spreadsheet_does(read):
    spoiled = FRAME.astype({"Price": object})
    spoiled.loc[2, "Price"] = "ask"
    with pytest.raises(TableError, match="sheet 'A', row 7, column 'Price': 'ask'"):
        read(workbook({"A": spoiled}, startrow=3, startcol=2))


def test_dates_that_a_spreadsheet_half_converted_are_refused(read, tmp_path):
    book = openpyxl.Workbook()
    swapped = datetime.fromisoformat("2024-05-01")
    for row in [["Customer", "Date", "Amount"], ["a", swapped, 1], ["a", "13/01/2024", 1]]:
        book.active.append(row)
    book.save(tmp_path / "half.xlsx")
    with pytest.raises(TableError, match=r"row 2: .* swapped"):
        read(tmp_path / "half.xlsx")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_one_odd_character_does_not_mislead_the_decoder(read, encoding):
    for amount in ["\u201312.25", "-£12.25", "-12.25\xa0€"]:
        export = f"customer_id,date,amount\n1,2024-01-05,{amount}\n"
        assert read(export.encode(encoding)).money == {"1": -12.25}


def test_a_code_page_is_remembered_for_text_that_is_not_unicode(read):
    export = "Customer,Date,Amount\n" + "Жанна Щукина" + ",2024-01-05,3\n"
    first = read(export.encode("cp1251"), encoding="windows-1251")
    for encoding in ("cp1251", "utf-8"):
        assert read(export.encode(encoding), after=first).money == {"Жанна Щукина": 3}


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (b"", "is empty"),
        (CSV.replace('"Tea, green"', "Tea, green"), "row 3: there are more cells"),
        (
            CSV + "1,2,2024-01-05,a,1,1\n" * 400 + "1,2,3,4,5,6,7,8,9,10\n",
            "row 405: there are more",
        ),
        (CSV.replace('green"', "green"), "row 3: a quotation mark is never closed"),
        (CSV.replace('green"', "green").replace("Pot", '7" pot'), "row 3: a quotation mark"),
        (b"PAR1" + b"\xff" * 60 + SAVED["Parquet"][64:], "cannot be read"),
        (CSV[:-9], "row 4, column 'Price': the price is missing"),
        (SAVED["workbook"][:-200], "cannot be read"),
        (SAVED["Parquet"][:-20], "cannot be read"),
        (SAVED["gzip"][:-20], "cannot be read"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "cannot be read"),
        (b"\x89PNG\r\n\x1a\n\x81\x8d\x00\xd8\x00\xd8\x90", "--encoding"),
        (CSV.replace("é", "e").encode("utf-16-le"), "--encoding utf_16_le"),
        (zipped({"a.csv": bytes(2**25)}), "unpacks to over 500 times"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) else "",
)
def test_a_damaged_file_is_explained_and_leaves_the_last_result(read, tmp_path, export, message):
    read(CSV)
    before = (tmp_path / "out" / "lines.parquet").read_bytes()
    with pytest.raises(TableError, match=message):
        read(export)
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == [before]


@pytest.mark.parametrize("before", [1, 249, 250, 600])
@pytest.mark.parametrize(
    ("header_end", "row_end"), [("", ""), (",", ","), (",", ""), ("", ","), (",Note", ",")]
)
def test_an_unquoted_thousands_mark_is_refused_however_rows_end(read, header_end, row_end, before):
    export = f"Customer,Date,Amount{header_end}\n" + f"a,2024-01-05,5{row_end}\n" * before
    with pytest.raises(TableError, match=f"row {before + 2}: there are more cells"):
        read(f"{export}a,2024-01-05,1,200.50{row_end}\n")


@pytest.mark.parametrize("row_end", ["", ","])
def test_a_single_row_is_not_shifted_either(read, row_end):
    with pytest.raises(TableError, match="row 2: there are more cells"):
        read(f"Customer,Date,Amount,\na,2024-01-05,1,200.50{row_end}\n")


def test_a_note_may_stand_in_a_column_without_a_header(read):
    export = "Customer,Date,Amount,\na,2024-01-05,5,\na,2024-01-06,7,call back\n"
    assert read(export).money == {"a": 12}


def with_notes(at, *notes):
    rows = [["Customer", "Date", "Amount"], *[["a", "2024-01-05", "5"] for _ in notes]]
    cells = zip(rows, ["Note", *notes], strict=True)
    return "".join(",".join([*row[:at], note, *row[at:]]) + "\n" for row, note in cells)


@pytest.mark.parametrize("at", [0, 1, 3])
@pytest.mark.parametrize("later", [['12" pot', ""], ["", '"red, tall"'], ["", ""]], ids=str)
def test_a_stray_quote_in_an_unused_column_joins_no_rows(read, at, later):
    with pytest.raises(TableError, match="row 3: a quotation mark is never closed"):
        read(with_notes(at, "", '"big', *later))


@pytest.mark.parametrize("at", [0, 1, 3])
def test_a_note_of_several_lines_is_one_cell(read, at):
    notes = ['"Hello,\nFlat 2, 5 High St, Leeds, UK\nthanks"', '12" pot', '"Ring\n"']
    assert read(with_notes(at, *notes)).money == {"a": 15}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_first_accent_may_come_late(read, encoding):
    export = "Customer,Date,Amount\r\n" + "Ann,2024-01-05,1\r\n" * 20_000 + "Zoë,2024-01-05,£2\r\n"
    assert read(export.encode(encoding)).money == {"Ann": 20_000, "Zoë": 2}


@pytest.mark.parametrize("kind", ["xls", "ods"])
def test_other_kinds_of_workbook(read, kind):
    """Each holds a title and the lines of `CSV`, with dates and numbers as such."""
    assert read(Path(__file__).with_name(f"orders.{kind}")).lines == read(CSV).lines


def test_rows_keep_their_order_and_numbers_across_batches(read, monkeypatch):
    monkeypatch.setattr(separated, "BATCH_ROWS", 8)
    monkeypatch.setattr(separated, "_STEP_ROWS", 4)
    rows = [f"{n // 3},{'' if n % 3 else f'c{n}'},2024-01-05,{n}\n" for n in range(30)]
    export = "Order,Customer,Date,Line total\n" + "".join(rows)
    result = read(export)
    assert result.column("amount") == list(range(30))
    assert result.column("customer") == [f"c{n // 3 * 3}" for n in range(30)]
    with pytest.raises(TableError, match="row 33, column 'Date'"):
        read(export + "\n10,a,soon,1\n")
