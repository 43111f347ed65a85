"""Cohort filters and success measures for clustering."""

import operator
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from tellwhy.advising.timelines.timelines import Timelines, get_attribute_column
from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.parsing.term_calendar import infer_calendar

COMPARISONS = {
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
FILTER_PATTERN = re.compile(rf"(.+?)({'|'.join(COMPARISONS)})(.+)", re.DOTALL)
DEFAULT_THRESHOLDS = {"gpa": 2.0, "grade_points": 2.0}
MIN_KNOWN_OUTCOME_SHARE = 0.9  # of an intake, before its graduation rate is reported
MAX_FILTER_CHOICES = 200


@dataclass(frozen=True)
class SuccessMeasure:
    description: str  # follows a share of students, as in "61% graduated"
    values: pl.DataFrame  # row, measure, succeeded, and passed where an outcome counts
    qualifier: str = "with a known result"  # follows the number of students who were measured


def get_filter_columns(timelines: Timelines) -> dict[str, str]:
    """Map each name that `where` accepts to its column in `timelines.students`."""
    attributes = {name: get_attribute_column(name) for name in timelines.attributes}
    built_in = ["programme", "first_term"] if timelines.unit == "term" else []
    return {name: name for name in built_in} | attributes


def list_filter_choices(timelines: Timelines, ids: Sequence[str] | None) -> dict[str, list[str]]:
    """Return the most frequent values of each text attribute among the students `ids`."""
    students = timelines.students.filter(True if ids is None else pl.col("student").is_in(ids))
    choices = {}
    for name, column in get_filter_columns(timelines).items():
        if students[column].dtype == pl.String:
            counts = students.group_by(column).len("n").drop_nulls()
            values = counts.sort("n", column, descending=True)[column].head(MAX_FILTER_CHOICES)
            choices[name] = sorted(values)
    return {name: values for name, values in choices.items() if len(values) > 1}


def select_cohort(timelines: Timelines, where: Sequence[str]) -> pl.DataFrame:
    """Return the students who match every filter. Several `=` on one name are joined by OR."""
    columns = get_filter_columns(timelines)
    conditions: dict[str | int, list[pl.Expr]] = defaultdict(list)
    for index, text in enumerate(where):
        parts = FILTER_PATTERN.fullmatch(text)
        if not parts or parts[1].strip() not in columns:
            raise InvalidInputError(
                f"`where={text}` must be a name, one of {' '.join(COMPARISONS)}, and a value. "
                f"The names are: {', '.join(columns) or 'none'}."
            )
        name, sign, value = (part.strip() for part in parts.groups())
        condition = _build_condition(timelines.students, columns[name], sign, value)
        conditions[name if sign == "=" else index].append(condition)
    return timelines.students.filter(True, *map(pl.any_horizontal, conditions.values()))


def _build_condition(students: pl.DataFrame, column: str, sign: str, value: str) -> pl.Expr:
    compare = COMPARISONS[sign]
    if column == "first_term":
        calendar = infer_calendar(students[column], pl.Series([value]))
        dated = calendar.drop_nulls("years")["term"]
        if len(dated) and value not in dated and value not in students[column]:
            raise InvalidInputError(f"`where` value `{value}` must be a term, such as {dated[0]}.")
        order = dict(calendar["term", "order"].iter_rows())
        return pl.col(column).is_in([t for t in order if compare(order[t], order[value])])
    if students[column].dtype.is_numeric():
        try:
            return compare(pl.col(column), float(value))
        except ValueError:
            raise InvalidInputError(f"`where` value `{value}` must be a number.") from None
    if sign not in ("=", "!="):
        raise InvalidInputError(f"`{sign}` needs a numeric attribute. Use = or != with `{value}`.")
    return compare(pl.col(column).cast(pl.String).str.to_lowercase(), value.lower())


def list_success_measures(timelines: Timelines) -> dict[str, str]:
    """Map each value that `success` accepts to its label."""
    names = {"outcome": "outcome"} | ({"final_score": "final score"} if timelines.course else {})
    for name, measure in timelines.measures.items():
        noun = measure.noun if measure.copula == "was" else f"number of {measure.noun}"
        names[name] = f"mean {noun} per {timelines.unit}"
        names[f"last_{name}"] = f"latest {noun}"
    return names


def compute_success(timelines: Timelines, name: str, threshold: float | None) -> SuccessMeasure:
    """Return each student's value of measure `name`, and whether it exceeds `threshold`."""
    labels = list_success_measures(timelines)
    if name not in labels:
        raise InvalidInputError(f"Unknown `success={name}`. Use one of: {', '.join(labels)}.")
    # Early outcomes are all withdrawals (course) or graduations (degree), so a rate over them
    # would be 0% or 100%.
    known_share = pl.col("outcome").is_not_null().mean().over("first_term")
    is_final = timelines.finished if timelines.course else known_share >= MIN_KNOWN_OUTCOME_SHARE
    passed = pl.when(is_final).then(pl.col("outcome") == "pass")
    students = timelines.students.with_columns(passed=passed)
    if name == "outcome":
        values = students.select("row", "passed", measure=passed.cast(float), succeeded="passed")
        if timelines.course:
            return SuccessMeasure("passed", values)
        return SuccessMeasure("graduated", values, "whose intake has finished")

    feature = name if name in timelines.measures else name.removeprefix("last_")
    threshold = DEFAULT_THRESHOLDS.get(feature) if threshold is None else threshold
    if threshold is None:
        raise InvalidInputError(f"Set `threshold`: the {labels[name]} that success must exceed.")
    if feature in timelines.measures:
        value = pl.col(feature).mean() if feature == name else pl.col(feature).drop_nulls().last()
        measured = timelines.periods.filter("main").group_by("row").agg(measure=value.round(9))
    else:
        measured = students.select("row", measure="score")
    values = students.select("row", "passed").join(measured, on="row", how="left")
    values = values.with_columns(succeeded=pl.col("measure") > threshold)
    return SuccessMeasure(f"had a {labels[name]} above {threshold:g}", values)
