"""Calculators of the volume, recency and regularity of activity. All are monotone in clicks."""

from functools import partial

import numpy as np
import polars as pl

from tellwhy.features.families.expert.course_arrays import CourseArrays, DailyClicks
from tellwhy.features.families.expert.registry import (
    INCREASES_RISK,
    Values,
    divide_or_nan,
    register_feature,
)

register_click_feature = partial(register_feature, root="click", topic="activity")
register_date_feature = partial(register_feature, root="date", topic="activity")
register_breadth_feature = partial(register_feature, root="click", topic="breadth")


def _sum_recent_clicks(
    course: CourseArrays, active: DailyClicks | None, days: int | None
) -> Values:
    if active is None:
        return course.build_nan_column()
    return course.sum_by_student(active.row, active.clicks * course.is_recent(active.day, days))


def _count_recent_days(
    course: CourseArrays, active: DailyClicks | None, days: int | None
) -> Values:
    if active is None:
        return course.build_nan_column()
    return course.sum_by_student(active.row, course.is_recent(active.day, days))


@register_click_feature("clicks", "Number of clicks you made {days}", "clicks", "count")
def count_clicks(course: CourseArrays, days: int | None = None) -> Values:
    return _sum_recent_clicks(course, course.daily_clicks, days)


@register_date_feature(
    "active_days", "Number of days on which you were active {days}", "days", "count"
)
def count_active_days(course: CourseArrays, days: int | None = None) -> Values:
    return _count_recent_days(course, course.daily_clicks, days)


@register_click_feature(
    "clicks_before_start", "Number of clicks you made before the course began", "clicks", "count"
)
def count_clicks_before_start(course: CourseArrays) -> Values:
    row, day, clicks = course.daily_clicks
    return course.sum_by_student(row, clicks * (day < 0))


@register_date_feature(
    "days_since_active",
    "Number of days you have now gone without any activity",
    "days",
    "recency",
    direction=INCREASES_RISK,
)
def count_days_since_active(course: CourseArrays) -> Values:
    """Count from day 0 at the earliest."""
    row, day, _ = course.daily_clicks
    return course.as_of_day - course.find_student_max(row, day, initial=-1)


@register_date_feature(
    "longest_break",
    "Longest run of days without activity since the course began",
    "days",
    "longest run",
    direction=INCREASES_RISK,
)
def compute_longest_inactivity(course: CourseArrays) -> Values:
    row, day, _ = (values[course.daily_clicks.day >= 0] for values in course.daily_clicks)
    previous = np.where(np.diff(row, prepend=-1) == 0, np.roll(day, 1), -1)
    longest_gap = course.find_student_max(row, day - previous - 1, initial=0)
    return np.maximum(longest_gap, count_days_since_active(course))


def _count_weekly_days(course: CourseArrays) -> np.ndarray:
    """Return students x weeks of active days, in whole weeks counted back from `as_of_day`."""
    weeks, week = (course.as_of_day + 1) // 7, (course.as_of_day - course.daily_clicks.day) // 7
    cells = (course.daily_clicks.row * weeks + week)[week < weeks]
    counts = np.bincount(cells, minlength=course.student_count * weeks)
    return counts.reshape(course.student_count, weeks)


@register_date_feature("active_weeks", "Number of weeks in which you were active", "weeks", "count")
def count_active_weeks(course: CourseArrays) -> Values:
    return (_count_weekly_days(course) >= 1).sum(axis=1, dtype=float)


@register_date_feature(
    "steady_weeks",
    "Number of weeks in which you were active on three or more days",
    "weeks",
    "count, count",
)
def count_regular_weeks(course: CourseArrays) -> Values:
    return (_count_weekly_days(course) >= 3).sum(axis=1, dtype=float)


@register_breadth_feature(
    "activities_used", "Number of different activities you used {days}", "activities", "distinct"
)
def count_distinct_activities(course: CourseArrays, days: int | None = None) -> Values:
    return _count_recent_days(course, course.last_uses, days)


