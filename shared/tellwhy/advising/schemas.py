"""Request and response schemas of the advising routes. Imports no numeric library."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from tellwhy.core.schemas import Id, RequestSchema, ResponseSchema
from tellwhy.decisions.schemas import RelianceIntervals, RelianceMetrics

Note = Annotated[str, Field(max_length=10_000)]
Outcome = Literal["pass", "fail"]
StoryPart = Literal["background", "periods", "comparison", "prediction", "outcome"]


class StorySentence(ResponseSchema):
    text: str
    part: StoryPart
    facts: list[dict[str, Any]] = Field(description="One for each clause, named by its `fact`")


class Story(ResponseSchema):
    text: str
    paragraphs: list[str] = Field(description="The same text, as it is best shown")
    sentences: list[StorySentence]
    features: list[str] = Field(description="The features that the story covers")
    course: str | None = Field(description="Null for a story by term")


class TimelineFeature(ResponseSchema):
    name: str
    label: str
    kind: Literal["measure", "attribute"]
    default: bool = False


class TimelineNode(ResponseSchema):
    kind: Literal["background", "period", "gap", "outcome"]
    title: str
    period: str | None = None
    main: bool | None = Field(default=None, description="False for a summer session or part week")
    programme: str | None = None
    values: dict[str, float | str | None] = Field(default={})
    typical: dict[str, float] = Field(default={}, description="Medians at the same stage")
    grades: list[dict[str, float | str | None]] = Field(default=[])


class Timeline(ResponseSchema):
    student: str
    name: str | None
    unit: Literal["term", "week"]
    course: str | None
    features: list[TimelineFeature]
    nodes: list[TimelineNode]


class TimelineSelection(RequestSchema):
    course: str | None = None
    features: list[str] = Field(default=[])

    def list_features(self) -> list[str]:
        names = (name.strip() for item in self.features for name in item.split(","))
        return [name for name in names if name]


class ClusterRequest(TimelineSelection):
    where: list[str] = Field(default=[])
    periods: int | None = None
    k: int | None = None
    max_k: int = 8
    success: str = "outcome"
    threshold: float | None = None


class TrendPoint(ResponseSchema):
    period: int = Field(description="1 for a student's first main term, or the course's first week")
    mean: float
    students: int


class ClusterTrend(ResponseSchema):
    feature: str
    label: str
    points: list[TrendPoint] = Field(description="Means of recorded values only")
    intercept: float | None = Field(description="The fitted line's value in the first period")
    slope: float | None

    def list_representative_points(self) -> list[TrendPoint]:
        """Return the points with enough students to represent the group."""
        max_count = max((point.students for point in self.points), default=0)
        min_count = max(max_count / 10, min(10, max_count / 2))
        return [point for point in self.points if point.students >= min_count]


class GroupStatistics(ResponseSchema):
    size: int
    short_records: int = Field(description="Members placed on fewer than all periods")
    trends: list[ClusterTrend]
    measured: int = Field(description="Members who count towards the success measure")
    mean_outcome: float | None = Field(description="Their mean on the success measure")
    success_share: float | None
    outcomes_known: int
    pass_rate: float | None


class TrajectoryCluster(GroupStatistics):
    cluster: int
    story: Story


class ElbowPoint(ResponseSchema):
    k: int
    inertia: float


class Clustering(ResponseSchema):
    unit: Literal["term", "week"]
    course: str | None
    features: list[str]
    periods: int
    students: int = Field(description="Number of students clustered")
    left_out: int = Field(description="Students of the cohort with no value for any feature")
    success: str = Field(description="What counts as success, in words")
    k: int
    elbow_k: int
    inertia: float
    elbow: list[ElbowPoint]
    clusters: list[TrajectoryCluster]


class ClusterMember(ResponseSchema):
    cluster: int
    student: str
    name: str | None
    periods: int = Field(description="How many of the compared periods they have values for")
    outcome: Outcome | None
    measure: float | None = Field(description="Their value on the success measure")
    succeeded: bool | None = Field(description="Null if unknown, or if it is too early to count")


Concern = Literal["flagged", "uncontacted", "rising"]


class Advisee(ResponseSchema):
    student: str
    name: str | None
    course: str | None = Field(description="Their riskiest course")
    status: Literal["running", "withdrew", "ended"] | None
    prediction: int | None
    risk: float | None = Field(description="Null unless `calibrated`")
    score: float | None = Field(description="The predicted score, where the model gives no risk")
    at_risk: bool | None
    as_of_day: int | None
    change: float | None = Field(description="In risk, since the prediction of a week before")
    courses: int = Field(description="How many of their courses have a prediction")
    last_contact: datetime | None
    decision: Literal["agree", "overrule"] | None = Field(description="The caller's decision")
    judged: bool = Field(description="Whether the caller has given a judgement of their own")
    calibrated: bool | None = Field(description="False for a starter model, which has `priority`")
    priority: int | None = Field(description="1 is the highest of the `class_size` in `course`")
    class_size: int | None


# Each action's label, and whether it reaches the student and so can affect the outcome.
ACTIONS = {
    "none": ("Nothing for now", False),
    "monitor": ("Will keep watching", False),
    "message": ("Sent a message", True),
    "call": ("Called", True),
    "meeting": ("Met them", True),
    "referral": ("Referred them to support", True),
    "other": ("Helped in another way", True),
}
HelpAction = Literal["message", "call", "meeting", "referral", "other"]
AdvisorAction = Literal["none", "monitor"] | HelpAction


class JudgementRequest(RequestSchema):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"course": "SYN-4", "answer": "pass"}]}
    )
    course: Id
    answer: Outcome


class JudgementView(ResponseSchema):
    id: int
    advisor: str
    student: str
    course: str
    answer: Outcome
    unaided: bool = Field(description="Whether they had not yet been shown this student's risk")
    judged_at: datetime


class FieldDecisionRequest(RequestSchema):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"decision": "overrule", "action": "meeting"}]}
    )
    decision: Literal["agree", "overrule"]
    initial: Outcome | None = Field(
        default=None,
        description="The advisor's own judgement. Kept only if they have not been shown the risk",
    )
    action: AdvisorAction = "none"
    note: Note = ""
    seconds: float | None = Field(default=None, ge=0, le=86_400)
    simulated: bool = Field(default=False, description="A script's decision, reported apart")


class FieldDecision(ResponseSchema):
    id: int
    prediction: int
    advisor: str
    student: str
    course: str
    model: str
    decision: Literal["agree", "overrule"]
    initial: Outcome | None
    unaided: bool
    advice: Outcome
    final: Outcome
    action: str
    note: str
    simulated: bool
    decided_at: datetime


class ContactRequest(RequestSchema):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"action": "call", "note": "Left a message"}]}
    )
    action: HelpAction
    course: Id | None = Field(default=None, description="By default, all their running ones")
    note: Note = ""


class ContactView(ResponseSchema):
    id: int
    advisor: str
    student: str
    courses: list[str] = Field(description="The running courses that it may have helped with")
    action: str
    note: str
    contacted_at: datetime


class FieldMetrics(RelianceIntervals, RelianceMetrics):
    """The study metrics, over decisions about students whom nobody helped."""

    course: str | None = None
    model: str | None = None
    advisor: str | None = None
    simulated: bool
    unaided: int = Field(description="Decisions that followed an unaided judgement")
    hindsight: int = Field(description="Decisions made when the outcome was already known")
    helped_decisions: int = Field(description="Left out of every metric, as the student was helped")
    helped_students: int
    helped_passed: int
    helped_failed: int
