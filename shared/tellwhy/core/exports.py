"""Table export to CSV, XLSX and Parquet, with protection against formula injection."""

from io import BytesIO
from typing import Literal

import polars as pl
import polars.selectors as cs
from xlsxwriter import Workbook

from tellwhy.core.errors import TooLargeError

MAX_SHEET_ROWS = 1_048_575
# A spreadsheet evaluates a CSV cell that starts like a formula. A signed number is safe.
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?\d*\.?\d*$"


def export_table(frame: pl.DataFrame, format: Literal["csv", "xlsx", "parquet"]) -> bytes:
    file = BytesIO()
    if format == "parquet":
        frame.write_parquet(file)
    elif format == "csv":
        flat = _flatten_columns(frame)
        names = pl.Series(flat.columns).to_frame("name").select(_escape_formulas(pl.col("name")))
        flat.columns = names["name"].to_list()
        escaped = flat.with_columns(_escape_formulas(cs.string()))
        escaped.write_csv(file, include_bom=not _is_ascii(flat))
    else:
        _write_sheet(_flatten_columns(frame), file)
    return file.getvalue()


def _flatten_columns(frame: pl.DataFrame) -> pl.DataFrame:
    nested = [name for name, dtype in frame.schema.items() if dtype.is_nested()]
    return frame.with_columns(
        (cs.categorical() | cs.enum()).cast(pl.String),
        *(
            pl.struct(v=name).struct.json_encode().str.slice(5).str.head(-1).alias(name)
            for name in nested
        ),
    )


def _escape_formulas(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(is_formula).then("'" + text).otherwise(text).name.keep()


def _is_ascii(frame: pl.DataFrame) -> bool:
    """Return whether to omit the BOM, which Excel needs and some other programs misread."""
    has_multibyte = frame.select((cs.string().str.len_bytes() > cs.string().str.len_chars()).any())
    return not any(any(row) for row in has_multibyte.rows())


def _write_sheet(frame: pl.DataFrame, file: BytesIO) -> None:
    if frame.height > MAX_SHEET_ROWS:
        raise TooLargeError(
            f"{frame.height:,} rows exceed the XLSX limit. Filter them, or use `format=csv`."
        )
    options = {
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
        "in_memory": True,
    }
    with Workbook(file, options) as book:
        sheet = book.add_worksheet()
        # Only write_string keeps text such as {=1+1} from becoming an array formula.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for index, row in enumerate(frame.iter_rows(), start=1):
            sheet.write_row(index, 0, row)
