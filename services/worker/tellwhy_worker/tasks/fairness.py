from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from tellwhy.datasets.parsing.sheets import Sheet, read_sheet
from tellwhy.fairness import artifacts, job_types
from tellwhy.fairness.analyses import resampling, results, tables
from tellwhy.fairness.analyses.path_model import estimation, parser
from tellwhy.fairness.queries import find_simulation
from tellwhy.fairness.schemas import DecimalMark, TableRequest
from tellwhy.fairness.survey_import import import_survey
from tellwhy.jobs.runner import RunningJob
from tellwhy.models import fairness_analyses, service


def compare_models(job: RunningJob) -> dict[str, Any]:
    arguments = job.parse_arguments(job_types.COMPARE_MODELS)
    request, model = arguments.request, service.get_model(job.db, arguments.model)
    progress = partial(job.report_progress, "Comparing")
    result = fairness_analyses.compare_learners(job.db, model, request, progress)
    return artifacts.save_analysis(job.db, job.dataset, model.name, request, result)


def sweep_quantiles(job: RunningJob) -> dict[str, Any]:
    arguments = job.parse_arguments(job_types.SWEEP_QUANTILES)
    request, model = arguments.request, service.get_model(job.db, arguments.model)
    progress = partial(job.report_progress, "Sweeping")
    result = fairness_analyses.sweep_quantiles(job.db, model, request, progress)
    return artifacts.save_analysis(job.db, job.dataset, model.name, request, result)


def analyse_paths(job: RunningJob) -> dict[str, Any]:
    arguments = job.parse_arguments(job_types.ANALYSE_PATHS)
    request = arguments.request
    variables = parser.parse_path_model(request.syntax).variables
    table = _load_table(job, request, arguments.file, variables)
    result = results.summarise_paths(**vars(estimation.fit_path_model(request.syntax, table)))
    if resampling.SOURCE_COLUMN in table.columns:
        result = replace(result, findings=[*result.findings, results.RESAMPLED_NOTE])
    return artifacts.save_analysis(job.db, job.dataset, request.model, request, result)


def simulate_table(job: RunningJob) -> dict[str, Any]:
    arguments = job.parse_arguments(job_types.SIMULATE_TABLE)
    request = arguments.request
    table = _load_table(job, request, arguments.file, request.columns)
    resampled = resampling.resample_table(table, request.rows, request.seed, request.columns)
    result = results.summarise_simulation(**vars(resampled))
    return artifacts.save_analysis(job.db, job.dataset, request.model, request, result)


def score_survey(job: RunningJob) -> dict[str, Any]:
    arguments = job.parse_arguments(job_types.SCORE_SURVEY)
    sheet = _read_upload(job, arguments.file, tables.ID_COLUMNS, arguments.request.decimal)
    return import_survey(job.db, job.dataset, sheet, arguments.request)


def _load_table(
    job: RunningJob, request: TableRequest, file_name: str, columns: Sequence[str]
) -> pl.DataFrame:
    job.report_progress("Reading the table", 0.1)
    if request.model:
        model = service.get_model(job.db, request.model)
        return fairness_analyses.build_student_table(job.db, model, columns)
    if request.simulation:
        analysis = find_simulation(job.db, job.dataset, request.simulation)
        return artifacts.scan_table(job.db, analysis, "rows").collect()
    return tables.parse_table(_read_upload(job, file_name, columns, request.decimal), columns)


def _read_upload(
    job: RunningJob, file_name: str, expected_columns: Collection[str], decimal: DecimalMark
) -> Sheet:
    content = job.db.storage.read(f"{job.storage_prefix}/0")
    return read_sheet(content, file_name, expected_columns, decimal)
