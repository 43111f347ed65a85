"""Outcome definitions and result schemas. The descriptions are also the codebook."""

from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

OUTCOMES = {
    "appropriate_compliance": "Right advice followed, plus wrong advice not followed",
    "overcompliance": "Wrong advice followed",
    "undercompliance": "Right advice not followed",
    "switch_ratio": "Percentage of initial disagreements that ended in following the advice",
    "rair": "Share followed, where the unaided answer was wrong and the advice right",
    "rsr": "Share ending right, where the unaided answer was right and the advice wrong",
    "agreement": "Share of advice followed",
    "decision_time": "Mean seconds from first showing a step to its answer",
    "trust": "Mean trust rating",
    "initial_trust": "A participant's first trust rating in the condition",
    "trust_difference": "A participant's last trust rating in the condition, minus the first",
    "human_accuracy": "Share of unaided answers that were right",
    "model_accuracy": "Share of advice that was right",
    "team_accuracy": "Share of final answers that were right",
    "rating": "How easy a feature was to understand, from 1 (hard) to 5 (easy)",
}
COUNT_OUTCOMES = ("appropriate_compliance", "overcompliance", "undercompliance")
INTERCEPT = "(Intercept)"
MAX_TEXT_LENGTH = 200
MAX_CONDITIONS = 50
MAX_DECISIONS = 1_000_000


class LoggedDecision(BaseModel):
    """One row of a study's log, as it is exported and imported."""

    participant: str = Field(description="A pseudonym")
    condition: str = Field(description="The task's condition")
    task: str = Field(description="The task; the same for all of its levels")
    level: int | None = Field(description="The explanation level")
    initial: str | None = Field(description="The unaided answer; blank if none was given")
    advice: str | None = Field(description="The answer advised; blank in a condition with none")
    final: str = Field(description="The answer after the advice")
    truth: str | None = Field(description="The right answer")
    trust: float | None = Field(description="Trust rating; in tellwhy's own studies, 1 to 5")
    seconds: float | None = Field(description="From first showing the step to its answer")
    excluded: str | None = Field(description="The participant's exclusion reason")


LOG_COLUMNS = tuple(LoggedDecision.model_fields)


class RelianceMetrics(BaseModel):
    """Reliance in one group of decisions. A rate whose denominator is 0 is null."""

    participants: int = Field(description="Participants with a decision")
    decisions: int = Field(description="The three counts, plus `pending` and `unadvised`")
    appropriate_compliance: int = Field(description=OUTCOMES["appropriate_compliance"])
    overcompliance: int = Field(description=OUTCOMES["overcompliance"])
    undercompliance: int = Field(description=OUTCOMES["undercompliance"])
    disagreements: int = Field(description="Unaided answers that differed from the advice")
    switches: int = Field(description="Disagreements that ended in following the advice")
    pending: int = Field(description="Advised decisions whose truth is not known")
    unadvised: int = Field(description="Decisions made with no advice")
    rair: float | None = Field(description=OUTCOMES["rair"])
    rsr: float | None = Field(description=OUTCOMES["rsr"])
    switch_ratio: float | None = Field(description=OUTCOMES["switch_ratio"])
    agreement: float | None = Field(description=OUTCOMES["agreement"])
    decision_time: float | None = Field(description=OUTCOMES["decision_time"])
    trust: float | None = Field(description=OUTCOMES["trust"])
    initial_trust: float | None = Field(description=OUTCOMES["initial_trust"])
    trust_difference: float | None = Field(description=OUTCOMES["trust_difference"])
    human_accuracy: float | None = Field(description=OUTCOMES["human_accuracy"])
    model_accuracy: float | None = Field(description=OUTCOMES["model_accuracy"])
    team_accuracy: float | None = Field(description=OUTCOMES["team_accuracy"])
    appropriate_compliance_rate: float | None = Field(description="Share of all advice")
    overcompliance_rate: float | None = Field(description="Share of wrong advice")
    undercompliance_rate: float | None = Field(description="Share of right advice")
    appropriate_compliance_mean: float | None = Field(description="Count per participant")
    overcompliance_mean: float | None = Field(description="Count per participant")
    undercompliance_mean: float | None = Field(description="Count per participant")


ESTIMATE_FIELDS = [
    name for name, field in RelianceMetrics.model_fields.items() if field.annotation is not int
]
_BOUND_FIELDS: dict[str, Any] = {
    f"{name}_{end}": (float | None, Field(None, description=f"{label} end of its 95% interval"))
    for name in ESTIMATE_FIELDS
    for end, label in (("low", "Lower"), ("high", "Upper"))
}
RelianceIntervals = create_model("RelianceIntervals", **_BOUND_FIELDS)

StatisticalModel = Literal[
    "logistic_by_task", "linear_by_task", "logistic", "linear", "kruskal_wallis", "spearman"
]


class Effect(BaseModel):
    """One row of a statistical result. With too little data it has a reason and no numbers."""

    outcome: str = Field(description="The metric that is tested")
    model: StatisticalModel = Field(description="The statistical model or test")
    term: str = Field(
        description="A group, compared with the reference; `(Intercept)`, the reference's own "
        "value; or a factor, tested as a whole"
    )
    estimate: float | None = Field(
        None,
        description="Log odds (logistic), the outcome's units (linear), epsilon squared "
        "(Kruskal-Wallis) or rho (Spearman)",
    )
    se: float | None = Field(None, description="Standard error of the estimate")
    low: float | None = Field(None, description="Lower end of its 95% interval")
    high: float | None = Field(None, description="Upper end of its 95% interval")
    statistic: float | None = Field(None, description="t, z, F or H")
    df: float | None = Field(None, description="Degrees of freedom; null for z")
    p: float | None = Field(None, description="Two-sided p-value")
    p_holm: float | None = Field(None, description="p, Holm-adjusted within `holm_family`")
    holm_family: str | None = Field(None, description="The tests that are adjusted together")
    singular: bool | None = Field(None, description="A random effect's variance is near zero")
    leading: bool = Field(False, description="The test to report for this outcome")
    difference: float | None = Field(
        None, description="`logistic_by_task` only: this group's share minus the reference's"
    )
    difference_low: float | None = Field(None, description="Lower end of its 95% interval")
    difference_high: float | None = Field(None, description="Upper end of its 95% interval")
    factor: str = Field("condition", description="What the groups differ in")
    reference: str | None = Field(None, description="The group that the others are compared with")
    level: int | None = Field(None, description="The explanation level; null for all together")
    participants: int | None = Field(None, description="Participants in the model")
    reason: str | None = Field(None, description="Why there is no estimate")
    note: str | None = Field(None, description="A caveat on the estimate")
