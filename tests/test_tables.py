import csv
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photopeak.errors import RefusalError
from photopeak.tables import (
    parse_date,
    parse_number,
    parse_yes_no,
    read_table,
    write_columns,
    write_table,
)

COLUMNS = {"id": ["patient"], "calcium": ["ca"], "seen": [], "date": []}
CLEAN = "id,calcium (mg/dL),seen\nMüller,10.7,yes\nb,11,no\n"


def read(tmp_path, content, required=("id",)):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, COLUMNS, required, units=["mg/dL"])


def values(table):
    return [(row["id"], row.number("calcium"), row.yes_no("seen")) for row in table]


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "Audit, 2024\n\nPATIENT;Ca [mg/dL];Seen;\n;;\nMüller;10,7;+;\n\n b ;11;\u2212;\n",
        'sep=;\n"id";"calcium_mg_dl";"seen"\n"Müller";"10,7";"1"\n"b";"11";"0"\n',
        'seen, Calcium in mg/dL, note, id\nTRUE, "10,7", "a, b", Müller\nN, 11\u00a0,, b',
    ],
)
def test_a_table_as_people_keep_it_reads_as_the_clean_one(tmp_path, content):
    table = read(tmp_path, content)
    assert values(table) == [("Müller", 10.7, True), ("b", 11, False)]
    assert table.units == {"calcium": "mg/dL"}


def test_lines_keep_their_numbers_past_empty_rows_and_repeated_headers(tmp_path):
    table = read(tmp_path, "id,ca\n" + "a,1\n\n , \nid,ca\n" * 300 + "b,10,7\n")
    assert (table.lines, table.overlong) == (list(range(2, 1203, 4)), {1202})


def test_a_heading_with_filler_gives_way_to_one_without(tmp_path):
    (tmp_path / "t.csv").write_text("Ca result,Ca,Seen result\n1,2,yes\n")
    table = read_table(tmp_path / "t.csv", COLUMNS, filler=["result"])
    assert table.positions == {"calcium": 1, "seen": 2}


def test_a_workbook_is_read_from_the_sheet_that_holds_the_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    rows = [["Audit"], [], ["ID", "Ca", "Seen", "Date"], [7, 10.7, True, datetime(2024, 2, 1)]]
    for row in rows:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", COLUMNS)
    assert values(table) == [("7", 10.7, True)]
    assert (table.lines, table.column("date")) == ([4], ["2024-02-01"])
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(RefusalError, match="several sheets"):
        read_table(tmp_path / "t.xlsx", COLUMNS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header"),
        ("id,ca\n", "no rows"),
        ("ca,seen\n1,1\n", "no column for id"),
        ("id,ca,Calcium\na,1,2\n", "two columns"),
        ('id,ca\n"a,1\nb,2\n', "quotation mark"),
        ("id,ca\n\na,10,7\n", "line 3: it has more cells"),
        ("Title\nid,ca\na,high\n", "line 3: ca: 'high' is not a number"),
        ("id;ca\na;1.234\nb;10,7\n", "ambiguous"),
        (b"PK\x03\x04 cut short", "not a readable workbook"),
        (b"\xd0\xcf\x11\xe0", "old or protected"),
    ],
)
def test_a_fault_is_refused_by_its_cause(tmp_path, content, cause):
    with pytest.raises(RefusalError, match=cause):
        values(read(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("id,ca\na,2.036\n", 2.036),
        ("id;ca\na;2.036\nb;2.5\n", 2.036),
        ("id;ca\na;2,036\n", 2.036),
        ('id,ca\na,"2,036"\nb,10.7\n', 2036),
        ("id;ca\na;2.036,5\n", 2036.5),
        ("id;ca\na;2\u202f036\n", 2036),
        ("id,ca\na,N/A\n", None),
    ],
)
def test_the_rest_of_the_table_settles_a_mark_before_three_digits(tmp_path, content, first):
    assert values(read(tmp_path, content))[0][1] == first


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_are_read_exactly_in_any_convention(number, marks):
    assert parse_number(f"{number:,f}".translate(str.maketrans(",.", marks))) == number


@given(st.text())
def test_any_text_is_a_finite_number_or_a_value_error(text):
    try:
        number = parse_number(text)
    except ValueError:
        number = Decimal(0)
    assert number.is_finite()


@pytest.mark.parametrize("text", ["nan", "inf", "1e999", "1_0", "1.2.3", "<5", ""])
def test_what_only_looks_like_a_value_is_not_one(text):
    with pytest.raises(ValueError, match="not a number"):
        parse_number(text)
    with pytest.raises(ValueError, match="neither"):
        parse_yes_no(text)


def test_the_order_of_day_and_month_is_never_guessed(tmp_path):
    with pytest.raises(ValueError, match="ambiguous"):
        parse_date("01/02/2024")
    assert parse_date("01.02.2024") == parse_date("20240201") == date(2024, 2, 1)
    assert parse_date("1 Feb 2024") == parse_date("February 1, 2024") == date(2024, 2, 1)
    for other, month in (("13/02/2024", 2), ("02/13/2024", 1)):
        table = read(tmp_path, f"id,date\na,01/02/2024\nb,{other}\n")
        assert table.parse_date("01/02/2024").month == month


def written(path, rows):
    write_columns(path, ["id", "seen"], list(zip(*rows, strict=True)))
    by_column = path.read_bytes()
    write_table(path, ["id", "seen"], rows)
    assert path.read_bytes() == by_column
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def test_numbers_stay_numbers_and_formulas_become_text(tmp_path):
    rows = [[-1.5, None], ["-2", True], ["=1+1", "-"]]
    assert written(tmp_path / "t.csv", rows) == [["-1.5", ""], ["-2", "true"], ["'=1+1", "'-"]]
    assert read_table(tmp_path / "t.csv", COLUMNS).column("id") == ["-1.5", "-2", "=1+1"]


@given(st.text('=+-@\t\r\n ",;a'), st.text('=+-@\t\r\n ",;a'))
def test_no_written_cell_can_start_a_formula(tmp_path_factory, first, second):
    (row,) = written(tmp_path_factory.mktemp("table") / "t.csv", [[first, second]])
    assert [cell.removeprefix("'") for cell in row] == [first, second]
    assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r")) for cell in row)
