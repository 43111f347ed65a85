"""A study's feature sets, model summaries and stimuli."""

from typing import Any
from unicodedata import normalize

from pydantic import BaseModel, Field

from tellwhy.core.errors import InvalidInputError
from tellwhy.features.definition import Feature
from tellwhy.predictions.explanations.sentences import format_quantity, to_third_person
from tellwhy.studies.design import default_texts
from tellwhy.studies.design.components import CustomTask
from tellwhy.studies.design.design import Design


class FeatureSet(BaseModel):
    source: str = Field(description="The family, and the dataset if a condition names one")
    number: int
    dataset: str
    features: list[Feature]
    cross_validated_accuracy: float | None = Field(description="Compared with `accuracy_band`")
    held_out: dict[str, float] = Field(description="`accuracy` and `auc`")


class SourceSummary(BaseModel):
    """The students and features behind one source's sets in one dataset."""

    source: str
    dataset: str
    as_of_day: int
    training_enrolments: int
    held_out_enrolments: int
    baseline_accuracy: float = Field(description="Of predicting the majority class")
    features: int = Field(description="The number of candidate features")
    held_out: dict[str, float] = Field(description="Of a forest on all of them; `r2` for scores")


class StudyMaterials(BaseModel):
    origins: list[SourceSummary] = []
    sets: list[FeatureSet] = []


class StimulusDraft(BaseModel):
    """A stimulus that is not stored yet."""

    task: str = ""
    source: str
    feature_set: int = 0
    dataset: str | None = None
    course: str | None = None
    student: str | None = None
    advice: str | None
    truth: str
    content: dict[str, Any]


def build_custom_stimuli(design: Design) -> list[StimulusDraft]:
    """Return the stimuli of `design.task_table`."""
    rows = design.task_table or []
    answers = sorted({answer for row in rows for answer in (row.truth, row.advice) if answer})
    spellings: dict[str, str] = {}
    for answer in answers:
        first = spellings.setdefault(normalize("NFKC", answer).casefold().rstrip("."), answer)
        if first != answer:
            raise InvalidInputError(
                f"`task_table` has both {first!r} and {answer!r}, which would be distinct "
                "answers. Use one spelling."
            )
    if not 2 <= len(answers) <= 26 and not all(row.options for row in rows):
        raise InvalidInputError(
            f"`truth` and `advice` have {len(answers)} distinct values in `task_table`, but 2 to "
            "26 are required. Set each task's `options`."
        )
    return [
        StimulusDraft(
            task=row.task,
            source=row.condition or "",
            advice=row.advice,
            truth=row.truth,
            content={
                "text": row.text,
                "question": default_texts.QUESTIONS["own"],
                "options": row.options or answers,
                "facts": row.facts,
                "shap": {"towards": ["another answer", row.advice]},
                "features": [_describe_custom_feature(row, name) for name in row.features],
            },
        )
        for row in rows
    ]


def _describe_custom_feature(row: CustomTask, name: str) -> dict[str, Any]:
    value = row.features[name]
    display = value if isinstance(value, str) else format_quantity(value, "")
    effects = {"importance": row.importances.get(name), "contribution": row.contributions.get(name)}
    provided = {key: effect for key, effect in effects.items() if effect is not None}
    return {"name": name, "description": name, "value": value, "display": display, **provided}


def list_rated_features(design: Design, sets: list[FeatureSet]) -> list[dict[str, Any]]:
    """Return the attributes of each feature that a condition shows."""
    rows = {
        (condition.name, feature.name): {
            "feature": feature.name,
            "condition": condition.name,
            "family": feature.family,
            "dataset": feature_set.dataset,
            "data_type": feature.root,
            "depth": feature.depth,
            "functions": list(feature.functions),
            "description": to_third_person(feature.description),
        }
        for condition in design.conditions
        for feature_set in sets
        if feature_set.source == condition.source
        for feature in feature_set.features
    }
    return list(rows.values())
