"""Request and response schemas of tutors, hints and their analytics."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import ConfigDict, Field, StringConstraints, field_validator, model_validator
from typing_extensions import TypedDict

from tellwhy.core.schemas import Id, Name, RequestSchema, ResponseSchema
from tellwhy.tutoring.hints.summaries import HabitMeasure

GainGroup = Literal["high", "low"]
Question = Literal["why", "how", "why_now", "instead"]
RequestKind = Literal["why", "how", "why_now", "instead", "other", "none"]
HintText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
ActionCount = Annotated[int, Field(ge=1, le=100_000)]
Rating = Annotated[int, Field(ge=1, le=5)]
EPOCH, MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


def _build_example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Pacing(RequestSchema):
    model_config = _build_example(window=40, gap=10)

    window: ActionCount = Field(default=40, description="Actions before a hint is evaluated")
    gap: ActionCount = Field(default=10, description="Minimum actions between two hints")
    warm_up: ActionCount = Field(default=10, description="Minimum actions before the first hint")
    escalate: bool = Field(default=True, description="Whether an ignored hint returns at level 2")
    ranking: Literal["sum", "max"] = Field(
        default="sum", description="How the weights of a hint's satisfied rules are combined"
    )


class DiscoveryRequest(Pacing):
    model_config = _build_example(name="applet", dataset="demo")

    name: Name
    dataset: Name
    courses: list[Id] | None = Field(default=None, min_length=1, max_length=10_000)
    pre_test: Id | None = Field(
        default=None, description="A column of the enrolments, or an assessment; `pre_test` if any"
    )
    post_test: Id | None = Field(
        default=None, description="As `pre_test`; by default `post_test`, or else the score"
    )
    max_score: float | None = Field(
        default=None, gt=0, description="Maximum test score; by default, the course's highest"
    )
    significance: float = Field(
        default=0.01, ge=0.001, le=0.2, description="Significance level of the cluster test"
    )


class RuleCondition(ResponseSchema):
    activity: str
    measure: HabitMeasure
    above: bool = Field(description="Above the threshold, or else at most it")
    threshold: float = Field(description="A share of all actions, or seconds")


class TutorRule(ResponseSchema):
    rule: int
    group: GainGroup
    text: str
    support: float = Field(description="Share of the group's learners who satisfy it")
    confidence: float = Field(description="Share of those satisfying it who are in the group")
    weight: float = Field(description="Confidence times support")
    conditions: list[RuleCondition]


class Habit(ResponseSchema):
    activity: str
    measure: HabitMeasure
    more_is_better: bool
    text: str
    high: float = Field(description="The median in the high group")
    low: float = Field(description="The median in the low group")


class TutorCluster(ResponseSchema):
    group: GainGroup
    learners: int
    mean_gain: float | None
    sd_gain: float | None
    mean_percentile: float | None = Field(description="Of a learner's gain, in their own course")


class StageAccuracy(ResponseSchema):
    """Accuracy on learners held out from clustering and rule mining."""

    share_seen: float = Field(description="Share of each learner's actions")
    accuracy: float = Field(description="At predicting the cluster of the complete log")
    balanced_accuracy: float
    baseline: float = Field(description="Accuracy of always predicting the larger cluster")
    gain_accuracy: float = Field(description="At predicting the half of the course by actual gain")
    gain_baseline: float = Field(description="Accuracy of always predicting the larger half")


class DiscoveryFindings(ResponseSchema):
    verdict: str
    clusters_differ: bool
    p_value: float
    effect_size: float | None = Field(
        description="How far held-out learners' gains differ by cluster, in standard deviations"
    )
    gain: str = Field(description="The definition of the gain")
    learners: int = Field(description="Enrolments with a gain and enough actions")
    people: int
    synthetic: bool
    clusters: list[TutorCluster]
    habits: list[Habit]
    rules: list[TutorRule]
    accuracy: list[StageAccuracy]
    activities: dict[str, str] = Field(description="The display name of each activity")
    aliases: dict[str, str] = Field(description="Maps logged names to activities")


class TutorHint(ResponseSchema):
    hint: str
    behaviour: str = Field(description="What it encourages or discourages")
    activity: str
    measures: list[HabitMeasure]
    encourages: bool
    rules: list[int] = Field(description="The low group's rules that trigger it")
    level_1: str
    level_2: str
    highlight: list[str] = Field(description="Interface elements to highlight at level 2")
    enabled: bool


class HintEdit(RequestSchema):
    model_config = _build_example(level_1="Try one step at a time.", highlight=["#step-button"])

    level_1: HintText | None = None
    level_2: HintText | None = None
    highlight: list[Id] | None = Field(default=None, max_length=100)
    enabled: bool | None = None


class TutorSummary(ResponseSchema):
    name: str
    dataset: str
    created_at: datetime
    learners: int
    clusters_differ: bool


class TutorReport(DiscoveryFindings, TutorSummary):
    pacing: Pacing
    hints: list[TutorHint]


class LearnerAction(RequestSchema):
    model_config = _build_example(
        id="a-1", activity="reset", time="2026-03-02T10:15:04Z"
    ) | ConfigDict(coerce_numbers_to_str=True)

    id: Id = Field(description="Unique per learner, so that a retry is idempotent")
    activity: Id
    time: datetime = Field(description="When it occurred; UTC unless it has an offset")

    @field_validator("time")
    @classmethod
    def _validate_time(cls, time: datetime) -> datetime:
        if not 1900 <= time.year <= 2200:
            raise ValueError(f"the year must be from 1900 to 2200, got {time.year}")
        return time if time.tzinfo else time.replace(tzinfo=UTC)


class OfferedHint(TypedDict):
    id: str
    level: int
    text: str
    highlight: NotRequired[Annotated[list[str], Field(description="At level 2 only")]]


class HintDecision(ResponseSchema):
    classification: GainGroup | None = Field(description="Null if discovery found no rules")
    hint: OfferedHint | None


class HintExplanation(ResponseSchema):
    text: str


class HintResponse(RequestSchema):
    model_config = _build_example(kind="other", question="Does this count towards my grade?")

    kind: Literal["other", "none"] = Field(
        description="A typed question, or a declined explanation"
    )
    question: HintText | None = None

    @model_validator(mode="after")
    def _validate_question(self) -> Self:
        if (self.kind == "other") != (self.question is not None):
            raise ValueError("`question` is required if `kind` is `other`, and else forbidden")
        return self


class ClosingRatings(RequestSchema):
    """From 1, strongly disagree, to 5, strongly agree. Each is optional."""

    model_config = _build_example(why=5, how=4)

    why: Rating | None = Field(default=None, description="I want to know why I get a hint.")
    how: Rating | None = Field(default=None, description="I want to know how a hint is chosen.")
    why_now: Rating | None = Field(
        default=None, description="I want to know why a hint comes when it does."
    )
    instead: Rating | None = Field(default=None, description="I want to know what to try instead.")
    helpful: Rating | None = Field(default=None, description="The hints helped me.")


class LearnerRow(ResponseSchema):
    student: str
    actions: int
    classification: GainGroup | None


class ActionRow(ResponseSchema):
    student: str
    id: str
    number: int = Field(description="Its position in the learner's actions, by arrival")
    activity: str
    time: datetime
    classification: GainGroup | None


class GivenHintRow(ResponseSchema):
    id: str
    student: str
    hint: str
    level: int
    text: str
    highlight: list[str]
    action: int = Field(description="How many actions the learner had taken")
    followed: bool | None = Field(description="Null until its window has passed")
    created_at: datetime


class HintRequestRow(ResponseSchema):
    id: int
    student: str
    hint_id: str
    kind: RequestKind
    question: str | None
    created_at: datetime


class HintUse(ResponseSchema):
    given: int
    judged: int = Field(description="Hints whose window has passed")
    followed: int
    share_followed: float | None = Field(description="Of those judged")
    share_with_request: float | None = Field(description="Any response, declining included")
    share_explained: float | None = Field(description="With an explanation requested")


class TutorUse(HintUse):
    learners: int
    learners_with_hints: int
    hints_per_learner: float | None = Field(description="The mean, over all learners")
    hints_per_learner_sd: float | None


class HintUseRow(HintUse):
    hint: str
    behaviour: str
    level: int


class RequestShare(ResponseSchema):
    """A kind of request counts once for each hint, however often it was made."""

    group: str = Field(description="`all`, a level, or a quarter of the time on the task")
    kind: RequestKind
    requests: int
    share: float | None = Field(description="Of the group's requests")


class RatingRow(ResponseSchema):
    item: str
    statement: str
    learners: int
    mean: float | None
    sd: float | None
    counts: list[int] = Field(description="How many gave each rating, from 1 to 5")
