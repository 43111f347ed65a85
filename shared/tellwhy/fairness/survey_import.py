"""Store a survey's score and group as student attributes, in an import that can be undone."""

from typing import Any

import polars as pl

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.ingestion import pipeline
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.sheets import Sheet
from tellwhy.datasets.tables import TABLES
from tellwhy.fairness.analyses import surveys
from tellwhy.fairness.schemas import SurveyRequest


def import_survey(
    db: DatabaseSession, dataset: str, sheet: Sheet, request: SurveyRequest
) -> dict[str, Any]:
    name, report = request.name, {}
    if name in {*TABLES["students"].schema, *TABLES["enrolments"].schema}:
        raise InvalidInputError(f"`{name}` is a reserved column. Choose another `name`.")

    def upsert_scores(staged_import: StagedImport) -> None:
        students, enrolments = map(staged_import.base.read, ("students", "enrolments"))
        has_scores = f"{name}_score" in students.columns
        if name in enrolments.columns or (name in students.columns and not has_scores):
            raise InvalidInputError(f"Attribute `{name}` already exists. Choose another `name`.")
        student_ids = sheet.read_text(surveys.find_student_column(sheet, request))
        sheet.require_columns(student_ids.name)
        matches = staged_import.match_students(student_ids, sheet.name, sheet.frame)
        result = surveys.score_survey(sheet, matches, request)
        scores = result.scores.select("student", "score")
        if has_scores:
            previous_score = pl.col(f"{name}_score").cast(pl.Float64, strict=False)
            previous_scores = students.select("student", score=previous_score).drop_nulls()
            scores = pl.concat([scores, previous_scores.join(scores, "student", "anti")])
        rows, split_report = surveys.split_scores(scores, request)
        staged_import.upsert("students", rows)
        report.update(split_report | result.report)

    import_id = pipeline.run_import(db, dataset, upsert_scores).id
    return report | {"import": import_id}
