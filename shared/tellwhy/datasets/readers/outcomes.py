"""Derives the outcomes of finished courses from final grades."""

import re

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.grades import rank_letter, read_grades
from tellwhy.datasets.parsing.sheets import Sheet, format_name_list, normalise_name
from tellwhy.datasets.readers.columns import ENROLMENT_KEY, read_stored_enrolments

OUTCOMES = dict.fromkeys(("pass", "passed", "distinction"), "pass")
OUTCOMES |= dict.fromkeys(("fail", "failed", "withdrawn"), "fail")
# Canvas's totals, which may be an assignment group's or a grading period's.
_CURRENT_TOTAL = re.compile(r"current_(?=score|grade|points)")
_FINAL_TOTAL = re.compile(r"^(?:unposted_)?(?:final|override)_(score|grade)(.*)")


def find_score_columns(staged: StagedImport, sheet: Sheet) -> list[str]:
    """Return the columns that `outcome_column` names, with or without a suffix such as `(Real)`."""
    expected = normalise_name(staged.options.outcome_column or "")
    return [column for column in sheet.columns if column.partition("__")[0] == expected] or [
        column
        for column, header in sheet.headers.items()
        if expected and normalise_name(re.sub(r"[(（][^(（]*$", "", header)) == expected
    ]


def resolve_score_column(staged: StagedImport, sheet: Sheet) -> str | None:
    """Return the one column that `outcome_column` names, or None if that option is not set."""
    if not staged.options.outcome_column:
        return None
    columns = find_score_columns(staged, sheet)
    if len(columns) != 1:
        problem = "several columns" if columns else "no column"
        headers = [sheet.headers[column] for column in columns or sheet.columns]
        raise InvalidInputError(
            f"{sheet.name} has {problem} called `{staged.options.outcome_column}`. Set"
            f" `outcome_column` to one of: {format_name_list(headers, max_count=60)}."
        )
    return columns[0]


def add_enrolment_outcomes(staged: StagedImport, sheet: Sheet, rows: pl.DataFrame) -> pl.DataFrame:
    """Add outcomes to an `enrolments` table that has scores and no outcomes."""
    has_gradebook = any(file.source.endswith("gradebook") for file in staged.report.files)
    has_outcomes = sheet.read_text("outcome").count() > 0
    if has_outcomes or (has_gradebook and not find_score_columns(staged, sheet)):
        return rows
    column = resolve_score_column(staged, sheet) or "score"
    sheet.require_columns(column)
    # The column would otherwise be stored as an attribute, and could leak into a model.
    return add_outcomes(staged, sheet, column, rows.drop(column, strict=False), blank_fails=False)


def add_outcomes(
    staged: StagedImport, sheet: Sheet, column: str, rows: pl.DataFrame, *, blank_fails: bool
) -> pl.DataFrame:
    """Add `score` and `outcome` to `rows`, which align with `sheet`, for finished courses.

    `blank_fails` is the default of the option `missing_score`.
    """
    grades = _read_final_grades(staged, sheet, column).with_columns(rows["course"], rows["student"])
    needs_pass_mark = not (grades["value"].count() and grades["value"].is_infinite().all())
    pass_marks = _get_pass_marks(staged, sheet.name, rows["course"], needs_pass_mark)
    if not pass_marks:
        return rows.drop("score", strict=False)
    finished = pl.DataFrame({"course": list(pass_marks), "graded": "yes"})
    staged.upsert("courses", finished, count_changes=False)
    pass_mark = rows["course"].replace_strict(pass_marks, default=None, return_dtype=pl.Float64)
    _check_current_score(staged, sheet, column, grades["value"], pass_mark)
    passed = grades["value"] >= pass_mark
    blank_failed = _find_blank_failures(staged, sheet, column, grades, pass_mark, blank_fails)
    rows = rows.with_columns(
        score=pl.when(pass_mark.is_not_null()).then(grades["score"]),
        outcome=passed.set(blank_failed, False).replace_strict({True: "pass", False: "fail"}),
    )
    outcomes = rows.unique(ENROLMENT_KEY)["outcome"]
    for outcome in ("pass", "fail"):
        count = int((outcomes == outcome).sum())
        staged.report.outcomes[outcome] = staged.report.outcomes.get(outcome, 0) + count
    reason = "These students have no final score, so their outcome is unknown."
    staged.add_note("missing", reason, sheet.name, outcomes.null_count())
    if outcomes.drop_nulls().n_unique() == 1:
        reason = "All outcomes are equal. Check that `pass_mark` is on the column's scale."
        staged.add_note("note", reason, sheet.name)
    return rows


