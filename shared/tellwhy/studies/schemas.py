"""Request and response schemas for researchers and participants."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from tellwhy.core.schemas import Name, RequestSchema, ResponseSchema
from tellwhy.studies.design.design import Design, StudyProtocol
from tellwhy.studies.stimuli.materials import StudyMaterials

StudyState = Literal["draft", "open", "closed"]
ShortText = Annotated[str, StringConstraints(max_length=200, pattern=r"^[^\x00]*$")]
ScalePoint = Annotated[int, Field(ge=1, le=11)]


def build_example_config(**values: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [values]})


class StudyRequest(Design):
    model_config = build_example_config(
        name="reliance", protocol="trust", datasets=["oulad"], as_of_day=111
    )

    name: Name


class StudyUpdate(BaseModel):
    """Any settings of a study file. Each one overrides the study's value."""

    model_config = build_example_config(max_participants=200) | ConfigDict(extra="allow")


class CloneRequest(StudyUpdate):
    model_config = build_example_config(name="reliance-2", assignment="between")

    name: Name


class StudySummary(ResponseSchema):
    name: str
    protocol: StudyProtocol
    state: StudyState
    dataset: str | None = Field(description="Null if only admins can see the study")
    synthetic: bool = Field(description="Whether any task is made from synthetic courses")
    design_hash: str | None
    created_at: datetime
    opened_at: datetime | None
    closed_at: datetime | None


class ParticipationCounts(ResponseSchema):
    cohort: Literal["real", "pilot", "simulated"]
    joined: int
    finished: int
    withdrawn: int


class StudyDetail(StudySummary):
    design: Design
    materials: StudyMaterials
    turnout: list[ParticipationCounts]
    join_code: str | None = Field(description="Null until the study is opened")
    link: str | None
    completion_code: str


class Invitation(ResponseSchema):
    join_code: str
    link: str = Field(description="For participants; `?id=...` says who each one is")
    prolific_link: str = Field(description="To paste into Prolific, which fills in the id")
    completion_code: str
    design_hash: str | None


class Preregistration(ResponseSchema):
    sha256: str = Field(description="Of `document` as compact UTF-8 JSON with sorted keys")
    frozen: bool = Field(description="False until the study is opened")
    document: dict[str, Any]


class StimulusRow(ResponseSchema):
    id: int
    task: str
    source: str
    feature_set: int
    dataset: str | None
    course: str | None
    student: str | None
    advice: str | None
    truth: str


class ParticipantRow(ResponseSchema):
    participant: str
    pilot: bool
    simulated: bool
    place: int = Field(description="The slot, which determines conditions, tasks and order")
    condition: str | None = Field(description="Where each participant has only one")
    step: int
    failed_checks: int
    withdrawn: bool
    joined_at: datetime
    finished_at: datetime | None


class BonusRow(ResponseSchema):
    external_id: str
    participant: str
    accuracy: float
    amount: float


class JoinRequest(RequestSchema):
    model_config = build_example_config(
        join_code="K7M2Q9XW4RTA", external_id="5f1a0c9e77b3d2000a41e6bd"
    )

    join_code: ShortText
    external_id: Annotated[ShortText, StringConstraints(strip_whitespace=True, min_length=1)]


class ParticipantTokenResponse(ResponseSchema):
    token: str


class ParticipantSimulationRequest(RequestSchema):
    model_config = build_example_config(participants=30)

    participants: int = Field(ge=1, le=200)


class SimulatedTask(ResponseSchema):
    task: str
    condition: str
    truth: str


class SimulatedParticipant(ParticipantTokenResponse):
    participant: str
    place: int
    tasks: list[SimulatedTask]


class StepAnswer(RequestSchema):
    model_config = build_example_config(step=4, answer="pass", trust=3)

    step: int = Field(ge=0, le=100_000)
    answer: ShortText | None = Field(default=None, description="One of the step's `options`")
    trust: int | None = Field(default=None, ge=1, le=5)
    ratings: (
        Annotated[dict[ShortText, ScalePoint], Field(max_length=100)]
        | Annotated[list[ScalePoint], Field(max_length=100)]
        | None
    ) = Field(default=None, description="For the step's `items`: by id, or in their order")


class StepFeature(BaseModel):
    id: str
    description: str
    value: float | str | None
    display: str = Field(description="The value with its unit")
    typical: str | None = Field(description="The median of the student's class")


class StepImportance(BaseModel):
    id: str
    description: str
    importance: float


class StepContribution(BaseModel):
    id: str
    description: str
    contribution: float


class RatedItem(BaseModel):
    id: str
    text: str


class NextStep(BaseModel):
    """One step, with the fields needed to answer it. Fields of later steps are omitted."""

    step: int
    steps: int = Field(description="The number of the last step, which is `done`")
    kind: Literal[
        "consent",
        "questionnaire",
        "instructions",
        "attention",
        "unaided",
        "wait",
        "advised",
        "verification",
        "rating",
        "done",
    ]
    title: str
    text: str | None
    requires: list[Literal["answer", "trust", "ratings"]] = Field(
        description="The fields to send with `step`; any others are ignored"
    )
    options: list[str] = Field(description="The possible answers")
    question: str | None = None
    items: list[RatedItem] | None = None
    scale: list[str] | None = Field(default=None, description="What 1, 2, 3 and so on mean")
    task: int | None = Field(default=None, description="Counts from 1")
    tasks: int | None = None
    features: list[StepFeature] | None = None
    your_answer: str | None = Field(default=None, description="The unaided answer to this task")
    level: int | None = None
    advice: str | None = None
    advice_text: str | None = None
    trust_question: str | None = None
    facts: str | None = Field(default=None, description="About the model")
    importances: list[StepImportance] | None = None
    contributions: list[StepContribution] | None = Field(default=None, description="SHAP values")
    towards: list[str] | None = Field(
        default=None, description="Where negative and positive contributions point"
    )
    base: float | None = Field(default=None, description="The model's average probability")
    output: float | None = Field(default=None, description="Its probability of `towards[1]` here")
    result: str | None = Field(default=None, description="Interpretability: once all is decided")
    wait_seconds: float | None = Field(default=None, description="Fetch again after this long")
    notice: str | None = None
    completion_code: str | None = None
    redirect: str | None = None


class StimulusPreview(StimulusRow):
    conditions: dict[str, list[NextStep]] = Field(description="Its steps in each condition")
