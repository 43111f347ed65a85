"""Parses numbers with either decimal mark, and recognises missing values."""

import polars as pl

DASHES = ["-", "--", "–", "—"]
# Missing values, in lower case. Canvas writes EX for excused work.
MISSING_MARKERS = ["?", *DASHES, "na", "n/a", "#n/a", "nan", "null", "none", "ex"]
MISSING_MARKERS += ["\\n", "(null)", "<na>"]
# What databases and data frames write for null. None of these is a plausible id or name.
NULL_MARKERS = ["NULL", "null", "\\N", "(null)", "<NA>", "NaN", "N/A", "n/a", "#N/A"]
# 1.234 and 1,234 can each be a fraction or over a thousand.
AMBIGUOUS_NUMBER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"

_PATTERNS = {
    ".": r"^[+-]?(\d{1,3}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][+-]?\d+)?$",
    ",": r"^[+-]?(\d{1,3}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?$",
}


def is_missing_marker(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in(MISSING_MARKERS)


def _strip_formatting(cells: pl.Series) -> pl.Series:
    # Spaces and apostrophes only ever group thousands.
    ungrouped = cells.str.replace_all(r"[\s'’](\d{3})\b|\s*%$", "${1}")
    return ungrouped.str.replace("−", "-", literal=True)


def parse_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """Return floats, with null where a cell is not a finite number with the decimal `mark`."""
    values = cells.cast(pl.Float64, strict=False)
    if mark == "," or values.null_count() > cells.null_count():
        stripped = _strip_formatting(cells)
        ungrouped = stripped.str.replace_all("." if mark == "," else ",", "", literal=True)
        values = ungrouped.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        values = values.set(~stripped.str.contains(_PATTERNS[mark]).fill_null(False), None)
    return values.set(~values.is_finite().fill_null(False), None)


def detect_decimal_mark(cells: pl.Series) -> str | None:
    """Return the decimal mark that most unambiguous cells use, or None if there are none."""
    marked = _strip_formatting(cells.filter(cells.str.contains("[.,]")).unique())
    fits_point, fits_comma = (marked.str.contains(pattern) for pattern in _PATTERNS.values())
    fits_comma &= ~marked.str.contains(r"^[+-]?0\.")
    fits_point &= ~marked.str.contains(r"^[+-]?0,")
    point_count, comma_count = (fits_point & ~fits_comma).sum(), (fits_comma & ~fits_point).sum()
    return None if not (point_count or comma_count) else "." if point_count >= comma_count else ","


def is_numeric(cells: pl.Series) -> bool:
    """Return whether there is a non-missing cell, and all of them are numbers."""
    values = cells.drop_nulls().unique()
    values = values.filter(~is_missing_marker(values))
    return len(values) > 0 and any(
        not parse_numbers(values, mark).has_nulls() for mark in _PATTERNS
    )


def is_mostly_numeric(cells: pl.Series, if_empty: bool = False) -> bool:
    """Return whether over half of the non-missing cells are numbers, or `if_empty` if none is left.

    A mistyped cell is then reported by its row, and does not turn its column into text.
    """
    values = cells.filter(~is_missing_marker(cells)).head(10_000)
    if values.is_empty():
        return if_empty
    return any(2 * parse_numbers(values, mark).count() > len(values) for mark in _PATTERNS)
