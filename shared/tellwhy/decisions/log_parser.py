"""Parsing and validation of a decision log from another tool."""

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.parsing import numbers
from tellwhy.datasets.parsing.sheets import Sheet
from tellwhy.datasets.parsing.summary_rows import count_summary_rows
from tellwhy.decisions.schemas import MAX_TEXT_LENGTH

REQUIRED_COLUMNS = ("participant", "condition", "task", "advice", "final", "truth")
ANSWER_COLUMNS = ("truth", "advice", "final", "initial")
TASK_KEY = ("participant", "condition", "task")
NULL_LABELS = ("na", "n/a", "#n/a", "nan", "null")
MAX_REPEATS = 20  # decisions of one participant on one task
# Numeric answers with at most this many distinct values are class labels or ratings.
MAX_RATING_LEVELS = 7


def parse_log(sheet: Sheet) -> tuple[pl.DataFrame, list[str]]:
    """Return the decisions in file order, and notes on values that were changed or ignored."""
    sheet.require_columns(*REQUIRED_COLUMNS)
    if sheet.frame.is_empty():
        raise InvalidInputError(f"{sheet.name}: there are no decisions under the header.")
    if summary_count := count_summary_rows(sheet.frame, TASK_KEY):
        sheet = sheet.filter(sheet.row_numbers < sheet.row_numbers[-summary_count])
    log = pl.DataFrame(
        {
            **{name: sheet.read_text(name) for name in (*TASK_KEY, *ANSWER_COLUMNS, "excluded")},
            "level": sheet.read_integers("level"),
            **{name: sheet.read_numbers(name) for name in ("trust", "seconds")},
        }
    )
    # tellwhy's CSV exports escape spreadsheet formulas with an apostrophe.
    log = log.with_columns(pl.col(pl.String).str.replace(r"^'([=+@-])", "$1").str.normalize("NFC"))
    # A data frame writes an integer id as 7.0 if its column had a null.
    ids = pl.col(TASK_KEY)
    is_float = ids.str.contains(r"^\d+\.0$").all()
    log = log.with_columns(pl.when(is_float).then(ids.str.strip_suffix(".0")).otherwise(ids))
    log, notes = _normalise_labels(log)
    for column, is_invalid, problem in _list_row_checks():
        invalid_rows = log.select(is_invalid.fill_null(value=False)).to_series()
        sheet.raise_on_invalid_rows(invalid_rows, column, problem)
    _check_categorical(sheet, log)
    for column in ANSWER_COLUMNS[1:]:
        _check_shared_labels(sheet, log, column)

    if summary_count:
        notes.append(
            f"{summary_count} trailing rows are totals or other aggregates, and were skipped."
        )
    if ignored := [sheet.headers[name] for name in sheet.columns if name not in log.columns]:
        notes.append(f"These columns were not read: {', '.join(ignored)}.")
    notes += [
        f"`{name}` is blank in {null_count:,} rows, which are left out of the metrics that need it."
        for name in ("initial", "level", "trust", "seconds")
        if 0 < (null_count := log[name].null_count()) < log.height
    ]
    if repeats := log.height - log.n_unique([*TASK_KEY, "level"]):
        notes.append(f"{repeats:,} rows repeat a task with no level. Each counts as a decision.")
    return log, notes


def _list_row_checks() -> list[tuple[str, pl.Expr, str]]:
    """Return each check's column, its expression for invalid rows, and its message."""
    level, seconds, advice = pl.col("level"), pl.col("seconds"), pl.col("advice")
    length_error = f"exceeds {MAX_TEXT_LENGTH} characters"
    return [
        *(
            (name, pl.col(name).is_null(), "must have a value. Fill it in, or remove the row")
            for name in (*TASK_KEY, "final", "truth")
        ),
        *(
            (name, pl.col(name).str.len_chars() > MAX_TEXT_LENGTH, length_error)
            for name in (*TASK_KEY, *ANSWER_COLUMNS, "excluded")
        ),
        (
            "advice",
            advice.is_null() & advice.is_not_null().any().over("condition"),
            "must have a value. Give decisions with no advice a condition of their own",
        ),
        ("level", ~level.is_between(0, MAX_REPEATS), f"must be from 0 to {MAX_REPEATS}"),
        ("seconds", ~seconds.is_between(0, 1e9), "must be a non-negative duration"),
        ("trust", ~pl.col("trust").is_between(-1e6, 1e6), "is too large for a rating"),
        (
            "level",
            level.is_not_null() & ~pl.struct(*TASK_KEY, "level").is_first_distinct(),
            "is duplicated for this participant and task. Remove one row, or rename its task",
        ),
        (
            "task",
            pl.int_range(pl.len()).over(TASK_KEY) >= MAX_REPEATS,
            f"occurs over {MAX_REPEATS} times for one participant. Give each task a unique id",
        ),
    ]


