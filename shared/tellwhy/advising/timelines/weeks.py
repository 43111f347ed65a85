"""Timelines by week within one course."""

from dataclasses import replace

import polars as pl

from tellwhy.advising.timelines.measures import WEEK_MEASURES, build_activity_measure
from tellwhy.advising.timelines.timelines import Timelines, get_attribute_column, index_measures
from tellwhy.datasets.activity_types import COMMON_ACTIVITIES, get_common_activity
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.tables import TABLES

MAX_ACTIVITIES = 12
MAX_WEEKS = 160


def build_week_timelines(
    course: str,
    enrolments: pl.DataFrame,
    events: pl.DataFrame,
    submissions: pl.DataFrame,
    last_day: int,
    finished: bool,
    profile: Profile,
) -> Timelines:
    """Build the timelines of one course, up to and including `last_day`.

    While a student is enrolled, a week without events has zero counts and a week without a graded
    submission has a null score. Weeks outside the enrolment are omitted.
    """
    extra_columns = TABLES["enrolments"].list_extra_columns(enrolments)
    attributes = [name for name in extra_columns if name != "name"]
    name_column = pl.col("name") if "name" in enrolments.columns else pl.lit(None, pl.String)
    students = (
        enrolments.sort("student")
        .select(
            *TABLES["enrolments"].schema,
            name_column.alias("name"),
            *(pl.col(name).alias(get_attribute_column(name)) for name in attributes),
        )
        .with_row_index("row")
    )
    last_day = min(last_day, 7 * MAX_WEEKS - 1)
    enrolled = students.select(
        "student",
        "row",
        first=pl.col("joined_day").fill_null(0).clip(0),
        last=pl.min_horizontal(pl.col("left_day") - 1, last_day),
    ).filter(pl.col("first") <= pl.col("last"))

    def filter_enrolled_days(table: pl.DataFrame, day: str) -> pl.DataFrame:
        is_enrolled = pl.col(day).is_between(pl.col("first"), pl.col("last"))
        rows = table.join(enrolled, on="student").filter(is_enrolled)
        return rows.with_columns(week=pl.col(day) // 7)

    clicks = filter_enrolled_days(events.select("student", "day", "activity", "count"), "day")
    types = {a: get_common_activity(a, profile.activities) for a in clicks["activity"].unique()}
    clicks = clicks.with_columns(pl.col("activity").replace(types))
    totals = clicks.group_by("activity").agg(pl.col("count").cast(pl.Int64).sum())
    top_activities = totals.sort("count", "activity", descending=[True, False]).head(MAX_ACTIVITIES)
    display_names = COMMON_ACTIVITIES | profile.words
    activities = {a: build_activity_measure(a, display_names) for a in top_activities["activity"]}
    count = pl.col("count").cast(pl.Float64)
    counts = {m.name: (count * (pl.col("activity") == a)).sum() for a, m in activities.items()}
    active_days = pl.col("day").n_unique().cast(pl.Float64)
    weekly_clicks = clicks.filter(count > 0).group_by("row", "week")
    activity = weekly_clicks.agg(**counts, actions=count.sum(), active_days=active_days)
    submissions = submissions.select("student", "submitted_day", "score")
    weekly_submissions = (
        filter_enrolled_days(submissions, "submitted_day")
        .group_by("row", "week")
        .agg(pl.col("score").mean(), submissions=pl.len().cast(pl.Float64))
    )
    # In a course with no events at all, or no submissions, those counts stay null.
    zero_filled = [
        *(activity.columns[2:] if activity.height else []),
        *["submissions"] * bool(weekly_submissions.height),
    ]
    week = pl.col("week")
    # A course of under a week, such as a lab, is one period that all its students share.
    is_full_week = (week * 7 >= pl.col("first")) & (week * 7 + min(6, last_day) <= pl.col("last"))
    weeks = pl.int_ranges(pl.col("first") // 7, pl.col("last") // 7 + 1, dtype=pl.Int32)
    periods = (
        enrolled.with_columns(week=weeks)
        .explode("week")
        .join(activity, on=["row", "week"], how="left")
        .join(weekly_submissions, on=["row", "week"], how="left")
        .with_columns(
            pl.col(zero_filled).fill_null(0),
            period=(week + 1).cast(pl.String),
            title=pl.format("week {}", week + 1),
            main=is_full_week,
            period_offset=week.cast(pl.Float64),
            step=pl.when(is_full_week).then(week),
        )
        .sort("row", "week")
        .drop("student", "first", "last", "week")
    )
    measures = index_measures(periods, [*WEEK_MEASURES.values(), *activities.values()])
    return Timelines(
        "week", students, attributes, periods, measures, display_names, course, finished
    )


def clear_exempt_weeks(
    timelines: Timelines, assessments: pl.DataFrame, extensions: pl.DataFrame, last_day: int
) -> Timelines:
    """Replace a count of 0 `submissions` with null where `extensions` explain it.

    That is in a week from which all of a student's due work was moved or excused, and in every
    week if none of their work is due by `last_day`.
    """
    own_days = extensions.select("student", "assessment", "due_day", has_extension=True)
    work = (
        timelines.students.select("student", "row")
        .join(own_days, "student", "semi")
        .join(assessments.select("assessment", class_due_day="due_day"), how="cross")
        .join(own_days, ["student", "assessment"], "left")
        .with_columns(due_day=pl.when("has_extension").then("due_day").otherwise("class_due_day"))
    )
    class_weeks, own_weeks = (
        work.filter(pl.col(day) <= last_day).select(
            "row", period_offset=(pl.col(day) // 7).cast(pl.Float64)
        )
        for day in ("class_due_day", "due_day")
    )
    key = ["row", "period_offset"]
    exempt_weeks = class_weeks.join(own_weeks, key, "anti").select(pl.struct(key)).to_series()
    exempt_rows = class_weeks.join(own_weeks, "row", "anti")["row"]
    is_exempt = pl.struct(key).is_in(exempt_weeks.implode())
    is_exempt |= pl.col("row").is_in(exempt_rows.implode())
    count = pl.col("submissions")
    periods = timelines.periods.with_columns(pl.when(~is_exempt | (count > 0)).then(count))
    return replace(timelines, periods=periods)
