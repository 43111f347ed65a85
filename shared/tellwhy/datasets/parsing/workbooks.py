"""Reads the cells of xlsx, xls and ods workbooks as text, within memory limits."""

import io
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from tellwhy.core.errors import TooLargeError
from tellwhy.datasets.parsing.csv_reader import strip_cells
from tellwhy.datasets.parsing.input_files import MAX_COMPRESSION_RATIO, InputFile

if TYPE_CHECKING:
    from fastexcel import ExcelReader

MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS = 600 * 10**6, 30 * 10**6
BASE_MEMORY_BYTES, MAX_MEMORY_BYTES = 200 * 10**6, 6 * 10**9
_LOAD_WORKBOOK = """
import resource, sys, fastexcel
content = sys.stdin.buffer.read()
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
limit, inherited = int(sys.argv[1]), resource.getrlimit(resource.RLIMIT_DATA)[0]
resource.setrlimit(resource.RLIMIT_DATA, (min(limit, inherited) if inherited > 0 else limit,) * 2)
try:
    book = fastexcel.read_excel(content)
    options = {"header_row": None, "skip_rows": 0, "dtypes": "string"}
    sheets = [book.load_sheet(name, **options).__arrow_c_array__() for name in book.sheet_names]
except fastexcel.FastExcelError:
    pass
"""


def list_worksheets(file: InputFile) -> list[InputFile]:
    """Return one `InputFile` per worksheet, or `file` itself if it has at most one."""
    if not file.is_workbook:
        return [file]
    content = file.read_bytes(MAX_WORKBOOK_BYTES)
    fits = not content.startswith(b"PK") or _fits_extent(file, content)
    if not (fits and _fits_memory(content)):
        raise TooLargeError(f"{file.name} is too large for a spreadsheet. Save it as CSV.")
    with _open_workbook(file) as workbook:
        names = workbook.sheet_names
    return [replace(file, worksheet=name) for name in names] if len(names) > 1 else [file]


def read_worksheet(file: InputFile) -> pl.DataFrame:
    with _open_workbook(file) as book:
        sheet = book.load_sheet(file.worksheet or 0, header_row=None, skip_rows=0, dtypes="string")
        return strip_cells(sheet.to_polars())


@contextmanager
def _open_workbook(file: InputFile) -> Iterator[ExcelReader]:
    import fastexcel

    try:
        yield fastexcel.read_excel(file.read_bytes(MAX_WORKBOOK_BYTES))
    except fastexcel.FastExcelError as error:
        raise file.build_format_error("a spreadsheet") from error


def _fits_extent(file: InputFile, content: bytes) -> bool:
    """Check each worksheet's bounding rectangle, which is allocated even if it is almost empty."""
    with file.open(), zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(part.file_size for part in archive.infolist())
        parts = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        return size <= min(file.max_bytes, MAX_WORKBOOK_BYTES) and all(
            _estimate_cell_count(archive.read(part)) <= MAX_WORKBOOK_CELLS for part in parts
        )


def _estimate_cell_count(xml: bytes) -> int:
    row_count = max(map(int, re.findall(rb'<row [^>]*?\br="(\d{1,9})"', xml)), default=1)
    labels = set(re.findall(rb' r="([A-Z]{2,3})\d', xml))
    column_count: int = max((26 ** (len(c) - 1) * (c[0] - 63) for c in labels), default=26)
    return row_count * column_count


def _fits_memory(content: bytes) -> bool:
    """Load a workbook in a child process whose memory limit is proportional to its size.

    Shared strings (xlsx, xls) and repeated cells (ods) are copied once per use, so the unpacked
    size does not bound memory, and a failed allocation in calamine aborts the process.
    """
    if sys.platform != "linux":  # RLIMIT_DATA covers mmap only on Linux.
        return True
    limit = min(BASE_MEMORY_BYTES + MAX_COMPRESSION_RATIO * len(content), MAX_MEMORY_BYTES)
    command = [sys.executable, "-P", "-c", _LOAD_WORKBOOK, str(limit)]
    return subprocess.run(command, input=content, capture_output=True).returncode == 0
