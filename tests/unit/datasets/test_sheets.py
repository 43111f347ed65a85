import csv
import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xlsxwriter import Workbook

from tellwhy.core.errors import InvalidInputError, TellwhyError, TooLargeError
from tellwhy.datasets.parsing import csv_reader
from tellwhy.datasets.parsing.numbers import is_mostly_numeric
from tellwhy.datasets.parsing.sheets import read_sheet
from tellwhy.datasets.parsing.timestamps import read_dates, read_times

WORDS = st.text("abéñßÖ ,;\"'\n-", min_size=1, max_size=8).map(lambda text: f"x{text}y")


def format_csv(rows, separator=",", line_end="\n"):
    text = io.StringIO()
    csv.writer(
        text, delimiter=separator, lineterminator=line_end, quoting=csv.QUOTE_MINIMAL
    ).writerows(rows)
    return text.getvalue()


def build_sheet(*values):
    return read_sheet(format_csv([["id", "x"], *enumerate(values)], ";").encode(), "f.csv")


@given(
    rows=st.lists(st.tuples(WORDS, st.integers(-9999, 9999)), min_size=2, max_size=6),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], [["Marks of term one"], []], [["Marks", "", ""]]]),
)
def test_cells_are_independent_of_separator_encoding_and_title(
    rows, separator, line_end, encoding, title
):
    mark = "," if separator == ";" else "."
    body = [["007", name, f"{score / 4:.2f}".replace(".", mark)] for name, score in rows]
    text = format_csv(
        [*title, ["ID", " Full Name", "SCORE "], body[0], [], *body[1:]], separator, line_end
    )
    sheet = read_sheet(text.encode(encoding), "marks.csv")
    assert sheet.columns == ["id", "full_name", "score"]
    assert set(sheet.read_inferred("id")) == {"007"}
    assert sheet.read_text("full_name").to_list() == [name for name, _ in rows]
    assert sheet.read_numbers("score").to_list() == [score / 4 for _, score in rows]


@given(
    st.binary(max_size=60), st.sampled_from([b"", b"a,b\n", b"PAR1", b"PK\x03\x04", b"\x1f\x8b"])
)
def test_any_bytes_are_read_or_rejected(content, start):
    try:
        sheet = read_sheet(start + content, "f")
    except TellwhyError as error:
        assert str(error).startswith("f")
    else:
        assert len(sheet.row_numbers) == len(sheet.frame)


def test_rows_are_intact_across_block_boundaries(monkeypatch):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 256)
    rows = [[str(n), f'line\n"{n}"' + "é" * (n > 150)] for n in range(200)]
    sheet = read_sheet(format_csv([["n", "text"], *rows]).encode("cp1252"), "f.csv")
    assert sheet.frame.rows() == [tuple(row) for row in rows]
    assert sheet.row_numbers.to_list() == list(range(2, 202))


def test_workbooks_parquet_and_archives_give_the_same_cells():
    workbook_file, parquet, packed = io.BytesIO(), io.BytesIO(), io.BytesIO()
    with Workbook(workbook_file) as workbook:
        workbook.add_worksheet("Notes")
        sheet = workbook.add_worksheet("Data")
        for index, row in [(0, ["Marks"]), (2, ["Id", "Score"]), (3, [17, 2.5])]:
            sheet.write_row(index, 0, row)
    pl.DataFrame({"Id": [17.0], "Score": [2.5]}).write_parquet(parquet)
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a/marks.csv.gz", gzip.compress(b"Id,Score\r17,2.5\r"))
        archive.writestr("__MACOSX/a/._marks.csv.gz", "metadata")
    for file in (workbook_file, parquet, packed):
        assert read_sheet(file.getvalue(), "f").frame.to_dicts() == [{"id": "17", "score": "2.5"}]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.56", "1,234"], [1234.56, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["0,125", "1 234,5"], [0.125, 1234.5]),
        (["85 %", "EX", "N/A", "-", "?"], [85, None, None, None, None]),
    ],
)
def test_numbers(cells, expected):
    assert build_sheet(*cells).read_numbers("x").to_list() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["7", "1,234"],
            "row 3: `x` is '1,234', which could hold decimals or thousands. Set `decimal`",
        ),
        (["7", "seven"], "row 3: `x` is 'seven', which is not a number"),
        (["inf"], "row 2"),
        (["1,5", "2,5", "3.5"], "row 4"),
    ],
)
def test_ambiguous_or_invalid_numbers_are_rejected(cells, message):
    with pytest.raises(InvalidInputError, match=message):
        build_sheet(*cells).read_numbers("x")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        ("a,b\n1,é\n".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        (b"a,b\n1,2\n3,4\n1,2,3\n", "row 4: it has 3 values"),
        (b'a,b\n1,2\n"3,4\n5,6\n', "row 3: a quotation mark is not closed"),
        (gzip.compress(b"a,b\n1,2\n" * 999)[:40], "damaged"),
    ],
)
def test_malformed_files_are_rejected(content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_sheet(content, "f.csv", expected_columns=("a", "b"))


@given(
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
    row_count=st.integers(3, 50),
    last_row=st.sampled_from(["c", "c1,", "c1,s9", "c1,s9,essay,1", '"c1","s9"', 'c1,s9,"ess']),
)
def test_truncated_last_row_is_rejected(separator, line_end, encoding, row_count, last_row):
    rows = ["course,student,assessment,day,score", *["c1,s1,essay,14,70"] * row_count, last_row]
    content = line_end.join(rows).replace(",", separator).encode(encoding)
    with pytest.raises(InvalidInputError, match=f"f.csv, row {row_count + 2}: "):
        read_sheet(content, "f.csv")


def test_truncation_inside_a_character_is_rejected():
    with pytest.raises(InvalidInputError, match="truncated inside a character"):
        read_sheet("id,name\n1,Zoë\n2,Chloé".encode()[:-1], "f.csv")


@pytest.mark.parametrize(
    "content",
    [
        b"a,b,c\r\n1,2,3\r\n4,5\r\n",  # Excel omits trailing empty cells.
        b"a,b,c\r\n1,2,3\r\n4,5,",  # Google Sheets omits the last line break.
        b"a,b,c\n1,2\n4,5",
        b"a,b,c\n1,2,3\n4,5,\n  ",
        b'a,b,c\n"1\n1",2,3\n4,5,""',
    ],
)
def test_complete_file_with_blank_last_cell_is_read(content):
    assert read_sheet(content, "f.csv").frame.row(-1) == ("4", "5", None)


def test_archives_and_spreadsheets_have_limits():
    nested, workbook_file = b"a,b\n1,2\n", io.BytesIO()
    for _ in range(4):
        nested = gzip.compress(nested)
    with Workbook(workbook_file) as workbook:
        workbook.add_worksheet().write("XFD1048576", "far")
    for content in (nested, workbook_file.getvalue()):
        with pytest.raises(TooLargeError):
            read_sheet(content, "f")


def parse_times(*cells, starts_on=None, zone="UTC"):
    count = len(cells)
    starts = pl.Series([starts_on] * count, dtype=pl.Date)
    return read_times(build_sheet(*cells), "x", starts, pl.Series([zone] * count)).to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("17/09/26, 21:40:58", (2026, 9, 17, 21, 40, 58)),
        ("17 September 2026, 9:40:58 PM", (2026, 9, 17, 21, 40, 58)),
        ("Sep 17, 2026 12:05 am", (2026, 9, 17, 0, 5)),
        ("martes, 5 de mayo de 2026, 10:00", (2026, 5, 5, 10)),
        ("16.10.2014 11:25:9", (2014, 10, 16, 11, 25, 9)),
        ("2026-09-17T21:40:58.5+02:00", (2026, 9, 17, 19, 40, 58, 500_000)),
        ("2026-09-17", (2026, 9, 17)),
        ("1000000000", (2001, 9, 9, 1, 46, 40)),
        ("45292.5", (2024, 1, 1, 12)),
    ],
)
def test_times(cells, expected):
    assert parse_times(cells) == [datetime(*expected, tzinfo=UTC)]