def _read_final_grades(staged: StagedImport, sheet: Sheet, column: str) -> pl.DataFrame:
    """Read `column`. Canvas's final grade is the override where one is set."""
    uses_letters = isinstance(staged.options.pass_mark, str)
    override = _FINAL_TOTAL.sub(r"override_\1\2", column)
    final = _FINAL_TOTAL.sub(r"final_\1\2", column) if column == override else column
    if final == override or not {final, override} <= {*sheet.columns}:
        return read_grades(sheet, column, uses_letters)
    overrides, finals = (read_grades(sheet, name, uses_letters) for name in (override, final))
    is_overridden = overrides["value"].is_not_null()
    reason = f"`{sheet.headers[override]}` replaces `{sheet.headers[final]}` where it is set."
    if is_overridden.any():
        staged.add_note("note", reason, sheet.name)
    return pl.DataFrame([overrides[c].zip_with(is_overridden, finals[c]) for c in finals.columns])


def _get_pass_marks(
    staged: StagedImport, file: str, courses: pl.Series, required: bool
) -> dict[str, float]:
    """Return the pass mark of each finished course. A running course's scores are not final."""
    staged.add_courses(courses.unique().to_list())
    option = staged.options.pass_mark
    view, pass_marks = staged.create_view(), {}
    for course in courses.unique(maintain_order=True):
        pass_mark = rank_letter(option) if isinstance(option, str) else option
        pass_mark = view.get_course_row(course).get("pass_mark") if pass_mark is None else pass_mark
        if pass_mark is None and required:
            raise InvalidInputError(
                f"{file}: scores become outcomes only with a pass mark. Set `pass_mark`, or give"
                f" course {course} one in the `courses` table."
            )
        if view.is_running(course):
            reason = f"Course {course} has not finished, so its scores are not outcomes yet."
            if view.get_course_row(course)["length_days"] is None:
                reason += " If it has finished, set `ends_on`."
            staged.add_note("skipped", reason, file)
        else:
            pass_marks[course] = float(pass_mark or 0)
    return pass_marks


def _check_current_score(
    staged: StagedImport, sheet: Sheet, column: str, values: pl.Series, pass_mark: pl.Series
) -> None:
    """Reject a Canvas total that omits ungraded work, if that changes any outcome."""
    final = _CURRENT_TOTAL.sub("final_", column)
    if final == column or final not in sheet.columns or staged.options.accept_current_score:
        return
    final_values = _read_final_grades(staged, sheet, final)["value"]
    problem = (
        f"omits ungraded work and gives another outcome than `{sheet.headers[final]}`. Set"
        f" `outcome_column` to {sheet.headers[final]}, or set `accept_current_score`"
    )
    differs = (values >= pass_mark).fill_null(False) != (final_values >= pass_mark)
    sheet.raise_on_invalid_rows(differs, column, problem)


def _find_blank_failures(
    staged: StagedImport,
    sheet: Sheet,
    column: str,
    grades: pl.DataFrame,
    pass_mark: pl.Series,
    blank_fails: bool,
) -> pl.Series:
    """Return which rows fail for having no final score. A stored outcome takes precedence."""
    option = staged.options.missing_score
    stored = read_stored_enrolments(staged, grades["course"]).select(*ENROLMENT_KEY, "outcome")
    grades = grades.join(stored, ENROLMENT_KEY, "left", maintain_order="left")
    is_blank = pl.col("is_blank") & pl.col("outcome").is_null() & pass_mark.is_not_null()
    # A column with no grade at all is an ungraded export.
    is_graded = pl.col("value").is_not_null().any().over("course")
    fails = option == "fail" if option else blank_fails
    failed = grades.select(is_blank & is_graded & fails).to_series()
    if not option and failed.sum() > pass_mark.count() / 2:
        raise InvalidInputError(
            f"{sheet.name}: {failed.sum():,} of {pass_mark.count():,} students have no final score"
            f" in `{sheet.headers[column]}`. Check `outcome_column`, or set `missing_score` to fail"
            " or unknown."
        )
    reason = (
        "These students have no final score, which counts as a fail. To leave their outcome"
        " unknown, undo the import and set `missing_score` to unknown."
    )
    staged.add_note("missing", reason, sheet.name, failed.sum())
    return failed
