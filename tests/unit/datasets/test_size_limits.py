import gzip
import io
import sys
import zipfile

import pyarrow
import pytest
from pyarrow.parquet import write_table
from xlsxwriter import Workbook

from tellwhy.core.errors import InvalidInputError, TooLargeError
from tellwhy.datasets.parsing import csv_reader, parquet
from tellwhy.datasets.parsing.input_files import unpack_upload
from tellwhy.datasets.parsing.sheets import open_source, read_sheet

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}


def write_parquet(values, **options):
    stream = io.BytesIO()
    write_table(pyarrow.table({"activity": values}), stream, compression="zstd", **options)
    return stream.getvalue()


def read_first_batch(content, limit):
    (file,) = unpack_upload(content, "events", limit)
    return next(open_source(file).read_batches())


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (pyarrow.string(), {}),
        (pyarrow.large_string(), {}),
        (pyarrow.string_view(), {}),
        (pyarrow.binary(), {}),
        (pyarrow.binary(1000), {}),
        (pyarrow.string(), {"use_dictionary": False}),
        (pyarrow.string(), DELTA),
        (pyarrow.string(), DELTA | {"column_encoding": "DELTA_LENGTH_BYTE_ARRAY"}),
    ],
)
def test_parquet_limit_applies_to_decoded_bytes(dtype, options):
    content = write_parquet(pyarrow.array(["x" * 1000] * 2000 + [None], dtype), **options)
    with pytest.raises(TooLargeError):
        read_first_batch(content, limit=1_900_000)
    assert read_first_batch(content, limit=2_200_000).frame["activity"].count() == 2000


@pytest.mark.parametrize("stored_schema", [True, False])
def test_parquet_dictionary_is_measured_without_decoding(stored_schema):
    values = pyarrow.DictionaryArray.from_arrays([0] * 200_000, ["x" * 10_000])
    content = write_parquet(values, store_schema=stored_schema)
    peak_before = pyarrow.default_memory_pool().max_memory()
    with pytest.raises(TooLargeError):
        read_sheet(content, "events.parquet")
    assert pyarrow.default_memory_pool().max_memory() < peak_before + 50 * 10**6


def test_parquet_batches_are_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(parquet, "MAX_BATCH_BYTES", 100_000)
    batch = read_first_batch(write_parquet(["x" * 1000] * 2000), limit=10**9)
    assert batch.frame.height <= 100


def test_parquet_lists_are_rejected():
    with pytest.raises(InvalidInputError, match="plain values"):
        read_sheet(write_parquet([[1, 2]]), "events.parquet")


@pytest.mark.parametrize("member_count", [1, 10])
def test_oversized_gzip_is_rejected_before_its_first_block(member_count):
    content = gzip.compress(b"c1,s1,1,forum\n" * (200_000 // member_count)) * member_count
    (file,) = unpack_upload(content, "events.csv.gz", max_bytes=2_799_999)
    with pytest.raises(TooLargeError):
        next(file.read_blocks(2**20))
    (file,) = unpack_upload(content, "events.csv.gz", max_bytes=2_800_000)
    assert sum(map(len, file.read_blocks(2**20))) == 2_800_000


def test_padding_of_blank_rows_is_limited(monkeypatch):
    monkeypatch.setattr(csv_reader, "MAX_PADDING_CELLS", 1000)
    header = ",".join(f"c{index}" for index in range(100))
    with pytest.raises(TooLargeError, match="blank and short rows"):
        read_sheet((header + "\n" * 100).encode(), "f.csv")
    multiline_row = '"x' + "\n" * 100 + '"' + ",1" * 99
    assert read_sheet(f"{header}\n{multiline_row}\n".encode(), "f.csv").frame.height == 1


@linux_only
def test_xlsx_shared_strings_count_once_per_use():
    stream = io.BytesIO()
    with Workbook(stream) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["x" * 32_000] * 15_000)
    with pytest.raises(TooLargeError, match="too large for a spreadsheet"):
        read_sheet(stream.getvalue(), "events.xlsx")


def write_ods(text, row_count):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            '<office:document-content><table:table table:name="events">'
            f'<table:table-row table:number-rows-repeated="{row_count}">'
            f'<table:table-cell office:value-type="string"><text:p>{text}</text:p>'
            "</table:table-cell></table:table-row></table:table></office:document-content>",
        )
    return stream.getvalue()


@linux_only
def test_ods_repeated_rows_count_once_per_repeat():
    assert read_sheet(write_ods("x", 3), "events.ods").frame.height == 2
    with pytest.raises(TooLargeError, match="too large for a spreadsheet"):
        read_sheet(write_ods("x" * 1000, 500_000), "events.ods")
