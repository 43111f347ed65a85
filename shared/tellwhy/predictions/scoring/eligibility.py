"""Checks that a course's data can support a model's estimates. Each returns a reason or None."""

from statistics import fmean
from typing import Any

from tellwhy.core.errors import InvalidInputError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.datasets.missing_data.completeness import detect_missing_coursework
from tellwhy.datasets.schemas import CourseSummary
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.models.trained import TrainedModel

COURSEWORK_TOPICS = {"submissions": {"submissions", "scores"}, "marks": {"scores"}}
# Between runs of one OULAD course, these ratios fall to 0.58 and 0.51.
MIN_CLICK_RATIOS = {"clicks": 0.55, "recent_clicks": 0.5}
MAX_MEAN_RISK_EXCESS = 0.05
RISK_STANDARD_DEVIATION = 0.3


class IneligibleCoursesError(InvalidInputError):
    """Names every course that cannot be scored, so that one retry is enough."""

    def __init__(self, reasons: dict[str, str]) -> None:
        self.reasons = reasons
        (course, reason), *others = reasons.items()
        names = ", ".join(repr(name) for name, _ in others)
        suffix = f" Nor can {names}: score one alone to see why." if others else ""
        super().__init__(f"Course {course!r} cannot be scored: {reason}{suffix}")


def raise_if_ineligible(reasons: dict[str, str | None]) -> None:
    if failures := {course: reason for course, reason in reasons.items() if reason}:
        raise IneligibleCoursesError(failures)


def check_day_reached(course: CourseSummary, day: int) -> str | None:
    if course.finished or (course.complete_day is not None and course.complete_day >= day):
        return None
    if course.complete_day is None:
        return "it has no events and no start date. Import its log."
    return (
        f"the model is as of day {day}, and the course's last complete day is "
        f"{course.complete_day}. Wait until then, or train a model with an earlier `as_of_day`."
    )


def check_eligibility(
    trained: TrainedModel, snapshot: Snapshot, train_courses: list[str]
) -> str | None:
    completeness = snapshot.completeness
    if completeness.unlinked_count > snapshot.students.height:
        return (
            f"most of its students ({completeness.unlinked_count}) may own unmatched rows."
            " Add their platform ids to `aliases`."
        )
    if snapshot.students.is_empty():
        return f"no student is enrolled on day {snapshot.as_of_day}. Import its participants."
    if not trained.calibrated and snapshot.students.height < MIN_GROUP_SIZE:
        return (
            f"the starter model ranks classes of at least {MIN_GROUP_SIZE} students, and it has"
            f" {snapshot.students.height}. Score it with a trained model."
        )
    if trained.calibrated and snapshot.course in train_courses:  # the model was fitted to its gaps
        return trained.find_incompatibility(snapshot)
    uses_events = trained.inputs.activities or not trained.calibrated
    if uses_events and completeness.event_defect:
        return completeness.event_defect
    topics = {feature.topic for feature in trained.features}
    reasons = (
        detect_missing_coursework(snapshot, table, trained.inputs.min_coverage)
        for table, table_topics in COURSEWORK_TOPICS.items()
        if topics & table_topics
    )
    return trained.find_incompatibility(snapshot) or next(filter(None, reasons), None)


def check_mean_risk(card: dict[str, Any], snapshot: Snapshot, risks: list[float]) -> str | None:
    """Detect an incomplete log that has no complete week near enough for gap detection."""
    bins, inputs = card["calibration"], card["inputs"]
    minimums = {"clicks": inputs["least_clicks"]} | inputs.get("min_coverage", {})
    coverage = snapshot.completeness.coverage
    ratios = [
        coverage[name] / minimums[name]
        for name, min_ratio in MIN_CLICK_RATIOS.items()
        if coverage[name] < min_ratio * minimums.get(name, 0)
    ]
    if not (risks and bins and ratios):
        return None
    expected_risk = fmean([row["predicted"] for row in bins], [row["students"] for row in bins])
    noise = 2 * RISK_STANDARD_DEVIATION / snapshot.students.height**0.5
    if fmean(risks) - expected_risk < max(MAX_MEAN_RISK_EXCESS, noise):
        return None
    return (
        f"its total or recent clicks per student are {min(ratios):.0%} of the training courses'"
        f" lowest, and its mean risk is {fmean(risks):.0%} against {expected_risk:.0%}."
        " Import its whole log, or train a model on courses like it."
    )
