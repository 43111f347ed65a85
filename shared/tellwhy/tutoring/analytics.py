"""Statistics of hint usage: overall, by hint, by level and by time on the task."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple, get_args

from tellwhy.tutoring.schemas import (
    ClosingRatings,
    HintUseRow,
    RatingRow,
    RequestKind,
    RequestShare,
    TutorUse,
)


class HintRecord(NamedTuple):
    learner: str
    hint: str
    level: int
    followed: bool | None
    quarter: int
    requests: set[str]


@dataclass(frozen=True)
class UsageLog:
    behaviours: dict[str, str]
    hints: list[HintRecord]
    ratings: list[dict[str, int]]  # one per learner, empty if they submitted none

    def summarise_overall(self) -> TutorUse:
        hint_counts = list(Counter(hint.learner for hint in self.hints).values())
        mean, sd = _compute_mean_and_sd(hint_counts + [0] * (len(self.ratings) - len(hint_counts)))
        return TutorUse(
            learners=len(self.ratings),
            learners_with_hints=len(hint_counts),
            hints_per_learner=mean,
            hints_per_learner_sd=sd,
            **_summarise_hints(self.hints),
        )

    def summarise_by_hint(self) -> list[HintUseRow]:
        groups = defaultdict(list)
        for record in self.hints:
            groups[record.hint, record.level].append(record)
        return [
            HintUseRow(
                hint=name, behaviour=text, level=level, **_summarise_hints(groups[name, level])
            )
            for name, text in self.behaviours.items()
            for level in (1, 2)
        ]

    def count_requests_by_level(self) -> list[RequestShare]:
        levels = {f"level {n}": [h for h in self.hints if h.level == n] for n in (1, 2)}
        return _compute_request_shares({"all": self.hints} | levels)

    def count_requests_by_quarter(self) -> list[RequestShare]:
        quarters = {f"quarter {n}": [h for h in self.hints if h.quarter == n] for n in range(1, 5)}
        return _compute_request_shares(quarters)

    def summarise_ratings(self) -> list[RatingRow]:
        rows = []
        for item, field in ClosingRatings.model_fields.items():
            values = [ratings[item] for ratings in self.ratings if item in ratings]
            mean, sd = _compute_mean_and_sd(values)
            counts = [values.count(rating) for rating in range(1, 6)]
            figures = {"learners": len(values), "mean": mean, "sd": sd, "counts": counts}
            labels = {"item": item, "statement": field.description}
            rows.append(RatingRow.model_validate(figures | labels))
        return rows


def compute_quarter(active_ms: int, total_ms: int, action: int, action_count: int) -> int:
    """Return the quarter (1 to 4) of the active time, or of the actions if `total_ms` is 0."""
    return max(1, ceil(4 * (active_ms / total_ms if total_ms else action / action_count)))


def _summarise_hints(hints: Sequence[HintRecord]) -> dict[str, Any]:
    """Return the fields of `HintUse`."""
    judged = [hint.followed for hint in hints if hint.followed is not None]
    explained_count = sum(bool(hint.requests - {"none"}) for hint in hints)
    return {
        "given": len(hints),
        "judged": len(judged),
        "followed": sum(judged),
        "share_followed": _divide_counts(sum(judged), len(judged)),
        "share_with_request": _divide_counts(sum(bool(h.requests) for h in hints), len(hints)),
        "share_explained": _divide_counts(explained_count, len(hints)),
    }


def _compute_request_shares(groups: dict[str, list[HintRecord]]) -> list[RequestShare]:
    rows = []
    for group, hints in groups.items():
        counts = Counter(kind for hint in hints for kind in hint.requests)
        for kind in get_args(RequestKind):
            share = _divide_counts(counts[kind], counts.total())
            rows.append(RequestShare(group=group, kind=kind, requests=counts[kind], share=share))
    return rows


def _divide_counts(part: int, total: int) -> float | None:
    return part / total if total else None


def _compute_mean_and_sd(values: Sequence[int]) -> tuple[float | None, float | None]:
    sd = statistics.stdev(values) if len(values) > 1 else None
    return _divide_counts(sum(values), len(values)), sd
