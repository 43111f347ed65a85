"""Request and response schemas of predictions and scorings."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from tellwhy.core.schemas import Id, RequestSchema, ResponseSchema

Courses = Annotated[list[Id], Field(min_length=1, max_length=10_000)]


class ScoringRequest(RequestSchema):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"courses": ["SYN-4"], "publish": True}]}
    )

    courses: Courses
    publish: bool | None = Field(
        default=None,
        description="`true` publishes the predictions, and `false` makes a trial. If omitted, "
        "they are published if the model beats its baseline and replaces no other model",
    )


class SharingRequest(RequestSchema):
    model_config = ConfigDict(json_schema_extra={"examples": [{"students": True}]})

    students: bool = Field(description="Whether students may see their own published outlook")
    courses: Courses | None = Field(default=None, description="Only in these courses")


class Freshness(ResponseSchema):
    model: str
    course: str
    as_of_day: int = Field(description="The last day whose data counts; day 0 starts the course")
    as_of_date: date | None = Field(description="That day's date, if the course has a start date")
    last_event_day: int | None = Field(description="The course's last day with events, up to then")
    data_updated_at: datetime | None = Field(description="When data had last arrived, at scoring")
    scored_at: datetime
    calibrated: bool = Field(
        description="False for a starter model, whose `risk` only orders a class. Show `priority`"
    )


class ScoringResponse(Freshness):
    id: str
    dataset: str
    students: int
    students_at_risk: int | None = Field(
        description="Null for advisors: it would reveal flags without an audit entry"
    )
    published: bool
    current: bool = Field(description="Whether it is the course's latest published scoring")
    data_note: str | None = Field(
        description="Which days were imputed, and why students lack estimates"
    )


class PredictionEstimate(Freshness):
    id: int
    student: str
    risk: float | None = Field(
        description="The probability of failing, if `calibrated`; null for a score model"
    )
    score: float | None = Field(description="The predicted score; null for a risk model")
    at_risk: bool | None = Field(description="Null for a student, unless `calibrated`")
    priority: int | None = Field(
        description="1 is the highest. Null if `calibrated`, and for students"
    )
    class_size: int | None = Field(description="How many students are ranked")


class PredictionRow(PredictionEstimate):
    rank: int | None = Field(
        default=None, description="1 for the student most at risk in the course; not for students"
    )
    out_of_fold: bool = Field(
        description="Whether this enrolment was in training, and so was scored by a fit without it"
    )
    published: bool


class FeatureValue(ResponseSchema):
    name: str
    topic: str
    description: str
    value: float | None
    typical: float | None = Field(description="The class's median; null with under 10 students")
    unit: str


class FeatureContribution(FeatureValue):
    contribution: float


class Reason(FeatureValue):
    """The summed contribution of a topic, shown through its most representative feature."""

    fact: str = Field(description="The value against the class, in a sentence")
    missing_work: list[str] = Field(default=[], description="The overdue assessments' names")
    direction: Literal["raises", "lowers"]
    contribution: float = Field(description="The sum over the topic's features")
    text: str


class Suggestion(FeatureValue):
    fact: str
    missing_work: list[str] = Field(default=[], description="The overdue assessments' names")
    action: str
    estimate_after: float | None = Field(
        description="The model's risk or score with this topic moved to the class's median; "
        "null unless `calibrated`"
    )
    text: str


class ExplainedPrediction(PredictionEstimate):
    reasons: list[Reason]
    suggestions: list[Suggestion]


class PublishedRow(PredictionRow):
    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    reasons: list[Reason] | None = Field(default=None, description="With `with_reasons`")
    suggestions: list[Suggestion] | None = Field(default=None, description="With `with_reasons`")


class FeatureImportance(ResponseSchema):
    name: str
    family: str
    description: str
    importance: float = Field(description="Its mean absolute contribution in training")


class Explanation(PredictionEstimate):
    """Each level adds to the one before. A higher level's fields are omitted."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    level: int
    text: str
    threshold: float | None = Field(description="Null unless `calibrated`")
    about_model: dict[str, Any]
    importances: list[FeatureImportance] | None = Field(default=None, description="From level 2")
    reasons: list[Reason] | None = Field(default=None, description="Level 3")
    suggestions: list[Suggestion] | None = Field(default=None, description="Level 3")
    base: float | None = Field(default=None, description="Level 3: the output with no features")
    output: float | None = Field(default=None, description="Level 3: base plus all contributions")
    units: str | None = Field(default=None, description="Level 3: of base, output, contributions")
    contributions: list[FeatureContribution] | None = Field(default=None, description="Level 3")


class Agreement(ResponseSchema):
    course: str
    students: int
    both_at_risk: int
    only_this: int
    only_other: int
    agreement: float
    kappa: float | None
    rank_correlation: float | None
    mean_difference: float = Field(description="The other model's estimate minus this one's")
    mean_absolute_difference: float


class Difference(ResponseSchema):
    course: str
    student: str
    estimate: float
    at_risk: bool
    other_estimate: float
    other_at_risk: bool
    difference: float
