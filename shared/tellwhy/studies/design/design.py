"""The settings of a study file, with the papers' values as defaults."""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from tellwhy.core.errors import InvalidInputError
from tellwhy.decisions.schemas import OUTCOMES
from tellwhy.features.definition import FamilyName
from tellwhy.studies.design import default_texts
from tellwhy.studies.design.components import (
    AttentionCheck,
    Bonus,
    Condition,
    CustomTask,
    DesignComponent,
    ExclusionRules,
    Label,
    Levels,
    Line,
    LongText,
    Questionnaire,
    require_distinct,
)

StudyProtocol = Literal["trust", "interpretability", "external"]
Day = Annotated[int, Field(ge=-1000, le=10_000)]
Proportion = Annotated[float, Field(ge=0, le=1)]

PROTOCOL_DEFAULTS: dict[str, dict[str, Any]] = {
    "trust": {
        "sets_per_family": 4,
        "accuracy_band": (0.70, 0.75),
        "wrong_share": 0.25,
        "levels": [1, 2, 3],
        "questionnaires": [default_texts.PROPENSITY_QUESTIONNAIRE],
        "primary_outcomes": ["appropriate_compliance", "overcompliance", "undercompliance"],
    },
    "interpretability": {"sets_per_family": 5, "verifications": 1, "primary_outcomes": ["rating"]},
    "external": {},
}
DEFAULT_TASK_COUNTS = {"trust": 12, "interpretability": 20}
AUTOMATIC_FAMILY: dict[str, FamilyName] = {"day": "featuretools", "action": "tsfresh"}

# These affect no result, so they can change while a study is open.
RECRUITMENT_SETTINGS = {"max_participants", "abandon_minutes", "completion_code", "completion_url"}


class Design(DesignComponent):
    """Omitted settings default to the values of the protocol's paper."""

    protocol: StudyProtocol
    datasets: list[Label] = Field(default=[], max_length=10)
    as_of_day: Day | dict[Label, Day] | None = Field(
        default=None, description="One day, or one per dataset; by default 40% into the courses"
    )
    courses: list[Label] | None = Field(
        default=None, min_length=1, max_length=5000, description="By default, every finished one"
    )
    marking_days: int = Field(default=14, ge=0, le=365)
    max_enrolments: int = Field(
        default=30_000, ge=100, le=200_000, description="Courses are sampled up to this total"
    )
    seed: int = Field(default=0, ge=0, lt=2**32)

    families: list[FamilyName] | None = Field(default=None, min_length=1, max_length=4)
    features_per_set: int = Field(default=5, ge=1, le=10)
    sets_per_family: int = Field(default=4, ge=1, le=20)
    top_features: int = Field(
        default=15, ge=1, le=100, description="Interpretability: how many each family keeps"
    )
    accuracy_band: tuple[Proportion, Proportion] | None = None
    test_share: float = Field(
        default=0.3, ge=0.1, le=0.9, description="Students held out for tasks"
    )
    pool: int = Field(default=12, ge=2, le=100, description="Stimuli made from each set")
    task_table: list[CustomTask] | None = Field(default=None, min_length=1, max_length=2000)

    conditions: list[Condition] = Field(default=[], max_length=12)
    assignment: Literal["within", "between"] = "within"
    tasks: int = Field(default=12, ge=1, le=200, description="Tasks per participant")
    wrong_share: Proportion | None = Field(
        default=None, description="Of a condition's tasks; null leaves it to the model"
    )
    levels: Levels = Field(default=[1], description="The levels of explanation to decide at")

    title: Line = default_texts.TITLE
    consent: LongText = default_texts.CONSENT
    instructions: LongText | None = None
    debrief: LongText = default_texts.DEBRIEF
    questionnaires: list[Questionnaire] = Field(default=[], max_length=20)
    attention_checks: list[AttentionCheck] = Field(default=[], max_length=50)
    verifications: int = Field(
        default=0, ge=0, le=200, description="Interpretability: tasks that ask about their result"
    )

    exclusions: ExclusionRules = ExclusionRules()
    primary_outcomes: list[Label] = Field(default=[], max_length=20)
    reference: Label | None = Field(default=None, description="What the tests compare with")
    bonus: Bonus = Bonus()

    max_participants: int | None = Field(default=None, ge=1, le=1_000_000)
    abandon_minutes: float = Field(
        default=30, gt=0, le=100_000, description="Inactivity that frees a participant's slot"
    )
    completion_code: Label | None = Field(default=None, description="Random, unless given")
    completion_url: str | None = Field(
        default=None, max_length=2000, pattern=r"^https?://[!-~]+$", description="For a redirect"
    )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        require_distinct("Datasets", self.datasets)
        require_distinct("Families", list(self.families or []))
        require_distinct("Condition names", [condition.name for condition in self.conditions])
        names = [questionnaire.name for questionnaire in self.questionnaires]
        require_distinct("Questionnaire names, and `attention`,", [*names, "attention"])
        require_distinct("Task names", [row.task for row in self.task_table or []])
        if self.accuracy_band and self.accuracy_band[0] > self.accuracy_band[1]:
            raise ValueError("`accuracy_band` must be [lowest, highest]. Swap its values.")
        if self.protocol == "external" and self.task_table:
            raise ValueError("Protocol `external` has no tasks. Remove `task_table`.")
        if unknown := set(self.primary_outcomes) - set(OUTCOMES):
            choices = ", ".join(OUTCOMES)
            raise ValueError(f"`primary_outcomes`: {min(unknown)!r} is unknown. Use: {choices}.")
        return self

    @property
    def tasks_per_condition(self) -> int:
        return self.tasks // (len(self.conditions) if self.assignment == "within" else 1)