def test_one_date_determines_the_date_order_of_the_file():
    assert [t.month for t in parse_times("5/04/26, 9:00", "5/23/26, 9:00")] == [5, 5]
    assert [t.month for t in parse_times("7/09/26, 21:40", "17/09/26, 21:40")] == [9, 9]
    with pytest.raises(
        InvalidInputError, match=r"row 2: dates such as 5/04/26 .* Set `date_order`"
    ):
        parse_times("5/04/26, 9:00", "6/04/26, 9:00")
    with pytest.raises(InvalidInputError, match="row 3"):
        parse_times("23/05/26, 9:00", "05/23/26, 9:00")


def test_partially_converted_dates_are_rejected():
    workbook_file = io.BytesIO()
    with Workbook(workbook_file, {"default_date_format": "m/d/yy"}) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["When", "17/09/26", datetime(2026, 5, 10)])
    with pytest.raises(InvalidInputError, match=r"row 3: .* day and month swapped"):
        read_dates(read_sheet(workbook_file.getvalue(), "f"), "when")


def test_missing_year_is_inferred_from_starts_on():
    cells = "28 Aug, 09:44", "11 Jan, 09:44"
    assert [t.year for t in parse_times(*cells, starts_on=date(2025, 9, 1))] == [2025, 2026]
    with pytest.raises(InvalidInputError, match="starts_on"):
        parse_times(*cells)


def test_times_at_daylight_saving_transitions():
    times = parse_times("2026-03-29 02:30", "2026-10-25 02:30", zone="Europe/Rome")
    assert [(t.hour, t.minute) for t in times] == [(1, 30), (0, 30)]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("榜伎溃僵", "utf-8"),
        ("榜伎溃僵", "utf-16"),
        ("Łž 李 Ζω", "utf-8"),
        ("ÅÄÖ – “Œ’s” €", "cp1252"),
        ("Élève Ün", "cp1252"),
    ],
)
def test_rare_characters_are_decoded_correctly(name, encoding):
    assert read_sheet(f"id,name\n1,{name}\n".encode(encoding), "f").read_text("name").item() == name


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["11,391", "512", "1,030,268.00"], ["11391", "512", "1030268"]),
        (["s001", "11391.0", "28400,0", "007"], ["s001", "11391", "28400", "007"]),
        (["1.0", "1.1", "6.001"], ["1.0", "1.1", "6.001"]),
        (['="007"', "'008"], ["007", "008"]),
        (["Zoe\u0308"], ["Zo\u00eb"]),
    ],
)
def test_spreadsheet_formatting_is_removed_from_ids(cells, expected):
    assert build_sheet(*cells).read_ids("x").to_list() == expected


def test_flat_json_lines_are_a_table():
    records = [{"Student": "007", "day": 0}, {"day": None, "score": 2.5, "Student": " s2 "}]
    content = "".join(f"{json.dumps(record)}\r\n" for record in records)
    assert read_sheet(content.encode(), "events").frame.to_dicts() == [
        {"student": "007", "day": "0", "score": None},
        {"student": "s2", "day": None, "score": "2.5"},
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2,5", "tree"], True),
        (["1.234,5", "NA", "NA", None], True),
        (["1", "tree"], False),
        (["NA", None], False),
    ],
)
def test_is_mostly_numeric(cells, expected):
    assert is_mostly_numeric(pl.Series(cells)) is expected
