"""Due days per student: the `extensions` table applied to the class's due days."""

import polars as pl


def select_known_extensions(
    extensions: pl.DataFrame, assessments: pl.DataFrame, as_of_day: int
) -> pl.DataFrame:
    """Return what must have been known of `extensions` on `as_of_day`.

    A row does not record when it was granted. It counts once its assessment has been due for
    anyone, and a `due_day` after `as_of_day` says only that the work is not due yet.
    """
    key = ["course", "assessment"]
    class_days = assessments.select(*key, class_due_day="due_day")
    first_due_day = pl.min_horizontal("due_day", "class_due_day").min().over(key)
    pending_day = pl.max_horizontal("class_due_day", as_of_day + 1)
    return (
        extensions.join(class_days, key, "left")
        .filter(first_due_day <= as_of_day)
        .with_columns(
            due_day=pl.when(pl.col("due_day") > as_of_day)
            .then(pending_day)
            .otherwise(pl.col("due_day"))
        )
        .select(extensions.columns)
    )


def apply_extensions(submissions: pl.DataFrame, extensions: pl.DataFrame) -> pl.DataFrame:
    """Replace the class's `due_day` in `submissions` with each student's own.

    Excused work that was submitted anyway keeps the class's day, but is never late.
    """
    if extensions.is_empty():
        return submissions
    key = [name for name in extensions.columns if name != "due_day"]
    own_days = extensions.select(*key, own_due_day="due_day", has_extension=True)
    excused_day = pl.col("due_day").clip(lower_bound=pl.col("submitted_day"))
    own_due_day = pl.coalesce("own_due_day", excused_day)
    return (
        submissions.join(own_days, key, "left", maintain_order="left")
        .with_columns(
            due_day=pl.when("has_extension").then(own_due_day).otherwise(pl.col("due_day"))
        )
        .select(submissions.columns)
    )


def select_exemptions(
    extensions: pl.DataFrame, submissions: pl.DataFrame, day: int
) -> pl.DataFrame:
    """Return one course's `extensions` whose work is neither submitted nor due by `day`."""
    pending = extensions.filter((pl.col("due_day") > day).fill_null(True))
    return pending.join(submissions, ["student", "assessment"], "anti")
