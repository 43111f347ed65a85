"""Preserves the calendar dates of rows when a course's `starts_on` or `timezone` changes."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

from tellwhy.datasets.parsing.timestamps import convert_to_utc
from tellwhy.datasets.tables import TABLES


def get_derived_name(table: str, column: str) -> str:
    """Return the name of `column` in the `derived` table. Two tables have a `due_day`."""
    return f"{table}.{column}" if table == "extensions" else column


def build_corrections(
    before: Mapping[str, Any], after: Mapping[str, Any], derived: Collection[str]
) -> Iterator[tuple[str, list[pl.Expr]]]:
    """Yield each table with its corrected columns, given a course's row `before` and `after`.

    `derived` names the columns that were computed from that row: days that a file gave as dates,
    and `time` if a file had no time zone.
    """
    columns = {}
    if before["starts_on"] and after["starts_on"] and before["starts_on"] != after["starts_on"]:
        shift_days = (after["starts_on"] - before["starts_on"]).days
        columns = {n: pl.col(n.rpartition(".")[2]) - shift_days for n in derived if n != "time"}
    old_zone, new_zone = (course_row["timezone"] or "UTC" for course_row in (before, after))
    if "time" in derived and old_zone != new_zone:
        local_time = pl.col("time").dt.convert_time_zone(old_zone).dt.replace_time_zone(None)
        columns["time"] = convert_to_utc(local_time, new_zone)
    for table, spec in TABLES.items():
        names = (get_derived_name(table, column) for column in spec.schema)
        if table_columns := [columns[name] for name in names if name in columns]:
            yield table, table_columns
