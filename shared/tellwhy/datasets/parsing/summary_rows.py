"""Detects the trailing rows of a table that aggregate the rows above them."""

import re
from collections.abc import Collection

import polars as pl

from tellwhy.datasets.parsing import numbers
from tellwhy.datasets.parsing.sheets import normalise_name

MAX_SUMMARY_ROWS = 12
MIN_SUM_TERMS = 3
# These labels need no matching aggregate, which a filtered or weighted summary does not have.
_KNOWN_LABEL = re.compile(
    r"((grand|sub|overall|class|group)_?)?(total(s|e|es)?|average|mean|median)(_general)?"
    r"|gesamt(ergebnis|summe)?|summe|(eind)?totaal|durchschnitt|mittelwert|promedio|moyenne"
)
# A digit, an email address, and a second word that is not in lower case, as in a full name.
_IDENTITY_PATTERNS = (r"\d", "@", r"\s[\p{Lu}\p{Lo}]")


def count_summary_rows(
    frame: pl.DataFrame, identity_columns: Collection[str], free_text: bool = False
) -> int:
    """Count the trailing rows of a text `frame` that are summaries, not records.

    A summary has at most one label in `identity_columns`. Either that label is known, or the
    row's numbers aggregate their columns and its identity cells differ in form from those above.
    With `free_text`, identifiers are titles, whose form is no evidence.
    """
    identity = [name for name in frame.columns if name in identity_columns]
    candidates = []
    for row in frame.slice(1).tail(MAX_SUMMARY_ROWS).reverse().iter_rows(named=True):
        labels = {name: row[name] for name in identity if re.search(r"[^\W\d]", row[name] or "")}
        if not identity or len(set(labels.values())) > 1:
            break
        if any(re.search(r"\d|@", label) for label in labels.values()):
            break
        # A numeric id is a record's, unless a label precedes it: ids get summed like any number.
        if not labels and any(row[name] for name in identity):
            break
        candidates.append((row, labels))
    for row_count in range(len(candidates), 0, -1):
        records = frame.head(-row_count)
        if all(
            _is_summary(row, labels, records, identity, free_text, is_only_row=row_count == 1)
            for row, labels in candidates[:row_count]
        ):
            return row_count
    return 0


def _is_summary(
    row: dict[str, str],
    labels: dict[str, str],
    records: pl.DataFrame,
    identity: list[str],
    free_text: bool,
    is_only_row: bool,
) -> bool:
    matches = {}
    for name, cell in row.items():
        if cell and name not in labels:
            matches[name] = _match_aggregates(cell, records[name])
            if name in identity and not {"sum", "count"} & (matches[name] or set()):
                return False
    if any(_KNOWN_LABEL.fullmatch(normalise_name(label)) for label in labels.values()):
        return True
    aggregates = [names for names in matches.values() if names is not None]
    if not aggregates or not all(aggregates):
        return False
    if not labels:
        return True
    if free_text:
        return False
    if all("sum" in names for names in aggregates) and any("long_sum" in n for n in aggregates):
        return True
    # Some record always holds the minimum and the maximum, so those need more evidence.
    has_blank = any(not row[name] and not records[name].has_nulls() for name in identity)
    is_extreme = all(names & {"min", "max"} for names in aggregates)
    if is_extreme and is_only_row and not has_blank:
        return False
    return any(_has_other_form(label, records[name]) for name, label in labels.items())


def _has_other_form(label: str, identifiers: pl.Series) -> bool:
    """Return whether `label` lacks a pattern that at least 90% of `identifiers` have."""
    return any(
        identifiers.str.contains(pattern).sum() >= 0.9 * identifiers.count()
        and not pl.Series([label]).str.contains(pattern).item()
        for pattern in _IDENTITY_PATTERNS
    )


def _match_aggregates(cell: str, column: pl.Series) -> set[str] | None:
    """Return the aggregates of `column` that round to `cell`, or None if it is not a number."""
    cells = pl.concat([column, pl.Series([cell])])
    mark = numbers.detect_decimal_mark(cells) or "."
    parsed = numbers.parse_numbers(cells, mark)
    if (value := parsed[-1]) is None:
        return None
    values = pl.col("values")
    aggregates = (
        parsed.head(-1)
        .to_frame("values")
        .select(
            sum=values.sum(),
            # Unlike a sum of zeros or of two values, this is unlikely to match by chance.
            long_sum=pl.when((values > 0).sum() >= MIN_SUM_TERMS).then(values.sum()),
            mean=values.mean(),
            median=values.median(),
            min=values.min(),
            max=values.max(),
            sample_sd=values.std(),
            population_sd=values.std(ddof=0),
            count=pl.lit(column.count()),
        )
    )
    decimal_places = len(re.sub(r"\D", "", cell.partition(mark)[2]))
    tolerance = 0.5 * 10**-decimal_places + 1e-9 * abs(value)
    return {
        name
        for name, aggregate in aggregates.row(0, named=True).items()
        if aggregate is not None and abs(aggregate - value) <= tolerance
    }
