"""Reads and bulk inserts of the decision log."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, delete, select

from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, TooLargeError
from tellwhy.decisions.orm import Decision
from tellwhy.decisions.schemas import LOG_COLUMNS, MAX_CONDITIONS, MAX_DECISIONS

DECISION_COLUMNS = [name for name in LOG_COLUMNS if name != "excluded"]
_KEY_COLUMNS = ["participant", "condition", "task", "level", "repeat"]
_POLARS_TYPES = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}


def read_decisions(
    db: DatabaseSession, *conditions: ColumnElement[bool], extra: Sequence[str] = ()
) -> pl.DataFrame:
    """Return the decisions that match `conditions`, in chronological order."""
    return read_table(db, Decision, [*DECISION_COLUMNS, *extra], *conditions)


def read_table(
    db: DatabaseSession, table: Any, names: Sequence[str], *conditions: ColumnElement[bool]
) -> pl.DataFrame:
    columns = [getattr(table, name) for name in names]
    result = db.connection().execute(select(*columns).where(*conditions).order_by(table.id))
    schema = {column.key: _get_polars_type(column) for column in columns}
    batches = [
        pl.DataFrame(list(map(tuple, rows)), schema, orient="row")
        for rows in result.partitions(500)
    ]
    return pl.concat([pl.DataFrame(schema=schema), *batches], rechunk=True)


def _get_polars_type(column: Any) -> Any:
    sql_type = getattr(column.type, "impl", column.type)
    return _POLARS_TYPES.get(sql_type.python_type, pl.Datetime("us", "UTC"))


def add_decisions(
    db: DatabaseSession, study: str, logs: Sequence[pl.DataFrame], *, replace: bool = False
) -> int:
    """Insert the new rows of `logs`, and return their count. The caller must lock `study`."""
    if replace:
        db.execute(delete(Decision).where(Decision.study == study))
    stored = read_decisions(db, Decision.study == study, extra=["excluded"])
    logs = [log.select(LOG_COLUMNS).cast(stored.schema) for log in logs]
    new_rows = _select_new_rows(logs, stored)
    if pl.concat([stored["condition"], new_rows["condition"]]).n_unique() > MAX_CONDITIONS:
        raise TooLargeError(
            f"`condition` has over {MAX_CONDITIONS} distinct values. Check the column."
        )
    if stored.height + new_rows.height > MAX_DECISIONS:
        raise TooLargeError(f"The study would exceed {MAX_DECISIONS:,} decisions. Split it.")
    # Call the driver directly: SQLAlchemy's parameter processing would triple the time under lock.
    placeholders = ", ".join(["?" if db.context.is_sqlite else "%s"] * (len(LOG_COLUMNS) + 2))
    columns = ", ".join([*LOG_COLUMNS, "study", "decided_at"])
    statement = f"INSERT INTO decisions ({columns}) VALUES ({placeholders})"
    timestamp = get_utc_now().strftime("%Y-%m-%d %H:%M:%S.%f")
    new_rows = new_rows.with_columns(study=pl.lit(study), decided_at=pl.lit(timestamp))
    for batch in new_rows.iter_slices(50_000):
        db.connection().exec_driver_sql(statement, batch.rows())
    return new_rows.height


def _select_new_rows(logs: Sequence[pl.DataFrame], stored: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `logs` not in `stored`. Raise if rows with one key differ."""
    repeat = pl.int_range(pl.len()).over(_KEY_COLUMNS[:-1])
    rows = pl.concat(log.with_columns(repeat=repeat) for log in (stored, *logs))
    rows = rows.unique(keep="first", maintain_order=True)
    conflicts = rows.filter(~pl.struct(_KEY_COLUMNS).is_first_distinct())
    if conflicts.height:
        conflict = conflicts.row(0, named=True)
        raise ConflictError(
            f"{conflicts.height:,} decisions conflict with earlier rows, such as that of "
            f"participant {conflict['participant']!r} on task {conflict['task']!r}. Set `replace` "
            "to delete the imported decisions, or give these participants distinct ids."
        )
    return rows.slice(stored.height).drop("repeat")
