"""Choose the expert calculators, and their arguments, that the training courses have data for."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.datasets.tables import TABLES

WINDOW_DAYS = (3, 7, 14, 28)
MAX_ACTIVITIES = 10
MAX_MEASURES = 10
MAX_ATTRIBUTE_VALUES = 12

CalculatorCalls = Iterator[tuple[str, dict[str, Any]]]


def plan_calls(snapshots: Sequence[Snapshot]) -> CalculatorCalls:
    for plan in (_plan_activity, _plan_submissions, _plan_background):
        yield from plan(snapshots)


def _plan_activity(snapshots: Sequence[Snapshot]) -> CalculatorCalls:
    activities = _find_most_frequent([s.events["activity"] for s in snapshots], MAX_ACTIVITIES)
    windows = [{"days": days} for days in WINDOW_DAYS if days <= snapshots[0].as_of_day + 1]
    totals = ["clicks", "activities_used"]
    if any(s.events["resource"].is_not_null().any() for s in snapshots):
        totals += ["items_opened", "core_items_opened", "popular_items_opened"]
        yield from (("items_worked_on", {"least": min_clicks}) for min_clicks in (5, 20))
    yield from ((name, {}) for name in totals)
    yield from (("clicks_on", {"activity": activity}) for activity in activities)

    measures = {
        name: None
        for s in snapshots
        for name in TABLES["events"].list_extra_columns(s.events)
        if s.events[name].dtype.is_numeric()
    }
    for measure in list(measures)[:MAX_MEASURES]:
        yield "total", {"measure": measure}
        if snapshots[0].clock == "action":
            yield from (("total_in", {"measure": measure, "activity": a}) for a in activities)

    if snapshots[0].clock == "action":
        yield "minutes_present", {}
        return
    names = ["active_days", "days_since_active", "longest_break", "active_weeks", "steady_weeks"]
    yield from ((name, {}) for name in [*names, "clicks_before_start"])
    for window in windows:
        yield from ((name, window) for name in [*totals, "active_days"])
        if "items_opened" in totals and window["days"] >= 7:
            yield "new_items_opened", window
    for activity in activities:
        yield "days_using", {"activity": activity}
        yield "days_using", {"activity": activity, "days": 14}


def _plan_submissions(snapshots: Sequence[Snapshot]) -> CalculatorCalls:
    if all(s.submissions.is_empty() for s in snapshots):
        return
    names = ["handed_in", "common_work_handed_in", "carried_over"]
    has_due_days = any(
        s.assessments["due_day"].count() or s.extensions["due_day"].count() for s in snapshots
    )
    if has_due_days:
        names += [
            "missed",
            "long_missed",
            "missed_unlike_class",
            "missed_by_rarity",
            "handed_in_lead",
            "deadlines_missed",
            "days_overdue",
            "days_to_spare",
            "handed_in_ahead",
        ]
    if any(s.submissions["score"].is_not_null().any() for s in snapshots):
        names += [
            "mean_score",
            "lowest_score",
            "highest_score",
            "latest_score",
            "score_lead",
            "scores_above_class_mean",
            "mean_score_standing",
            *["score_earned"] * has_due_days,
        ]
    yield from ((name, {}) for name in names)


def _plan_background(snapshots: Sequence[Snapshot]) -> CalculatorCalls:
    students = pl.concat([s.students for s in snapshots], how="diagonal_relaxed")
    if students["joined_day"].is_not_null().any():
        yield "enrolled_ahead", {}
    for column in students.drop("student", "joined_day"):
        if column.cast(pl.Float64, strict=False).null_count() == column.null_count():
            yield "attribute_value", {"attribute": column.name}
            continue
        for value in _find_most_frequent([column.cast(pl.String)], MAX_ATTRIBUTE_VALUES):
            yield "attribute_is", {"attribute": column.name, "value": value}


def _find_most_frequent(columns: Sequence[pl.Series], limit: int) -> list[str]:
    counts = pl.concat(column.drop_nulls().alias("value").value_counts() for column in columns)
    totals = counts.group_by("value").sum().filter(pl.col("count") >= MIN_GROUP_SIZE)
    return totals.sort("count", "value", descending=True)["value"].head(limit).to_list()