def _normalise_labels(log: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Merge labels such as `Pass` and `pass`, or `1.0` and `1`: tools reformat single columns."""
    label = pl.col("label")
    number = label.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    is_integer = label.str.contains(r"^-?\d+([.,]0{1,2})?$") & (number.abs() < 1e15)
    key = pl.when(is_integer).then(number.cast(pl.Int64, strict=False)).cast(pl.String)
    normalised = label.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    is_null_label = label.str.to_lowercase().is_in(NULL_LABELS) | (
        label.is_in(["-", "?"]) & ~label.is_in(log["truth"].unique().implode())
    )
    labels = (
        pl.concat([log[name].alias("label") for name in ANSWER_COLUMNS])
        .drop_nulls()
        .unique(maintain_order=True)
        .to_frame()
        .with_columns(key=key.fill_null(normalised))
        .select(label, read_as=pl.when(~is_null_label).then(label.first().over("key")))
        .filter(label.ne_missing(pl.col("read_as")))
    )
    notes = [
        f"The answer '{old}' was read as " + (f"'{new}'." if new else "blank.")
        for old, new in labels.head(20).rows()
    ]
    replaced = pl.col(ANSWER_COLUMNS).replace(labels["label"], labels["read_as"])
    return log.with_columns(replaced), notes


def _check_categorical(sheet: Sheet, log: pl.DataFrame) -> None:
    """Reject numeric estimates, since every reliance metric compares answers for equality."""
    answers = log.select(pl.col(ANSWER_COLUMNS).str.strip_chars("$€£¥ "))
    cells = pl.concat([column.alias("answer") for column in answers]).drop_nulls().unique()
    if len(cells) <= MAX_RATING_LEVELS or not numbers.is_mostly_numeric(cells):
        return
    decimal_mark = numbers.detect_decimal_mark(cells) or "."
    values = pl.DataFrame([numbers.parse_numbers(column, decimal_mark) for column in answers])
    truth, advice, final, initial = map(pl.col, ANSWER_COLUMNS)
    # With class labels, most final answers equal the advice or the truth, and a third answer
    # lies between `initial` and `advice` only by chance.
    is_third_answer = ((final != advice) & (final != initial)).filter(initial != advice)
    is_between = ((final - initial) * (advice - final) > 0).filter(initial != advice)
    is_unmatched = (final != advice) & (final != truth)
    is_averaged = (is_between.mean() > 0.2) & (is_between.sum() > 2 / 3 * is_third_answer.sum())
    if values.select(is_averaged | (is_unmatched.mean() > 0.6)).item():
        raise InvalidInputError(
            f"{sheet.name}: the answers are numeric estimates ({len(cells):,} distinct values),"
            " but reliance and accuracy are defined for categorical answers. Bin `initial`,"
            " `advice`, `final` and `truth` into named categories."
        )


def _check_shared_labels(sheet: Sheet, log: pl.DataFrame, column: str) -> None:
    """Reject a `column` that shares no label with `truth`, such as `yes` and `no` with 1 and 0."""
    truths, answers = (set(log[name].drop_nulls()) for name in ("truth", column))
    is_categorical = len(truths) > 1 and len(answers) > 1 and log.height > 2 * len(truths | answers)
    if is_categorical and truths.isdisjoint(answers):
        raise InvalidInputError(
            f"{sheet.name}: `{column}` has the values {sorted(answers)[:4]}, but `truth` has "
            f"{sorted(truths)[:4]}. Use the same labels in both."
        )
