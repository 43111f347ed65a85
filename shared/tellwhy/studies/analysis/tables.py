"""Export of a study's answers and results as tables, with a codebook."""

from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
from pydantic import BaseModel

from tellwhy.core.exports import export_table
from tellwhy.decisions.schemas import Effect, LoggedDecision
from tellwhy.studies.analysis.results import StudyAnalysis
from tellwhy.studies.analysis.schemas import (
    AnalysedParticipant,
    CodebookEntry,
    FeatureRating,
    GroupMetrics,
    MeanRating,
    QuestionnaireAnswer,
)
from tellwhy.studies.design.design import Design


def tabulate_effects(effects: Sequence[Effect]) -> pl.DataFrame:
    rows = [effect.model_dump() for effect in effects]
    return pl.DataFrame(rows, list(Effect.model_fields), infer_schema_length=None)


TABLES: dict[str, tuple[type[BaseModel], Callable[[StudyAnalysis], pl.DataFrame]]] = {
    "decisions": (LoggedDecision, lambda analysis: analysis.decisions),
    "participants": (AnalysedParticipant, lambda analysis: analysis.participants),
    "ratings": (FeatureRating, lambda analysis: analysis.ratings),
    "answers": (QuestionnaireAnswer, lambda analysis: analysis.answers),
    "metrics": (GroupMetrics, lambda analysis: analysis.per_condition),
    "metrics_by_level": (GroupMetrics, lambda analysis: analysis.per_level),
    "metrics_by_participant": (GroupMetrics, lambda analysis: analysis.per_participant),
    "mean_ratings": (MeanRating, lambda analysis: analysis.mean_ratings),
    "tests": (Effect, lambda analysis: tabulate_effects(analysis.run_tests())),
    "tests_by_level": (Effect, lambda analysis: tabulate_effects(analysis.run_tests(by="level"))),
}


def build_codebook(design: Design) -> pl.DataFrame:
    """Describe each table column and questionnaire item. `X_by_Y` has the columns of X."""
    entries = [
        (table, column, _get_json_type(schema), schema["description"])
        for table, (row, _) in TABLES.items()
        if "_by_" not in table
        for column, schema in row.model_json_schema()["properties"].items()
    ]
    for questionnaire in design.questionnaires:
        for item in questionnaire.items:
            labels = questionnaire.scale[:: -1 if item.reverse else 1]
            scale = "; ".join(f"{value} = {label}" for value, label in enumerate(labels, 1))
            name = f"{questionnaire.name}: {item.id}"
            entries.append(("answers", name, "item", f"{item.text} ({scale})"))
    return pl.DataFrame(entries, list(CodebookEntry.model_fields), orient="row")


def _get_json_type(schema: dict[str, Any]) -> str:
    return schema.get("anyOf", [schema])[0]["type"]


def build_archive(analysis: StudyAnalysis) -> bytes:
    """Return a zip of every non-empty table as CSV, with the codebook and `sample.json`."""
    tables = {
        name: analysis.add_cohort_column(get_table(analysis))
        for name, (_, get_table) in TABLES.items()
    }
    tables["codebook"] = build_codebook(analysis.study.parsed_design)
    file = BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("sample.json", analysis.sample.model_dump_json(indent=2))
        for name, table in tables.items():
            if table.height:
                archive.writestr(f"{name}.csv", export_table(table, "csv"))
    return file.getvalue()
