"""Request and response schemas of fair training, audits and analyses."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from tellwhy.core.schemas import Id, Name, RequestSchema, ResponseSchema

Label = Annotated[str, StringConstraints(min_length=1, max_length=300)]
# The last digits depend on the order of the rows.
RoundedFloat = Annotated[float, AfterValidator(lambda value: round(value, 9))]
AuditMeasure = Literal["tpr", "fpr", "auc", "calibration"]
AnalysisKind = Literal["comparison", "sweep", "paths", "simulation"]
DecimalMark = Annotated[
    Literal[".", ","] | None, Field(description="The file's decimal mark, if it is ambiguous")
]
ColumnNames = Annotated[list[Label], Field(max_length=500)]
_EXAMPLE: Any = {
    "method": "seldonian",
    "attribute": "preparedness",
    "group": ["low"],
    "epsilon": 0.1,
}


class FairnessRequest(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    method: Literal["seldonian", "adversarial"]
    attribute: Label
    group: list[Label] = Field(
        min_length=1,
        max_length=200,
        description="The attribute's values that make up the group, compared with all others",
    )
    epsilon: float = Field(default=0.05, gt=0, lt=1, description="Maximum gap in either error rate")
    delta: float = Field(
        default=0.05, ge=1e-6, lt=0.5, description="Maximum probability of a wrong certificate"
    )


class AuditEstimate(BaseModel):
    value: RoundedFloat
    low: RoundedFloat
    high: RoundedFloat


class AuditGap(AuditEstimate):
    """A group's estimate minus that of all other students, with a 95% interval."""

    p_holm: float = Field(description="Adjusted for every comparison in the audit")
    real: bool = Field(description="Whether `p_holm` is below 0.05")


class GroupAudit(BaseModel):
    group: str
    status: Literal["estimated", "partly estimated", "cannot estimate", "private"]
    note: str | None = Field(default=None, description="Why an estimate is missing")
    students: int | None = None
    tpr: AuditEstimate | None = Field(default=None, description="True-positive rate")
    fpr: AuditEstimate | None = Field(default=None, description="False-positive rate")
    auc: AuditEstimate | None = None
    calibration: AuditEstimate | None = Field(
        default=None, description="Mean risk minus failure rate"
    )
    gaps: dict[AuditMeasure, AuditGap] = {}


class Proxy(BaseModel):
    """A feature that predicts membership of a group."""

    name: str
    description: str
    group: str
    auc: RoundedFloat = Field(description="Of this feature alone, for the group against the rest")
    direction: Literal["higher", "lower"]


class AttributeAudit(BaseModel):
    attribute: str
    note: str | None = None
    groups: list[GroupAudit]
    proxies: list[Proxy]
    findings: list[str]


class Audit(BaseModel):
    summary: str
    students: int
    threshold: float
    attributes: list[AttributeAudit]


class Certificate(BaseModel):
    attribute: str
    group: list[str]
    others: list[str] = Field(description="The values that the group was compared with")
    epsilon: float
    delta: float
    threshold: float = Field(description="The bound holds for flags at this risk or above")
    bound: float = Field(description="Upper confidence limit on the larger of the two gaps")
    tpr_gap: float
    fpr_gap: float
    safety_students: int
    statement: str


class AdversaryEvaluation(BaseModel):
    """How well an adversary predicts the group from held-out risks, and the remaining gaps."""

    attribute: str
    group: list[str]
    adversary_auc: float | None = Field(description="Of a newly fitted adversary; 0.5 is chance")
    tpr_gap: float | None
    fpr_gap: float | None
    statement: str


class ComparisonRequest(RequestSchema):
    model_config = ConfigDict(json_schema_extra={"examples": [{"fairness": _EXAMPLE}]})

    fairness: FairnessRequest | None = Field(
        default=None, description="By default, what the model was trained with"
    )
    simulation: Id | None = Field(
        default=None, description="Use this simulation of the model's rows"
    )


class SweepRequest(ComparisonRequest):
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        default=[tenth / 10 for tenth in range(1, 10)], min_length=1, max_length=20
    )


class TableRequest(RequestSchema):
    """The table is an uploaded `file`, or else one of these."""

    model: Name | None = Field(
        default=None, description="Its students, with their features, outcomes and attributes"
    )
    simulation: Id | None = Field(default=None, description="Its resampled rows")
    decimal: DecimalMark = None


class PathRequest(TableRequest):
    syntax: str = Field(
        max_length=20_000,
        description="The model, in lavaan's syntax",
        examples=["m ~ a*x\ny ~ b*m + x\nindirect := a*b"],
    )


class TableSimulationRequest(TableRequest):
    rows: int = Field(default=10_000, ge=100, le=500_000)
    columns: ColumnNames = Field(default=[], description="By default, all usable columns")
    seed: int = Field(default=0, ge=0, lt=2**31)


class SurveyRequest(RequestSchema):
    name: str = Field(
        default="preparedness",
        pattern=r"^[a-z][a-z0-9_]*$",
        max_length=100,
        description="The attribute that will hold `low` or `high`; NAME_score holds the sum",
    )
    student_column: Label | None = Field(default=None, description="The column of ids or emails")
    items: ColumnNames = Field(default=[], description="By default, every column of ratings")
    reverse: ColumnNames = Field(default=[], description="Reverse-scored items")
    cut: float | None = Field(
        default=None, description="Scores below it are low; by default, the mean"
    )
    decimal: DecimalMark = None


class FairnessAnalysis(ResponseSchema):
    id: str
    dataset: str
    model: str | None
    kind: AnalysisKind
    request: dict[str, Any]
    findings: list[str]
    figures: dict[str, float | int | None]
    tables: list[str]
    charts: list[str]
    created_at: datetime


class GroupFigure(ResponseSchema):
    """One estimate of an audit, and its gap to all other students."""

    attribute: str
    group: str
    students: int | None
    measure: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    gap: float | None = None
    gap_low: float | None = None
    gap_high: float | None = None
    p_holm: float | None = None
    real: bool | None = None
    note: str | None
