"""The metadata that decodes a scoring's predictions without a model or a numeric library."""

import math
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from tellwhy.predictions.explanations import sentences
from tellwhy.text.formatting import format_number

Json = dict[str, Any]

# A reason or a suggestion: a feature index, or -1 for none, and a number.
SELECTION = struct.Struct("<id")
# Records from this index down follow, one per overdue assessment. Earlier releases skip them.
FIRST_WORK_INDEX = -2
VALUE = struct.Struct("<f")
CONTRIBUTION = struct.Struct("<d")
NEVER_IMPUTED_TOPICS = ("background", "attribute:", "scores")


class FeatureMetadata(BaseModel):
    name: str
    family: str
    description: str
    unit: str
    topic: str
    importance: float
    typical: float | None
    action: str | None

    @property
    def counts_missing_work(self) -> bool:
        return self.topic == "submissions" or self.name == "score_earned"


class ScoringMetadata(BaseModel):
    """The content of `Scoring.legend`. The field names are stored."""

    task: Literal["classification", "regression"]
    units: str
    threshold: float
    facts: Json
    features: list[FeatureMetadata]
    imputed_days: str | None = None
    data_note: str | None = None
    assessments: list[str] | None = None  # None if the scoring does not record overdue work

    @cached_property
    def calibrated(self) -> bool:
        return bool(self.facts.get("calibrated", True))

    @cached_property
    def subject(self) -> str:
        return "risk" if self.task == "classification" else "score"

    @property
    def towards(self) -> tuple[str, str]:
        """The labels of a negative and a positive contribution."""
        if not self.calibrated:
            return "a lower priority", "a higher priority"
        return ("pass", "fail") if self.subject == "risk" else ("a lower score", "a higher score")

    def format_estimate(self, estimate: float) -> str:
        formatter = sentences.format_probability if self.subject == "risk" else format_number
        return formatter(estimate)

    def decode_reasons(self, selection: bytes, values: bytes, staff: bool) -> list[Json]:
        reasons, is_work_named = [], False
        subject = f"estimated {self.subject}" if self.calibrated else "priority for support"
        for feature, contribution, item in self._decode_selection(selection, values, staff):
            direction = "raises" if contribution > 0 else "lowers"
            item["direction"], item["contribution"] = direction, contribution
            is_adverse = (contribution > 0) == (self.subject == "risk")
            if is_adverse and feature.counts_missing_work and not is_work_named:
                item["missing_work"], is_work_named = self._decode_missing_work(selection), True
            if item["missing_work"]:
                item["fact"] += (
                    f" Not handed in: {sentences.format_work_list(item['missing_work'])}."
                )
            item["text"] = f"{item['fact']} This {direction} the {subject}."
            reasons.append(item)
        return reasons

    def decode_suggestions(self, selection: bytes, values: bytes, staff: bool) -> list[Json]:
        suggestions = []
        for feature, estimate_after, item in self._decode_selection(selection, values, staff):
            if feature.counts_missing_work:
                item["missing_work"] = self._decode_missing_work(selection)
            item["action"] = self._format_action(feature, item["missing_work"], staff)
            item["estimate_after"], detail = None, item["fact"]
            if self.calibrated:
                item["estimate_after"] = estimate_after
                detail = sentences.format_suggestion_estimate(
                    feature.topic, self.subject, self.format_estimate(estimate_after)
                )
            item["text"] = f"{item['action']} {detail}"
            suggestions.append(item)
        return suggestions

    def decode_contributions(self, contributions: bytes, values: bytes, staff: bool) -> list[Json]:
        """Return the contributions, largest first, without features that the fold's model lacks."""
        rows = [
            _describe_feature(self.features[index], _decode_value(values, index), staff)
            | {"contribution": size}
            for index, (size,) in enumerate(CONTRIBUTION.iter_unpack(contributions))
            if not math.isnan(size)
        ]
        return sorted(rows, key=lambda row: -abs(row["contribution"]))

    def list_importances(self, staff: bool) -> list[Json]:
        return [
            feature.model_dump(include={"name", "family", "importance"})
            | {"description": sentences.apply_voice(feature.description, staff)}
            for feature in sorted(self.features, key=lambda feature: -feature.importance)
            if feature.importance
        ]

    def _decode_missing_work(self, selection: bytes) -> list[str]:
        names = self.assessments or []
        indexes = (FIRST_WORK_INDEX - index for index, _ in SELECTION.iter_unpack(selection))
        return [names[index] for index in indexes if index >= 0]

    def _format_action(self, feature: FeatureMetadata, missing_work: list[str], staff: bool) -> str:
        if missing_work:
            return sentences.format_missing_work_action(missing_work, staff)
        if self.assessments is not None and feature.action == sentences.MISSING_WORK_ACTION:
            return sentences.apply_voice(sentences.NEXT_WORK_ACTION, staff)
        return sentences.apply_voice(feature.action or "", staff)

    def _decode_selection(
        self, selection: bytes, values: bytes, staff: bool
    ) -> Iterator[tuple[FeatureMetadata, float, Json]]:
        for index, number in SELECTION.iter_unpack(selection):
            if index >= 0:
                feature, value = self.features[index], _decode_value(values, index)
                item = _describe_feature(feature, value, staff)
                item["missing_work"] = []
                item["fact"] = sentences.format_comparison(
                    feature.description, value, feature.typical, feature.unit, staff
                )
                if self.imputed_days and not feature.topic.startswith(NEVER_IMPUTED_TOPICS):
                    item["fact"] += f" Activity on {self.imputed_days} of the course is estimated."
                yield feature, number, item


def encode_missing_work(indexes: list[int]) -> bytes:
    """Return the records to append to a selection, for `indexes` into `assessments`."""
    return b"".join(SELECTION.pack(FIRST_WORK_INDEX - index, 0) for index in indexes)


def _describe_feature(feature: FeatureMetadata, value: float | None, staff: bool) -> Json:
    return {
        "name": feature.name,
        "topic": feature.topic,
        "description": sentences.apply_voice(feature.description, staff),
        "value": value,
        "typical": feature.typical,
        "unit": feature.unit,
    }


def _decode_value(values: bytes, index: int) -> float | None:
    (value,) = VALUE.unpack_from(values, index * VALUE.size)
    if value.is_integer():
        return value + 0.0  # never -0.0
    return round_to_float32(value)


def round_to_float32(value: float) -> float | None:
    """Round `value` to the digits of single precision. Return None if it is not finite."""
    return float(f"{value:.7g}") + 0.0 if math.isfinite(value) else None
