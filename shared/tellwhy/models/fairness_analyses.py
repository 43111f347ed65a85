"""Fairness analyses of a stored model's rows: learner comparisons, sweeps and student tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.store import views
from tellwhy.fairness import artifacts
from tellwhy.fairness.analyses import comparison, results
from tellwhy.fairness.analyses.comparison import ComparisonSample, ProgressCallback
from tellwhy.fairness.analyses.results import AnalysisOutput
from tellwhy.fairness.auditing import groups
from tellwhy.fairness.learning import training
from tellwhy.fairness.queries import find_simulation
from tellwhy.fairness.schemas import ComparisonRequest, FairnessRequest, SweepRequest
from tellwhy.features.families import expert
from tellwhy.models import audits, queries, service
from tellwhy.models.matrices import KEY, list_courses, matrix_of
from tellwhy.models.orm import Model

MAX_SAMPLE_ROWS = 30_000
MAX_TABLE_FEATURES = 30


def compare_learners(
    db: DatabaseSession, model: Model, request: ComparisonRequest, progress: ProgressCallback
) -> AnalysisOutput:
    fairness = _resolve_fairness(model, request)
    sample, _ = _build_sample(db, model, fairness, request.simulation)
    tables = comparison.compare_models(sample, fairness, progress)
    result = results.summarise_comparison(tables, *_describe_subject(fairness, sample))
    return _add_simulation_note(result, request)


def sweep_quantiles(
    db: DatabaseSession, model: Model, request: SweepRequest, progress: ProgressCallback
) -> AnalysisOutput:
    fairness = _resolve_fairness(model, request)
    sample, rows = _build_sample(db, model, fairness, request.simulation)
    if "score" not in rows.columns or rows["score"].is_null().all():
        raise InvalidInputError(
            "A sweep splits the enrolments' `score`, which is null in all rows. "
            "Import their scores, and train the model again."
        )
    quantiles = sorted(set(request.quantiles))
    tables = comparison.sweep_quantiles(sample, rows, quantiles, fairness, progress)
    result = results.summarise_sweep(tables, *_describe_subject(fairness, sample))
    return _add_simulation_note(result, request)


def build_student_table(
    db: DatabaseSession, model: Model, columns: Sequence[str] = ()
) -> pl.DataFrame:
    """Return outcomes, attributes, and the features in `columns` (default: the model's top)."""
    if model.card["evaluation"]["method"] == "none":
        raise InvalidInputError(
            f"Model {model.name!r} has no outcomes. Retrain it once a course has finished."
        )
    rows = queries.scan_model_rows(db.storage, model).collect()
    dataset_view = views.open_dataset_view(db, model.dataset, live=False)
    used = [feature.name for feature in service.get_card(db, model).features]
    names = [name for name in used if name in columns] if columns else used[:MAX_TABLE_FEATURES]
    table = rows.select(*KEY, pl.col("fail").cast(pl.Int8), "score", *names)
    enrolments = dataset_view.read_enrolments().drop("joined_day", "left_day", "outcome")
    enrolments = enrolments.select(*KEY, pl.exclude(table.columns))
    table = table.join(enrolments, KEY, "left", maintain_order="left")
    if absent := set(columns) - set(table.columns):
        courses = list_courses(rows)
        snapshots = dataset_view.take_snapshots(courses, model.as_of_day, model.marking_days)
        candidates = expert.list_candidates(snapshots, dataset_view.profile)
        if features := [feature for feature in candidates if feature.name in absent]:
            table = table.join(matrix_of(snapshots, features), KEY, "left", maintain_order="left")
    return table.drop(KEY)


def _resolve_fairness(model: Model, request: ComparisonRequest) -> FairnessRequest:
    if not model.calibrated:
        raise InvalidInputError(
            f"Model {model.name!r} is a starter, and has no training rows. Use a trained model."
        )
    if request.fairness or model.recipe["fairness"]:
        return request.fairness or FairnessRequest(**model.recipe["fairness"])
    raise InvalidInputError(
        f"Model {model.name!r} was trained without `fairness`. "
        "Set `method`, `attribute` and `group` in the request."
    )


def _build_sample(
    db: DatabaseSession, model: Model, fairness: FairnessRequest, simulation: str | None
) -> tuple[ComparisonSample, pl.DataFrame]:
    card = service.get_card(db, model)
    if simulation:
        analysis = find_simulation(db, model.dataset, simulation)
        rows = artifacts.scan_table(db, analysis, "rows").collect().with_columns(course=pl.lit(""))
        in_group = groups.compute_membership(rows, fairness.attribute, fairness.group)
        usable = np.ones(rows.height, bool)
    else:
        # Reproduce the Seldonian split of these rows, to exclude its safety rows.
        rows = queries.scan_model_rows(db.storage, model).filter(pl.col("part") != "test").collect()
        attributes = audits.read_attributes(db, model, rows, [fairness.attribute])
        plan = training.plan_training(fairness, rows["student"], attributes, card.recipe.seed)
        in_group, usable = plan.member, plan.candidate
    features = [feature for feature in card.features if feature.name in rows.columns]
    if not features or "fail" not in rows.columns or (simulation and analysis.model != model.name):
        raise InvalidInputError(
            f"`simulation` must be resampled from model {model.name!r}, and must have the column "
            "`fail` and at least one of the model's features."
        )
    students = rows["student"].rank("dense").to_numpy() - 1
    draw = np.random.default_rng(0).random(len(students))[students]
    usable = usable & (draw * usable.sum() < MAX_SAMPLE_ROWS)
    x = rows[[feature.name for feature in features]].cast(pl.Float64).to_numpy()
    y = rows["fail"].cast(pl.Float64).to_numpy()
    threshold = float(np.clip(card.audit.threshold, 0.05, 0.95))
    sample = ComparisonSample(features, x, y, in_group, students, threshold)
    return sample.select_rows(usable), rows.filter(usable)


def _describe_subject(fairness: FairnessRequest, sample: ComparisonSample) -> tuple[str, str, int]:
    group = groups.describe_group(fairness.attribute, fairness.group)
    return fairness.method, group, len(np.unique(sample.student_index))


def _add_simulation_note(result: AnalysisOutput, request: ComparisonRequest) -> AnalysisOutput:
    if request.simulation:
        return replace(result, findings=[*result.findings, results.RESAMPLED_NOTE])
    return result