@register_click_feature(
    "clicks_on", "Number of clicks you made on {activity} {days}", "clicks", "count"
)
def count_activity_clicks(course: CourseArrays, activity: str, days: int | None = None) -> Values:
    return _sum_recent_clicks(course, course.get_activity_clicks(activity), days)


@register_date_feature(
    "days_using", "Number of days on which you used {activity} {days}", "days", "count"
)
def count_activity_days(course: CourseArrays, activity: str, days: int | None = None) -> Values:
    return _count_recent_days(course, course.get_activity_clicks(activity), days)


@register_breadth_feature(
    "items_opened", "Number of different course items you opened {days}", "items", "distinct"
)
def count_opened_items(course: CourseArrays, days: int | None = None) -> Values:
    return _count_items(course, course.is_recent(course.visits.last_day, days))


def _count_items(course: CourseArrays, counted: np.ndarray) -> Values:
    if not len(counted):
        return course.build_nan_column()
    return course.sum_by_student(course.visits.row, counted)


def _compute_item_coverage(course: CourseArrays, counted: np.ndarray, min_share: float) -> Values:
    """Return the percentage visited of the items that `min_share` of the class visited."""
    popular = np.bincount(course.visits.item, counted) >= min_share * course.student_count
    counts = _count_items(course, counted & popular[course.visits.item])
    return divide_or_nan(100 * counts, popular.sum())


@register_breadth_feature(
    "core_items_opened",
    "Share of the main course items that you opened {days} "
    "(those that at least half your class did)",
    "%",
    "distinct, share",
    is_relative=True,
)
def compute_core_item_coverage(course: CourseArrays, days: int | None = None) -> Values:
    return _compute_item_coverage(course, course.is_recent(course.visits.last_day, days), 0.5)


@register_breadth_feature(
    "popular_items_opened",
    "Share of the popular course items that you opened {days} "
    "(those that at least a quarter of your class did)",
    "%",
    "distinct, share",
    is_relative=True,
)
def compute_popular_item_coverage(course: CourseArrays, days: int | None = None) -> Values:
    return _compute_item_coverage(course, course.is_recent(course.visits.last_day, days), 0.25)


@register_breadth_feature(
    "new_items_opened",
    "Share of the newer course items that you have opened (popular ones your class reached {days})",
    "%",
    "distinct, share",
    is_relative=True,
)
def compute_new_item_coverage(course: CourseArrays, days: int) -> Values:
    is_new = course.is_recent(course.visits.median_first_day, days)
    return _compute_item_coverage(course, is_new, 0.15)


def _sum_measure(course: CourseArrays, measure: str, activity: str | None = None) -> Values:
    if measure not in course.events.columns or course.events[measure].is_null().all():
        return course.build_nan_column()
    values = course.events[measure].cast(pl.Float64).fill_null(0)
    if activity:
        values *= course.events["activity"] == activity
    return course.sum_by_student(course.events["row"].to_numpy(), values.to_numpy())


@register_click_feature("total", "Your total {measure}", "{measure}", "sum", direction=0)
def sum_measure(course: CourseArrays, measure: str) -> Values:
    return _sum_measure(course, measure)


@register_click_feature(
    "total_in", "Your total {measure} while using {activity}", "{measure}", "sum", direction=0
)
def sum_activity_measure(course: CourseArrays, measure: str, activity: str) -> Values:
    return _sum_measure(course, measure, activity)


@register_feature(
    "minutes_present",
    "Minutes from your first action to your last",
    "minutes",
    "difference",
    root="time",
    topic="activity",
)
def compute_duration_minutes(course: CourseArrays) -> Values:
    span = pl.col("time").max() - pl.col("time").min()
    spans = course.events.group_by("row").agg(span.dt.total_seconds())
    minutes = course.build_nan_column()
    minutes[spans["row"].to_numpy()] = spans["time"].to_numpy() / 60
    return minutes


@register_breadth_feature(
    "items_worked_on",
    "Number of course items on which you made at least {least} clicks",
    "items",
    "count, count",
)
def count_items_with_min_clicks(course: CourseArrays, min_clicks: int) -> Values:
    return _count_items(course, course.visits.clicks >= min_clicks)
