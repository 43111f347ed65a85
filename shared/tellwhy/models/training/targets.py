"""The prediction target, and the minimum numbers of labels."""

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.fairness.auditing.groups import is_below_quantile
from tellwhy.models.recipe import Target, Task

# The minimum number of students: in all, and with each outcome.
MIN_TRAINING, MIN_TEST = (30, 5), (10, 1)


def resolve_target(outcomes: pl.DataFrame, target: Target | None, quantile: float | None) -> Target:
    only_scores = outcomes["outcome"].is_null().all() and outcomes["score"].is_not_null().any()
    return target or ("score" if quantile or only_scores else "outcome")


def build_labels(
    enrolments: pl.DataFrame, target: Target, quantile: float | None = None
) -> pl.DataFrame:
    """Return `course`, `student`, `score` and a non-null `y`: 1 for a fail, or the score."""
    if target == "outcome":
        y = pl.col("outcome") == "fail"
    else:
        y = is_below_quantile(quantile) if quantile else pl.col("score")
    return enrolments.select("course", "student", "score", y=y.cast(pl.Float64)).drop_nulls("y")


def check_label_counts(
    rows: pl.DataFrame, task: Task, minimums: tuple[int, int], subject: str, advice: str
) -> None:
    """Raise `InvalidError` if `rows` has too few students, or too little variation in `y`."""
    (min_students, min_per_outcome), student_count = minimums, rows["student"].n_unique()
    if student_count < min_students:
        raise InvalidInputError(
            f"There are {student_count} {subject}, and at least {min_students} are needed. {advice}"
        )
    if task == "regression":
        if rows["y"].n_unique() < 2:
            raise InvalidInputError(
                f"All {subject} have the same score, and scores must differ. {advice}"
            )
        return
    failed, passed = (rows.filter(y=value)["student"].n_unique() for value in (1, 0))
    if min(failed, passed) < min_per_outcome:
        raise InvalidInputError(
            f"Of the {subject}, {failed} failed and {passed} passed, and at least "
            f"{min_per_outcome} of each outcome {'are' if min_per_outcome > 1 else 'is'} needed. "
            f"{advice}"
        )
