"""Summarise a course's records, and compare them with those of a model's training courses."""

from collections.abc import Callable, Sequence

import polars as pl

from tellwhy.datasets.missing_data.completeness import has_due_work
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.models.card import InputProfile

MAX_UNKNOWN_ACTIVITY_RATIO = 0.5
MIN_CLICK_RATIO = 0.1
GRACE_DAYS = 7

INPUT_COLUMNS: dict[str, Callable[[Snapshot], pl.Series]] = {
    "activity logs": lambda snapshot: snapshot.events["day"],
    "times of day": lambda snapshot: snapshot.events["time"],
    "which items were opened": lambda snapshot: snapshot.events["resource"],
    "submissions": lambda snapshot: snapshot.submissions["submitted_day"],
    "marks": lambda snapshot: snapshot.submissions["score"],
    "due dates": lambda snapshot: snapshot.assessments["due_day"],
    "assessment weights": lambda snapshot: snapshot.assessments["weight"],
    "enrolment dates": lambda snapshot: snapshot.students["joined_day"],
}


def describe_inputs(snapshot: Snapshot) -> InputProfile:
    return InputProfile(
        clock=snapshot.clock,
        activities=snapshot.events["activity"].unique().sort().to_list(),
        least_clicks=_count_clicks(snapshot.events) / max(snapshot.students.height, 1),
        unavailable=[
            name for name, column in INPUT_COLUMNS.items() if column(snapshot).is_null().all()
        ],
        min_coverage=snapshot.completeness.coverage,
    )


def combine_inputs(courses: Sequence[InputProfile]) -> InputProfile:
    return InputProfile(
        clock=courses[0].clock,
        activities=sorted({activity for course in courses for activity in course.activities}),
        least_clicks=min(course.least_clicks for course in courses),
        unavailable=[name for name in INPUT_COLUMNS if all(name in c.unavailable for c in courses)],
        min_coverage={
            name: min(c.min_coverage[name] for c in courses if name in c.min_coverage)
            for name in sorted({name for course in courses for name in course.min_coverage})
        },
    )


def find_incompatibility(inputs: InputProfile, snapshot: Snapshot) -> str | None:
    """Return why a model trained on `inputs` cannot score `snapshot`, and the fix; or None."""
    course, day, clicks = snapshot.course, snapshot.as_of_day, _count_clicks(snapshot.events)
    if snapshot.clock != inputs.clock:
        return (
            f"The model's `clock` is {inputs.clock!r}, but that of {course} is {snapshot.clock!r}. "
            "Train a model on courses with the same `clock`."
        )
    if clicks < MIN_CLICK_RATIO * inputs.least_clicks * snapshot.students.height:
        return (
            f"{course} has {clicks / snapshot.students.height:.1f} clicks per student by day "
            f"{day}, but the minimum of the training courses is {inputs.least_clicks:.1f}. "
            "Import its whole log and check its start date, or train a model on similar courses."
        )
    unknown_events = snapshot.events.filter(~pl.col("activity").is_in(inputs.activities))
    if inputs.activities and _count_clicks(unknown_events) > MAX_UNKNOWN_ACTIVITY_RATIO * clicks:
        names = unknown_events["activity"].value_counts(sort=True)["activity"].head(5)
        return (
            f"{_count_clicks(unknown_events) / clicks:.0%} of the clicks in {course} are on "
            f"activities that the model has not seen, such as {', '.join(names)}. Map them to the "
            "dataset's vocabulary, or train a model on similar courses."
        )
    overdue = has_due_work(snapshot, GRACE_DAYS)
    if overdue and snapshot.submissions.is_empty() and "submissions" not in inputs.unavailable:
        return (
            f"{course} has assessments due by day {day - GRACE_DAYS} but no submissions, and the "
            "model uses submissions. Import its submissions."
        )
    return None


def _count_clicks(events: pl.DataFrame) -> float:
    return float(events["count"].cast(pl.Int64).sum())
