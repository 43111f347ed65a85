"""Reads the cells of a delimited text file, in batches of rows."""

import csv
import io
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import polars as pl

from tellwhy.core.errors import InvalidInputError, TooLargeError
from tellwhy.datasets.parsing.encoding import BLOCK_BYTES, SAMPLE_BYTES, read_utf8
from tellwhy.datasets.parsing.input_files import InputFile

# Short and blank rows are padded to the header's width, by at most this many cells per block.
MAX_PADDING_CELLS = 5 * 10**6
TOP_ROW_COUNT = 40


def sniff_csv(file: InputFile) -> tuple[str, list[list[str]]]:
    """Return the separator and the first `TOP_ROW_COUNT` rows."""
    sample = next(read_utf8(file, SAMPLE_BYTES), b"").decode()

    def read_top_rows(separator: str) -> list[list[str]]:
        return list(islice(_iter_records(file, sample, separator, strict=False), TOP_ROW_COUNT))

    def measure_regularity(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in read_top_rows(separator) if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    # Tabs and semicolons win ties, because commas also occur inside dates, names and numbers.
    separator = max("\t;,|", key=measure_regularity)
    rows = read_top_rows(separator)
    file.check_column_count(max(map(len, rows), default=0))
    return separator, rows


def read_batches(
    file: InputFile, separator: str, integer_mask: Sequence[bool], skip_rows: int
) -> Iterator[pl.DataFrame]:
    """Yield the rows after `skip_rows`, including empty ones, which keeps row numbers correct.

    The columns in `integer_mask` are Int32 until a block has another value in one of them.
    """
    row_number, width = skip_rows + 1, len(integer_mask)
    for block in prefetch_items(_read_row_blocks(file)):
        if skip_rows:
            lines = io.StringIO(block[:SAMPLE_BYTES].decode(errors="ignore"), newline="")
            list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), skip_rows))
            block, skip_rows = block[len(lines.getvalue()[: lines.tell()].encode()) :], 0
        _check_padding(file, block, separator, width, row_number)
        frame = _parse_block(block, separator, integer_mask)
        if frame is None and any(integer_mask):
            frame = _parse_block(block, separator, integer_mask := [False] * width)
        if frame is None:
            frame = _parse_ragged_block(file, block, separator, width, row_number)
        row_number += frame.height
        if not block.endswith((b"\n", b"\r")) and frame.height and not frame[-1, -1]:
            _check_last_row(file, block, separator, width, row_number - 1)
        # Stripping every cell is slower than parsing, so it is skipped where possible.
        has_spaces = b" " in block or not block.isascii() or (separator != "\t" and b"\t" in block)
        yield strip_cells(frame) if has_spaces else _replace_blanks(frame)


def _check_padding(
    file: InputFile, block: bytes, separator: str, width: int, row_number: int
) -> None:
    """Reject excessive padding. A full row has at least one byte per cell; the rest is padding."""
    max_rows = (len(block) + MAX_PADDING_CELLS) // width
    if _count_bytes(block, "\n") <= max_rows:
        return
    # Line breaks inside quoted values do not start rows.
    records = _iter_records(file, block.decode(), separator, False, row_number)
    if b'"' not in block or next(islice(records, max_rows, None), None) is not None:
        raise TooLargeError(
            f"{file.label}, from row {row_number}: blank and short rows omit over"
            f" {MAX_PADDING_CELLS:,} cells. Remove the blank rows and unused columns."
        )


def _check_last_row(
    file: InputFile, block: bytes, separator: str, width: int, row_number: int
) -> None:
    """Reject an unterminated last row that is shorter than the header and the previous row.

    Excel omits trailing empty cells but terminates every row. Google Sheets leaves the last row
    unterminated but writes every cell.
    """
    if not block.rpartition(b"\n")[2].strip():
        return
    records = filter(None, _iter_records(file, block.decode(), separator, strict=False))
    *previous_widths, last_width = deque(map(len, records), maxlen=2)
    if last_width < min([width, *previous_widths]):
        raise InvalidInputError(
            f"{file.label}, row {row_number}: the file is truncated after {last_width} of its"
            f" {width} values. Export it again or, if the row is complete, add a line break."
        )


def _parse_block(block: bytes, separator: str, integer_mask: Sequence[bool]) -> pl.DataFrame | None:
    schema = {str(i): pl.Int32 if is_int else pl.String for i, is_int in enumerate(integer_mask)}
    try:
        return pl.read_csv(block, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None


def prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, computing each on another thread while the previous one is processed."""
    with ThreadPoolExecutor(1) as pool:
        next_item = pool.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = pool.submit(next, items, None)
            yield item


def _parse_ragged_block(
    file: InputFile, block: bytes, separator: str, width: int, first_row_number: int
) -> pl.DataFrame:
    """Parse with the slower `csv` module what Polars rejects: stray quotes and ragged rows."""
    rows, records = [], _iter_records(file, block.decode(), separator, True, first_row_number)
    for row_number, cells in enumerate(records, first_row_number):
        if any(cell.strip() for cell in cells[width:]):
            raise InvalidInputError(
                f"{file.label}, row {row_number}: it has {len(cells)} values, but the header has"
                f" {width}. Put quotes around values that contain {separator!r}."
            )
        rows.append((cells + [""] * width)[:width])
    return pl.DataFrame(rows, dict.fromkeys(map(str, range(width)), pl.String), orient="row")


def _iter_records(
    file: InputFile, text: str, separator: str, strict: bool, row_number: int = 1
) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
            yield cells
            row_number += 1
    except csv.Error as error:
        raise InvalidInputError(
            f"{file.label}, row {row_number}: a quotation mark is not closed, or a value is too"
            " long. Correct the row, or export the file again."
        ) from error


def _read_row_blocks(file: InputFile) -> Iterator[bytes]:
    """Yield blocks that end at the end of a row."""
    remainder = b""
    for block in read_utf8(file, BLOCK_BYTES):
        split_index = last_line_end = block.rfind(b"\n") + 1
        if not split_index or len(block) < BLOCK_BYTES // 4:
            remainder += block
            if len(remainder) > BLOCK_BYTES * 2:
                raise InvalidInputError(f"{file.label} has a line of over 32 MB. Upload a table.")
            continue
        # An odd number of quotes means that the line break is inside a value.
        quote_count = remainder.count(b'"')
        if b'"' in block:
            quote_count += _count_bytes(block, '"', split_index)
        while quote_count % 2 and split_index > max(last_line_end - SAMPLE_BYTES, 0):
            line_start = block.rfind(b"\n", 0, split_index - 1) + 1
            quote_count -= block.count(b'"', line_start, split_index)
            split_index = line_start
        split_index = last_line_end if quote_count % 2 or not split_index else split_index
        yield remainder + memoryview(block)[:split_index]
        remainder = block[split_index:]
    if remainder:
        yield remainder


def _count_bytes(block: bytes, character: str, end: int = -1) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8, end) == ord(character)))


def strip_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Strip whitespace from text cells, and replace blank ones with null."""
    return _replace_blanks(frame.with_columns(pl.col(pl.String).str.strip_chars()))


def _replace_blanks(frame: pl.DataFrame) -> pl.DataFrame:
    text_columns = frame.select(pl.col(pl.String))
    blank_columns = [cells for cells in text_columns if cells.str.len_bytes().min() == 0]
    return frame.with_columns(pl.when(cells != "").then(cells) for cells in blank_columns)
