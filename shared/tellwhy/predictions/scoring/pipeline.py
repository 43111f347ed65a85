"""Prediction, explanation and encoding: metadata per course, and a row per student."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tellwhy.datasets.missing_data.completeness import format_days
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features.definition import Feature
from tellwhy.models.arrays import Floats
from tellwhy.models.trained import TrainedModel
from tellwhy.predictions.explanations import actions, reasons, suggestions
from tellwhy.predictions.explanations.missing_work import find_missing_work
from tellwhy.predictions.explanations.reasons import CourseStatistics, FeatureSelection, Indexes
from tellwhy.predictions.explanations.scoring_metadata import (
    FeatureMetadata,
    Json,
    ScoringMetadata,
    encode_missing_work,
    round_to_float32,
)

MIN_RISK_IMPROVEMENT = 0.01  # and twice that for a student who is not flagged
MIN_SCORE_IMPROVEMENT = 0.05  # of the standard deviation of the course's predicted scores


@dataclass(frozen=True)
class CourseScoring:
    """`columns` are those of `Prediction`, as arrays with a row per student."""

    metadata: ScoringMetadata
    columns: dict[str, np.ndarray]

    @property
    def risks(self) -> list[float]:
        """Empty for a model of scores."""
        return self.columns["risk"].tolist() if "risk" in self.columns else []


def explain_predictions(
    trained: TrainedModel,
    features: Sequence[Feature],
    matrix: pl.DataFrame,
    profile: Profile,
    model_metadata: Json,
) -> list[CourseScoring]:
    """Return a scoring per course. The model runs once for all, which suits small courses.

    `features` are the columns of `matrix`: the model's inputs, then those that are only displayed.
    """
    names = [feature.name for feature in features]
    bounds = [0, *matrix["course"].rle().struct["len"].cum_sum()]
    values = matrix.select(names).cast(pl.Float64).to_numpy(writable=True)
    statistics = CourseStatistics(features, values, bounds[1:-1])
    explained = trained.explain(matrix)
    padding = (0, 0), (0, len(features) - len(trained.features))
    contributions = np.pad(
        np.where(explained.used, explained.contributions, np.nan), padding, constant_values=np.nan
    )
    is_risk = trained.task == "classification"
    risk_sign = np.float64(1 if is_risk else -1)
    risk_contributions = risk_sign * np.nan_to_num(contributions)

    def predict_changed_rows(rows: Indexes, values: Floats) -> Floats:
        changed = pl.DataFrame(dict(zip(names, values.T, strict=True)), nan_to_null=True)
        return risk_sign * trained.predict(matrix.select("course", "student")[rows].hstack(changed))

    feature_actions = [actions.get_action(feature, profile) for feature in features]
    min_improvement = (
        MIN_RISK_IMPROVEMENT * np.where(explained.at_risk, 1, 2)
        if is_risk
        else MIN_SCORE_IMPROVEMENT * statistics.aggregate_by_course(np.std, explained.prediction)
    )
    selected_reasons = reasons.select_reasons(statistics, risk_contributions, explained.at_risk)
    selected_suggestions = suggestions.select_suggestions(
        statistics,
        [action.priority if action else 0 for action in feature_actions],
        risk_contributions,
        risk_sign * explained.prediction,
        predict_changed_rows,
        min_improvement,
    )
    metadata = ScoringMetadata(
        task=trained.task,
        units=trained.units,
        threshold=trained.threshold,
        facts=model_metadata,
        features=[
            FeatureMetadata(
                **feature.model_dump(include={"name", "family", "description", "unit", "topic"}),
                importance=trained.importance.get(feature.name, 0),
                typical=None,
                action=action.text if action else None,
            )
            for feature, action in zip(features, feature_actions, strict=True)
        ],
    )
    columns = {
        "student": matrix["student"].to_numpy(),
        "risk" if is_risk else "score": explained.prediction,
        "at_risk": explained.at_risk,
        "out_of_fold": explained.out_of_fold,
        "base": explained.base,
        "output": explained.output,
        "reasons": _build_selection_records(selected_reasons, risk_sign),
        "suggestions": _build_selection_records(selected_suggestions, risk_sign),
        "feature_values": statistics.values.astype("<f4"),
        "contributions": contributions.astype("<f8"),
    }
    scorings = []
    for start, stop in pairwise(bounds):
        medians = statistics.medians[start].astype(np.float32).tolist()
        entries = [
            entry.model_copy(update={"typical": round_to_float32(median)})
            for entry, median in zip(metadata.features, medians, strict=True)
        ]
        sort_key = -risk_sign * explained.prediction[start:stop]
        course_columns = {name: column[start:stop] for name, column in columns.items()}
        course_columns["rank"] = np.sort(sort_key).searchsorted(sort_key) + 1
        scorings.append(
            CourseScoring(metadata.model_copy(update={"features": entries}), course_columns)
        )
    return scorings


def encode_scoring(scoring: CourseScoring, snapshot: Snapshot) -> tuple[Json, dict[str, list[Any]]]:
    """Return the metadata as JSON, and the columns as lists, with each matrix row as bytes."""
    notes, completeness = [], snapshot.completeness
    metadata = scoring.metadata.model_dump(exclude_defaults=True)
    if completeness.gap_days:
        days = metadata["imputed_days"] = format_days(completeness.gap_days)
        notes.append(
            f"The class has little or no recorded activity on {days}, so each student's activity"
            " then is estimated from their other weeks."
        )
    if completeness.unlinked_count:
        notes.append(
            "Students who may own log or submission rows that match nobody on the roster, such as"
            " two with one name, have no estimate. Add their platform ids to `aliases`."
        )
    if notes:
        metadata["data_note"] = " ".join(notes)
    columns = {
        name: column.tolist() if column.ndim == 1 else [row.tobytes() for row in column]
        for name, column in scoring.columns.items()
    }
    features = scoring.metadata.features
    work_features = [i for i, feature in enumerate(features) if feature.counts_missing_work]
    if work_features:
        metadata["assessments"], missing_work = find_missing_work(snapshot)
        for name in ("reasons", "suggestions"):
            is_about_work = np.isin(scoring.columns[name]["f0"], work_features).any(axis=1)
            for row in np.flatnonzero(is_about_work).tolist():
                columns[name][row] += encode_missing_work(missing_work[row])
    return metadata, columns


def _build_selection_records(selection: FeatureSelection, sign: float) -> np.ndarray:
    records = np.zeros(selection.features.shape, dtype="<i4, <f8")
    records["f0"], records["f1"] = selection.features, sign * selection.numbers
    return records
