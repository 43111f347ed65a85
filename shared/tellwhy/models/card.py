"""The schema of a model card: the model's inputs, and its metrics on held-out students."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from tellwhy.core.schemas import ResponseSchema
from tellwhy.datasets.profile import Clock
from tellwhy.fairness.schemas import AdversaryEvaluation, Audit, Certificate
from tellwhy.features.definition import FamilyName, Feature
from tellwhy.models.recipe import Recipe, Task

METRIC_LABELS = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "recall": "Share flagged, of those who failed",
    "precision": "Share who failed, of those flagged",
    "false_positive_rate": "Share flagged, of those who passed",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
    "r2": "R-squared",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
}

Metrics = dict[str, float | None]


class MetricEstimates(ResponseSchema):
    metrics: Metrics = Field(description="Null if there are too few students")
    intervals: dict[str, tuple[float, float]] = Field(description="95%, bootstrapped by student")


class CourseResult(MetricEstimates):
    course: str
    students: int


class BaselineResult(ResponseSchema):
    description: str
    metrics: Metrics


class StarterComparison(ResponseSchema):
    """A model against the starter, on the same rows. For a score, the lowest quarter fails."""

    auc: float = Field(description="The starter's AUC")
    difference: float = Field(description="The model's AUC minus the starter's")
    interval: tuple[float, float] = Field(description="Of `difference`: 95%, paired by student")
    beats_starter: bool = Field(description="Whether all of `interval` is above 0")


class RocPoint(ResponseSchema):
    false_positive_rate: float
    recall: float


class CalibrationBin(ResponseSchema):
    predicted: float
    observed: float
    students: int


class EvaluationResults(MetricEstimates):
    baseline: BaselineResult
    beats_baseline: bool = Field(description="Whether the improvement is significant")
    courses: list[CourseResult]
    roc: list[RocPoint]
    calibration: list[CalibrationBin]


class EvaluationSetup(ResponseSchema):
    method: Literal["test courses", "cross-validation", "finished courses", "none"]
    description: str
    train_courses: list[str]
    test_courses: list[str]
    training_enrolments: int
    enrolments: int = Field(description="The number of evaluated enrolments")
    students: int = Field(description="The number of distinct students in them")
    seen_in_training: int = Field(
        description="Test enrolments excluded because the student is in a training course"
    )


class InputProfile(ResponseSchema):
    """A summary of the training courses, used to reject incompatible courses at scoring time."""

    clock: Clock
    activities: list[str]
    least_clicks: float = Field(description="The lowest clicks per student of any training course")
    unavailable: list[str] = Field(description="Inputs that no training course had by `as_of_day`")
    min_coverage: dict[str, float] = Field(
        default={}, description="The lowest submission and marking rates among the training courses"
    )


class ScreeningSummary(ResponseSchema):
    family: FamilyName
    candidates: int
    students: int = Field(description="The size of the screening sample")
    used: int


class UsedFeature(Feature, frozen=True):
    importance: float = Field(description="The mean absolute contribution, in the model's units")


class ModelSummary(ResponseSchema):
    name: str
    dataset: str
    as_of_day: int
    task: Task
    threshold: float = Field(description="The lowest risk, or highest score, that is flagged")
    beats_baseline: bool
    calibrated: bool = Field(
        default=True, description="False for the starter, whose risks only order a class"
    )
    metrics: Metrics
    created_at: datetime


class ModelCard(EvaluationResults, ModelSummary):
    verdict: str
    units: Literal["log-odds", "score", "rank"] = Field(description="The unit of contributions")
    monotone: bool = Field(description="False if a fair learner reversed a feature's `direction`")
    synthetic: bool = Field(description="Whether it was trained on generated data")
    evaluation: EvaluationSetup
    features: list[UsedFeature]
    screening: list[ScreeningSummary]
    inputs: InputProfile
    audit: Audit
    starter: StarterComparison | None = Field(
        default=None, description="Null for the starter itself, and on cards of earlier releases"
    )
    certificate: Certificate | None = None
    hiding: AdversaryEvaluation | None = None
    recipe: Recipe
    versions: dict[str, str]
