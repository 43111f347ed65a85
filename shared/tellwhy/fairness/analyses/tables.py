"""Column selection and number parsing for the input table of an analysis."""

from collections import Counter
from collections.abc import Collection, Sequence

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.parsing.numbers import is_mostly_numeric
from tellwhy.datasets.parsing.sheets import Sheet, format_name_list, normalise_name

ID_COLUMNS = ("student", "student_id", "id_student", "email", "email_address", "id_number", "id")


def parse_table(sheet: Sheet, requested_columns: Collection[str]) -> pl.DataFrame:
    """Return `sheet` with parsed numbers, under its original headers where those are unique."""
    header_counts, columns = Counter(sheet.headers.values()), []
    candidates = set(map(normalise_name, requested_columns)) or {*sheet.columns} - {*ID_COLUMNS}
    for name, header in sheet.headers.items():
        is_numeric = name in candidates and is_mostly_numeric(sheet.read_text(name))
        values = sheet.read_numbers(name) if is_numeric else sheet.read_inferred(name)
        columns.append(values.alias(header if header_counts[header] == 1 else name))
    return pl.DataFrame(columns)


def select_columns(table: pl.DataFrame, names: Sequence[str]) -> list[pl.Series]:
    """Return the columns `names`, ignoring the case and spacing of headers."""
    spellings = {normalise_name(name): name for name in table.columns}
    headers = {n: n if n in table.columns else spellings.get(normalise_name(n)) for n in names}
    if unknown := [name for name, header in headers.items() if header is None]:
        raise InvalidInputError(
            f"The table has no column {format_name_list(unknown)}. "
            f"Its columns are: {format_name_list(table.columns, 100)}."
        )
    return [table[str(header)].alias(name) for name, header in headers.items()]
