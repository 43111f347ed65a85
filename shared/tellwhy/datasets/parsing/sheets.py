"""Reads an uploaded table in any supported format.

Cells stay text until a reader requests numbers or dates, so that ids keep their leading zeros and
every error can name the file, the row and the value.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Literal

import polars as pl

from tellwhy.core.errors import InvalidInputError, TooLargeError
from tellwhy.datasets.parsing import csv_reader, json_records, numbers, parquet, workbooks
from tellwhy.datasets.parsing.input_files import InputFile, unpack_upload

# Only events are streamed. Any other table has to fit in memory.
MAX_CELLS = 50_000_000
MAX_LABEL_BYTES = 1_000

_SCIENTIFIC_NOTATION = r"^\d([.,]\d+)?E\+\d\d$"
_FORMATTED_INTEGER = r"^([1-9]\d{0,2}(?:[,\s'’]\d{3})+|\d+)(?:[.,]00?)?$"


def normalise_name(name: str) -> str:
    """Return `name` in snake case without accents: `Event Name ` becomes `event_name`."""
    if not name.isascii():
        unaccented = filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", name))
        name = unicodedata.normalize("NFC", "".join(unaccented))
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


@dataclass(eq=False)
class TableSource:
    """A table in a file: its header, and the formats detected in its cells so far."""

    file: InputFile
    headers: dict[str, str]
    header_row: int
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: str | None = None
    cells: pl.DataFrame | None = field(default=None, repr=False)
    top_rows: list[list[str]] = field(default_factory=list, repr=False)

    has_naive_times: bool = False
    # Called with each batch's row count.
    on_rows: Callable[[int], object] = int

    def read_batches(self, integer_columns: Collection[str] = ()) -> Iterator[Sheet]:
        """Yield the non-blank rows. `integer_columns` is a hint that speeds up parsing."""
        start = self.header_row + 1
        for frame in csv_reader.prefetch_items(self._read_frames(integer_columns)):
            frame.columns = list(self.headers)
            row_numbers = pl.int_range(start, start + frame.height, dtype=pl.UInt32, eager=True)
            start += frame.height
            sheet = Sheet(self, frame, row_numbers)
            if all(column.has_nulls() for column in frame):
                sheet = sheet.filter(pl.any_horizontal(pl.all().is_not_null()))
            self.on_rows(sheet.frame.height)
            yield sheet

    def read(self) -> Sheet:
        empty_frame = pl.DataFrame(schema=dict.fromkeys(self.headers, pl.String))
        frames, row_numbers = [empty_frame], [pl.Series(dtype=pl.UInt32)]
        for sheet in self.read_batches():
            frames.append(sheet.frame)
            row_numbers.append(sheet.row_numbers)
            if sum(map(len, row_numbers)) * len(self.headers) > MAX_CELLS:
                raise TooLargeError(f"{self.file.label} has over {MAX_CELLS:,} cells. Split it.")
        frame = pl.concat(frames, rechunk=True)
        unused = [c for c, header in self.headers.items() if not header and not frame[c].count()]
        return Sheet(self, frame.drop(unused), pl.concat(row_numbers))

    def check_unique_columns(self, columns: Collection[str]) -> None:
        if duplicates := [self.headers[c] for c in columns if f"{c}__2" in self.headers]:
            message = f"has two columns called `{duplicates[0]}`. Remove or rename one."
            raise InvalidInputError(f"{self.file.label} {message}")

    def get_top_rows(self) -> pl.DataFrame:
        """Return the data rows that were read with the header. Parquet and JSON have none."""
        width = len(self.headers)
        rows = [
            [cell.strip() or None for cell in (row + [""] * width)[:width]]
            for row in self.top_rows[self.header_row :]
        ]
        return pl.DataFrame(rows, dict.fromkeys(self.headers, pl.String), orient="row")

    def _read_frames(self, integer_columns: Collection[str]) -> Iterator[pl.DataFrame]:
        if self.separator:
            mask = [column in integer_columns for column in self.headers]
            return csv_reader.read_batches(self.file, self.separator, mask, self.header_row)
        if self.cells is not None:
            return iter([self.cells.slice(self.header_row)])
        return parquet.read_batches(self.file)


@dataclass(frozen=True)
class Sheet:
    """Rows of text, stripped and null where blank, with their row numbers in the file."""

    source: TableSource
    frame: pl.DataFrame
    row_numbers: pl.Series
    # The header in the file of each renamed column.
    original_headers: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.source.file.label

    @cached_property
    def columns(self) -> list[str]:
        return self.frame.columns

    @property
    def headers(self) -> dict[str, str]:
        headers = {**self.source.headers, **self.original_headers}
        return {column: headers.get(column) or column for column in self.columns}

    def filter(self, condition: pl.Series | pl.Expr) -> Sheet:
        mask = self.frame.select(condition).to_series().fill_null(False)
        frame, row_numbers = self.frame.filter(mask), self.row_numbers.filter(mask)
        return replace(self, frame=frame, row_numbers=row_numbers)

    def rename(self, names: Mapping[str, str]) -> Sheet:
        headers = self.original_headers | {new: self.headers[old] for old, new in names.items()}
        return replace(self, frame=self.frame.rename(names), original_headers=headers)

    def require_columns(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self.columns]:
            raise InvalidInputError(
                f"{self.name} has no column {', '.join(f'`{c}`' for c in missing)}. Its columns"
                f" are: {format_name_list(list(self.headers.values()))}. Add or rename the column."
            )

    def raise_on_invalid_rows(self, is_invalid: pl.Series, column: str, problem: str) -> None:
        """Raise an error that names the first row where `is_invalid` is true, and its value."""
        if not is_invalid.any():
            return
        index = is_invalid.fill_null(False).arg_true()[0]
        value = self.read_text(column)[index]
        header = self.headers.get(column, column)
        subject = f"`{header}`" if value is None else f"`{header}` is {value[:80]!r}, which"
        suffix = f" {count:,} rows have this error." if (count := is_invalid.sum()) > 1 else ""
        raise InvalidInputError(
            f"{self.name}, row {self.row_numbers[index]}: {subject} {problem.rstrip('.')}.{suffix}"
        )

    def repeat_value(self, value: str | None) -> pl.Series:
        return pl.repeat(value, self.frame.height, dtype=pl.String, eager=True)

    def read_text(self, column: str, required: bool = False) -> pl.Series:
        if required:
            self.require_columns(column)
        if column not in self.columns:
            return self.repeat_value(None).alias(column)
        return self.require_values(self.frame[column].cast(pl.String), required)

    def read_labels(self, column: str, required: bool = False) -> pl.Series:
        """Return text for storage: in Unicode NFC, and of at most `MAX_LABEL_BYTES`."""
        values = self.read_text(column, required)
        sizes = values.str.len_bytes()
        problem = f"is over {MAX_LABEL_BYTES:,} bytes long"
        self.raise_on_invalid_rows(sizes > MAX_LABEL_BYTES, column, problem)
        return values.str.normalize("NFC") if (sizes > values.str.len_chars()).any() else values

    def read_ids(self, column: str, required: bool = False) -> pl.Series:
        """Return ids without a spreadsheet's number formatting, as in 11,391 or 11391.0."""
        values = self.read_text(column, required)
        # Fast path for logs, which have millions of ids.
        is_unformatted = not values.str.contains(r"[^0-9A-Za-z_-]").any()
        if is_unformatted and not (values.str.len_bytes() > MAX_LABEL_BYTES).any():
            return values
        # Exports write ="007" or '007 so that spreadsheets keep leading zeros.
        values = self.read_labels(column).str.replace(r"""^(?:="(\w+)"|'(\d+))$""", "${1}${2}")
        problem = "is an id that a spreadsheet has shortened. Format the column as text"
        self.raise_on_invalid_rows(values.str.contains(_SCIENTIFIC_NOTATION), column, problem)
        # If any id has a fraction, such as 1.1, then 1.0 is not a formatted integer.
        if values.str.contains(r"^\d+\.\d*[1-9]\d*$").any():
            return values
        digits = values.str.extract(_FORMATTED_INTEGER).str.replace_all(r"\D", "")
        return digits.fill_null(values)

    def read_numbers(self, column: str, required: bool = False) -> pl.Series:
        return self.require_values(self._parse_numbers(column, required), required)

    def read_integers(self, column: str, required: bool = False) -> pl.Series:
        if self.frame.schema.get(column) == pl.Int32:
            return self.require_values(self.frame[column], required)
        cells = self.read_text(column, required)
        values = cells.cast(pl.Int32, strict=False)
        if values.null_count() > cells.null_count():
            exact = self._parse_numbers(column, required, is_integer=True)
            is_invalid = (exact != exact.round()) | (exact.abs() >= 2**31)
            self.raise_on_invalid_rows(is_invalid, column, "must be an integer below two billion")
            values = exact.cast(pl.Int32)
        return self.require_values(values, required)

    def is_numeric(self, column: str) -> bool:
        return numbers.is_numeric(self.read_text(column))

    def read_inferred(self, column: str) -> pl.Series:
        """Return numbers if all cells are numeric, or else text. Codes such as 007 are text."""
        cells = self.read_labels(column)
        if self.is_numeric(column) and not cells.str.contains(r"^0\d|%$").any():
            return self.read_numbers(column)
        return cells.replace("?", None)

    def read_choices(self, column: str, choices: Mapping[str, str | None]) -> pl.Series:
        """Return the value in `choices` of each cell, ignoring letter case."""
        words = self.read_text(column).str.to_lowercase()
        is_unknown = ~words.is_in([*choices, *numbers.MISSING_MARKERS])
        problem = f"must be blank or one of: {', '.join(choices)}"
        self.raise_on_invalid_rows(is_unknown, column, problem)
        return words.replace_strict(choices, default=None, return_dtype=pl.String)

    def _parse_numbers(self, column: str, required: bool, is_integer: bool = False) -> pl.Series:
        cells = self.read_text(column, required)
        mark = self.source.decimal or numbers.detect_decimal_mark(cells)
        values = numbers.parse_numbers(cells, mark or self._infer_decimal_mark(column, is_integer))
        if values.null_count() > cells.null_count():
            is_invalid = values.is_null() & ~numbers.is_missing_marker(cells)
            problem = "is not a number. Correct it, or leave it blank"
            self.raise_on_invalid_rows(is_invalid, column, problem)
        return values

    def _infer_decimal_mark(self, column: str, is_integer: bool) -> str:
        """Return the decimal mark of a column whose own values do not determine it."""
        cells = self.read_text(column)
        is_ambiguous = cells.str.contains(numbers.AMBIGUOUS_NUMBER)
        if not is_ambiguous.any():
            return "."
        has_commas = cells.str.contains(",", literal=True).any()
        if not has_commas and self.source.separator in (",", None):
            return "."
        numeric_columns = filter(numbers.is_numeric, map(self.read_text, self.columns))
        if len(marks := set(map(numbers.detect_decimal_mark, numeric_columns)) - {None}) == 1:
            return str(marks.pop())
        if is_integer and not cells.filter(is_ambiguous).str.ends_with("000").all():
            return "." if has_commas else ","
        problem = "could hold decimals or thousands. Set `decimal` to . or ,"
        self.raise_on_invalid_rows(is_ambiguous, column, problem)
        return "."

    def require_values(self, values: pl.Series, required: bool = True) -> pl.Series:
        if required and values.has_nulls():
            problem = "must have a value. Fill it in"
            self.raise_on_invalid_rows(values.is_null(), values.name, problem)
        return values