def apply_defaults(design: Design, clocks: Mapping[str, str]) -> Design:
    """Fill in the omitted settings. `clocks` maps each dataset to its time unit."""
    provided = design.model_fields_set
    defaults = PROTOCOL_DEFAULTS[design.protocol].copy()
    if design.protocol == "external":
        return design
    if design.task_table:
        has_level = [any(row.importances for row in design.task_table)]
        has_level += [any(row.contributions for row in design.task_table)]
        levels = [
            1,
            *(level for level, is_present in zip((2, 3), has_level, strict=True) if is_present),
        ]
        defaults |= {"wrong_share": None, "levels": levels}
    defaults["instructions"] = default_texts.INSTRUCTIONS[design.protocol]
    design = design.model_copy(
        update={
            name: value
            for name, value in defaults.items()
            if name not in provided or (name == "instructions" and design.instructions is None)
        }
    )
    design.conditions = [
        condition.model_copy(
            update={
                "family": None if design.task_table else condition.family or "expert",
                "levels": sorted(set(condition.levels or design.levels)),
            }
        )
        for condition in design.conditions or _build_default_conditions(design, clocks)
    ]
    if "tasks" not in provided:
        design.tasks = _compute_default_task_count(design)
    _validate_design(design)
    return design


def _build_default_conditions(design: Design, clocks: Mapping[str, str]) -> list[Condition]:
    if design.task_table:
        names = dict.fromkeys(row.condition for row in design.task_table if row.condition)
        return [Condition(name=name) for name in names or ["all"]]
    if design.protocol == "trust":
        families = design.families or ["expert", "featuretools", "tsfresh"]
        return [Condition(name=family, family=family) for family in families]
    return [
        Condition(
            name=f"{family}-{dataset}"[:100] if len(clocks) > 1 else family,
            family=family,
            dataset=dataset,
        )
        for dataset, clock in clocks.items()
        for family in design.families or ["expert", AUTOMATIC_FAMILY[clock]]
    ]


def _compute_default_task_count(design: Design) -> int:
    """Return the paper's task count, or the size of `task_table`, in blocks of equal size."""
    names = [condition.name for condition in design.conditions]
    block_count = max(len(names), 1) if design.assignment == "within" else 1
    if design.task_table is None:
        return max(round(DEFAULT_TASK_COUNTS[design.protocol] / block_count), 1) * block_count
    task_conditions = [row.condition for row in design.task_table]
    block_size = (
        min(task_conditions.count(name) for name in names)
        + task_conditions.count(None) // block_count
    )
    return min(max(block_size, 1), 200 // block_count) * block_count


def _validate_design(design: Design) -> None:
    names = [condition.name for condition in design.conditions]
    rows = design.task_table or []
    days = design.as_of_day if isinstance(design.as_of_day, dict) else {}
    referenced = {
        *days,
        *(condition.dataset for condition in design.conditions if condition.dataset),
    }
    violations = {
        "A study needs `datasets` or a `task_table` as the source of its tasks.": (
            not design.datasets and not rows
        ),
        f"The design names a dataset that is not in `datasets` ({', '.join(design.datasets)}).": (
            not referenced <= set(design.datasets)
        ),
        f"`conditions` has {len(names)} entries, and the maximum is 12. Remove some.": (
            len(names) > 12
        ),
        f"`tasks` is {design.tasks}, not a multiple of the {len(names)} conditions. Change it.": (
            design.assignment == "within" and design.tasks % max(len(names), 1)
        ),
        f"`reference` must be one of the conditions: {', '.join(names)}.": (
            design.reference not in [None, *names]
        ),
        f"A task's `condition` is unknown. Use one of: {', '.join(names)}.": any(
            row.condition not in [None, *names] for row in rows
        ),
        "A task has no `advice`. Set it, or use a condition with `advice: false`.": any(
            row.advice is None and condition.advice and row.condition in (None, condition.name)
            for row in rows
            for condition in design.conditions
        ),
        f"An attention check's `after_task` exceeds `tasks` ({design.tasks}). Lower it.": any(
            check.after_task > design.tasks for check in design.attention_checks
        ),
        "`verifications` requires protocol `interpretability`, which shows a task's result.": (
            design.verifications and design.protocol != "interpretability"
        ),
        "`top_features` is less than `features_per_set`. Raise it.": (
            design.protocol == "interpretability" and design.top_features < design.features_per_set
        ),
    }
    for message, is_violated in violations.items():
        if is_violated:
            raise InvalidInputError(message)


def drop_completion_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the completion code and URL, which belong to one recruitment, not to the design."""
    return {name: value for name, value in settings.items() if not name.startswith("completion")}


def encode_canonical_json(document: Any) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def hash_document(document: Any) -> str:
    return hashlib.sha256(encode_canonical_json(document)).hexdigest()
