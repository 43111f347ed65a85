"""Sum a survey's items to a score, and split it into a low and a high group."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.parsing.numbers import is_mostly_numeric
from tellwhy.datasets.parsing.sheets import Sheet, format_name_list, normalise_name
from tellwhy.fairness.analyses.tables import ID_COLUMNS
from tellwhy.fairness.schemas import SurveyRequest

MAX_RATING = 10
RATINGS = {
    "strongly disagree": "1",
    "disagree": "2",
    "neutral": "3",
    "neither agree nor disagree": "3",
    "agree": "4",
    "strongly agree": "5",
    "no": "0",
    "yes": "1",
}


@dataclass(frozen=True)
class SurveyScores:
    scores: pl.DataFrame
    report: dict[str, Any]


def find_student_column(sheet: Sheet, request: SurveyRequest) -> str:
    if request.student_column:
        return normalise_name(request.student_column)
    for column in ID_COLUMNS:
        if column in sheet.columns:
            return column
    raise InvalidInputError(
        f"{sheet.name} has no column `student` or `email`. Its columns are: "
        f"{format_name_list(list(sheet.headers.values()))}. Set `student_column`."
    )


def score_survey(sheet: Sheet, students: pl.Series, request: SurveyRequest) -> SurveyScores:
    """Sum each row's items. `students` has each row's student id, or null if unmatched."""
    id_column = find_student_column(sheet, request)
    answers = _parse_answers(sheet, id_column, request)
    answer_count = pl.sum_horizontal(pl.all().is_not_null())
    # Impute blanks with the student's mean. Counting them as 0 would bias the score downwards.
    total = (pl.mean_horizontal(pl.all()) * answers.width).round(6)
    rows = answers.select(score=pl.when(2 * answer_count > answers.width).then(total))
    rows = rows.with_columns(student=students)

    is_usable = pl.col("student").is_not_null() & pl.col("score").is_not_null()
    is_conflicting = is_usable & (pl.col("score").drop_nulls().n_unique().over("student") > 1)
    problem = "has conflicting responses. Keep one row per student"
    sheet.raise_on_invalid_rows(rows.select(is_conflicting).to_series(), id_column, problem)
    scores = rows.filter(is_usable).unique("student", maintain_order=True)
    if scores.is_empty():
        raise InvalidInputError(
            f"No row of {sheet.name} has both answers and a student of this dataset. Import the "
            "students first, or set `student_column` to the column with their ids or emails."
        )
    report = {
        "students": scores.height,
        "items": answers.columns,
        "other_columns": [c for c in sheet.columns if c != id_column and c not in answers.columns],
        "cronbach_alpha": _compute_cronbach_alpha(answers.drop_nulls()),
        "repeated_rows": rows.filter(is_usable).height - scores.height,
        "unknown_students": students.null_count(),
        "first_unknown_rows": sheet.row_numbers.filter(students.is_null()).head(20).to_list(),
        "too_few_answers": rows["score"].null_count(),
    }
    return SurveyScores(scores, report)


def _parse_answers(sheet: Sheet, id_column: str, request: SurveyRequest) -> pl.DataFrame:
    cells = pl.exclude(id_column)
    rated = cells.str.to_lowercase().replace_strict(RATINGS, default=None, return_dtype=pl.String)
    sheet = replace(sheet, frame=sheet.frame.with_columns(rated.fill_null(cells)))
    items = list(dict.fromkeys(map(normalise_name, request.items))) or [
        column
        for column in sheet.columns
        if column not in (id_column, *ID_COLUMNS) and is_mostly_numeric(sheet.read_text(column))
    ]
    if not items:
        raise InvalidInputError(f"{sheet.name} has no column of ratings. Name them in `items`.")
    sheet.require_columns(*items)
    answers = pl.DataFrame([sheet.read_numbers(item) for item in items])
    for item in [] if request.items else items:
        problem = f"is not a rating from 0 to {MAX_RATING}. Name the items in `items`"
        sheet.raise_on_invalid_rows(~answers[item].is_between(0, MAX_RATING), item, problem)

    reverse = set(map(normalise_name, request.reverse))
    if unknown := reverse - set(items):
        raise InvalidInputError(
            f"`reverse` names {min(unknown)}, which is not among: {format_name_list(items)}."
        )
    scale_sum = pl.min_horizontal(pl.all().min()) + pl.max_horizontal(pl.all().max())
    return answers.with_columns(-pl.col(reverse) + scale_sum)


def _compute_cronbach_alpha(answers: pl.DataFrame) -> float | None:
    item_count = answers.width
    total_variance = answers.select(pl.sum_horizontal(pl.all()).var()).item()
    if item_count < 2 or not total_variance:
        return None
    item_variance = sum(answers.var().row(0))
    return round(item_count / (item_count - 1) * (1 - item_variance / total_variance), 3)


def split_scores(
    scores: pl.DataFrame, request: SurveyRequest
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Return the attribute rows and a report. `scores` includes those of earlier uploads."""
    cut = scores["score"].mean() if request.cut is None else request.cut
    group = pl.when(pl.col("score") < cut).then(pl.lit("low")).otherwise(pl.lit("high"))
    rows = scores.select("student", group.alias(request.name), **{f"{request.name}_score": "score"})
    low_count = int((rows[request.name] == "low").sum())
    sizes = {"low": low_count, "high": rows.height - low_count}
    return rows, {"attribute": request.name, "cut": cut, **sizes}