def format_name_list(names: Sequence[str], max_count: int = 20) -> str:
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(name[:60] for name in names[:max_count]) + suffix


def open_worksheets(file: InputFile, expected_columns: Collection[str]) -> list[TableSource]:
    return [open_source(part, expected_columns) for part in workbooks.list_worksheets(file)]


def open_source(file: InputFile, expected_columns: Collection[str] = ()) -> TableSource:
    """Locate the header of `file`. An empty file has no columns."""
    if parquet.is_parquet(file):
        return TableSource(file, _build_headers(parquet.read_header(file)), 0, decimal=".")
    if json_records.is_json_lines(file):
        table = json_records.read_table(file)
        return TableSource(file, _build_headers(table.columns), 0, decimal=".", cells=table)
    separator = cells = None
    if file.is_workbook:
        cells = workbooks.read_worksheet(file)
        top_rows = [list(row) for row in cells.head(csv_reader.TOP_ROW_COUNT).fill_null("").rows()]
    else:
        separator, top_rows = csv_reader.sniff_csv(file)
    nonblank_rows = [[cell.strip() for cell in row if cell.strip()] for row in top_rows]
    if not any(nonblank_rows):
        return TableSource(file, {}, 0, cells=pl.DataFrame())
    # A title has fewer cells than the table under it.
    max_width = max(map(len, nonblank_rows))
    candidates = [index for index, row in enumerate(nonblank_rows) if len(row) > max_width / 2]
    expected = set(expected_columns)
    match_counts = {i: len(expected & {*map(normalise_name, nonblank_rows[i])}) for i in candidates}
    index = max(candidates, key=lambda index: match_counts[index] if match_counts[index] > 1 else 0)
    headers = _build_headers(top_rows[index])
    return TableSource(file, headers, index + 1, separator, cells=cells, top_rows=top_rows)


def _build_headers(cells: Sequence[str]) -> dict[str, str]:
    headers, name_counts = {}, Counter[str]()
    for position, cell in enumerate(cells, 1):
        name = normalise_name(cell)[:200] or f"column_{position}"
        name_counts[name] += 1
        headers[name if name_counts[name] == 1 else f"{name}__{name_counts[name]}"] = cell.strip()
    return headers


def read_sheet(
    upload: Path | bytes,
    name: str,
    expected_columns: Collection[str] = (),
    decimal: Literal[".", ","] | None = None,
) -> Sheet:
    """Read one table into memory. `expected_columns` help to select its worksheet and header."""
    files = unpack_upload(upload, name)
    if len(files) != 1:
        raise InvalidInputError(f"{name} contains {len(files)} files. Upload one table.")
    sources = open_worksheets(files[0], expected_columns)
    source = max(sources, key=lambda s: (len(s.headers.keys() & expected_columns), bool(s.headers)))
    if not source.headers:
        raise InvalidInputError(f"{name} is empty. Upload a table with a header row.")
    source.check_unique_columns(expected_columns)
    source.decimal = source.decimal or decimal
    return source.read()
