"""The monitoring report of a scored course. The field names are stored."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from tellwhy.core.schemas import ResponseSchema

Status = Literal["ok", "drifted", "degraded"]


class DriftedFeature(ResponseSchema):
    name: str
    description: str
    statistic: Literal["level", "missing", "ties"] = Field(description="What differs most")
    z: float = Field(description="The difference from the training courses, in standard errors")
    value: float = Field(description="The mean for `level`, or else a share of the class")
    training_value: float
    text: str


class DriftResult(ResponseSchema):
    drift_score: float | None = Field(default=None, description="A course over 1 has drifted")
    drifted_feature_count: int = 0
    drifted_features: list[DriftedFeature] = Field(
        default=[], description="At most 20, the largest shift first"
    )
    drift_note: str | None = Field(default=None, description="Why `drift_score` is null")


class FairnessGap(ResponseSchema):
    """The largest gap of one attribute in one error rate: a group's rate minus the others'."""

    attribute: str
    group: str
    measure: Literal["tpr", "fpr"]
    value: float
    low: float
    high: float
    real: bool = Field(description="Whether it is significant after Holm's adjustment")


class OutcomeResult(ResponseSchema):
    outcomes: int = Field(default=0, description="The number of scored students with an outcome")
    auc: float | None = None
    auc_low: float | None = Field(default=None, description="The lower limit of a 95% interval")
    auc_high: float | None = None
    calibration_error: float | None = None
    bias: float | None = Field(default=None, description="Mean risk minus failure rate")
    rmse: float | None = Field(default=None, description="For a model of scores")
    fairness_gaps: list[FairnessGap] = []
    fairness_summary: str | None = None
    degradations: list[str] = Field(default=[], description="Why `status` is `degraded`")
    outcome_note: str | None = Field(default=None, description="Why the metrics are null")


class ScoredCourse(ResponseSchema):
    course: str
    status: Status
    scoring: str
    published: bool
    students: int
    checked_at: datetime


class CourseReport(OutcomeResult, DriftResult, ScoredCourse):
    pass
