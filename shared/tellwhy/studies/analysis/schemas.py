"""Response schemas of a study's analysis. The descriptions are also its codebook."""

from typing import Literal

from pydantic import BaseModel, Field

from tellwhy.decisions.schemas import RelianceIntervals, RelianceMetrics

Cohort = Literal["real", "pilot", "simulated"]
FigureName = Literal[
    "compliance",
    "trust",
    "switch_ratio",
    "decision_time",
    "reliance",
    "accuracy",
    "levels",
    "interpretability",
]


class Exclusion(BaseModel):
    reason: str
    rule: str
    participants: int = Field(description="Each counts under the first reason that applies")
    decisions: int


class AnalysisSample(BaseModel):
    """Participant counts. `joined` is `analysed` plus the participants in `exclusions`."""

    cohort: Cohort
    simulated: bool = Field(description="Whether the results are of simulated participants")
    joined: int
    analysed: int
    decisions: int = Field(description="Decisions of those who are analysed")
    exclusions: list[Exclusion]
    statement: str = Field(description="The same, as sentences")


class MetricsGroup(BaseModel):
    condition: str = Field(description="The condition")
    level: int | None = Field(None, description="The explanation level, with `by=level`")
    participant: str | None = Field(None, description="The pseudonym, with `by=participant`")


class GroupMetrics(RelianceIntervals, RelianceMetrics, MetricsGroup):
    """Reliance in one condition, with 95% intervals that are clustered by participant."""


class MeanRating(BaseModel):
    factor: str = Field(description="family, data_type, depth, function, feature or questionnaire")
    group: str = Field(description="The factor's value")
    participants: int = Field(description="Participants with a rating")
    answers: int = Field(description="Ratings given")
    mean: float = Field(description="Their mean")
    mean_low: float | None = Field(description="Lower end of its 95% interval")
    mean_high: float | None = Field(description="Upper end of its 95% interval")


class AnalysedParticipant(BaseModel):
    participant: str = Field(description="A pseudonym")
    cohort: Cohort = Field(description="real, pilot or simulated")
    finished: bool = Field(description="Whether they reached the end")
    failed_checks: int = Field(description="Attention checks that they failed")
    decisions: int = Field(description="Decisions that they made")
    median_seconds: float | None = Field(description="Their median time for a decision")
    excluded: str | None = Field(description="Their exclusion reason")


class FeatureRating(BaseModel):
    participant: str = Field(description="A pseudonym")
    condition: str = Field(description="The task's condition")
    task: str = Field(description="The task")
    feature: str = Field(description="The feature's name")
    rating: int = Field(description="From 1 (hard to understand) to 5 (easy)")
    family: str | None = Field(description="How the feature was made")
    data_type: str | None = Field(description="The kind of raw data that it is made from")
    depth: int | None = Field(description="How many functions are stacked to make it")
    functions: list[str] | None = Field(description="Those functions")
    description: str = Field(description="The sentence that was rated")
    excluded: str | None = Field(description="The participant's exclusion reason")


class QuestionnaireAnswer(BaseModel):
    participant: str = Field(description="A pseudonym")
    questionnaire: str = Field(description="The questionnaire's name")
    item: str = Field(description="The item's id")
    value: float | None = Field(description="From 1 up; already reverse-scored where needed")
    text: str | None = Field(description="The answer in words")
    excluded: str | None = Field(description="The participant's exclusion reason")


class CodebookEntry(BaseModel):
    table: str
    column: str
    type: str
    description: str


class LogImport(BaseModel):
    read: int = Field(description="Decisions in the files")
    added: int
    skipped: int = Field(description="Decisions that the study already had")
    participants: int
    conditions: list[str]
    notes: list[str] = Field(description="Values that were changed or ignored")
