"""The nested settings of a study file: conditions, questionnaires, checks and custom tasks."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from tellwhy.features.definition import FamilyName

# PostgreSQL cannot store NUL.
Label = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^[^\x00]*$"),
]
Line = Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
LongText = Annotated[str, StringConstraints(min_length=1, max_length=20_000, pattern=r"^[^\x00]*$")]
Levels = Annotated[list[Literal[1, 2, 3]], Field(min_length=1, max_length=3)]
ExplanationPart = Literal["features", "facts", "importances", "contributions"]

AGREEMENT_SCALE = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


class DesignComponent(BaseModel):
    """Rejects unknown settings, because a misspelt one would silently change the study."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


def require_distinct(label: str, names: list[str]) -> None:
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"{label} must be unique, but {repeated[0]!r} is duplicated. Rename one.")


class ConditionWording(DesignComponent):
    question: Line | None = Field(default=None, description="What each task asks")
    advice: Line = Field(
        default="The model predicts: {advice}", description="`{advice}` stands for the prediction"
    )
    trust: Line = "How much do you trust this prediction?"
    features: Literal["sentence", "name"] = Field(
        default="sentence", description="Show plain sentences, or the features' raw names"
    )


class Condition(DesignComponent):
    name: Label
    family: FamilyName | None = Field(default=None, description="`expert`, unless tasks are given")
    dataset: Label | None = Field(default=None, description="Use only this one of the datasets")
    levels: Levels | None = Field(default=None, description="The study's levels by default")
    parts: list[ExplanationPart] = Field(
        default=["features", "facts", "importances", "contributions"],
        max_length=4,
        description="What may be shown; a level shows only those of its parts that are here",
    )
    wording: ConditionWording = ConditionWording()
    delay_seconds: float = Field(default=0, ge=0, le=600, description="A wait before the advice")
    advice: bool = Field(default=True, description="Whether the model's advice is given")
    unaided: bool = Field(default=True, description="Whether an answer is asked for before it")

    @model_validator(mode="after")
    def _check_has_question(self) -> Self:
        if not (self.advice or self.unaided):
            raise ValueError("`advice` and `unaided` are both false. Set at least one to true.")
        return self

    @property
    def source(self) -> str:
        """The key of the stimulus pool, which conditions with equal family and dataset share."""
        return "-".join(filter(None, [self.family, self.dataset]))


class QuestionnaireItem(DesignComponent):
    id: Label
    text: Line
    reverse: bool = Field(default=False, description="Whether the scale is reversed when scored")


class Questionnaire(DesignComponent):
    name: Label
    title: Line = "A few questions"
    text: LongText = "How far do you agree with each statement?"
    when: Literal["before", "after"] = Field(default="before", description="Relative to the tasks")
    scale: list[Label] = Field(default=AGREEMENT_SCALE, min_length=2, max_length=11)
    items: list[QuestionnaireItem] = Field(min_length=1, max_length=100)

    @model_validator(mode="after")
    def _check_distinct_items(self) -> Self:
        require_distinct("Item ids", [item.id for item in self.items])
        return self


class AttentionCheck(DesignComponent):
    question: Line
    options: list[Label] = Field(min_length=2, max_length=12)
    answer: Label
    after_task: int = Field(ge=0, description="0 puts it before the first task")

    @model_validator(mode="after")
    def _check_answer(self) -> Self:
        if self.answer not in self.options:
            raise ValueError(f"`answer` {self.answer!r} is not in `options`. Add it.")
        return self


class ExclusionRules(DesignComponent):
    max_failed_checks: int | None = Field(default=0, ge=0, le=1000, description="Null for no limit")
    unfinished: bool = Field(default=True, description="Exclude participants who did not finish")
    min_seconds: float = Field(
        default=0, ge=0, le=3600, description="Exclude if the median decision is faster"
    )


class Bonus(DesignComponent):
    share: float = Field(default=0.1, ge=0, le=1, description="Fraction paid, by accuracy")
    amount: float = Field(default=2, ge=0, le=10_000)


class CustomTask(DesignComponent):
    task: Label
    truth: Label
    advice: Label | None = None
    condition: Label | None = Field(default=None, description="Any condition, if blank")
    text: LongText | None = None
    options: list[Label] | None = Field(
        default=None, min_length=2, max_length=26, description="By default, the table's answers"
    )
    facts: Line | None = Field(default=None, description="What level 1 says about the model")
    features: dict[Line, float | Line | None] = Field(default={}, max_length=50)
    importances: dict[Line, float] = Field(default={}, max_length=50)
    contributions: dict[Line, float] = Field(
        default={}, max_length=50, description="Positive towards the advice, negative against it"
    )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if unknown := {*self.importances, *self.contributions} - set(self.features):
            raise ValueError(f"Task {self.task}: {min(unknown)!r} is not in `features`. Add it.")
        if self.options and (
            unknown := {self.truth, self.advice or self.truth} - set(self.options)
        ):
            raise ValueError(f"Task {self.task}: {min(unknown)!r} is not in `options`. Add it.")
        return self
