"""Derives assessments from activities and grade items, and students' submission times."""

import polars as pl

from tellwhy.integrations.connectors.moodle.queries import Rows
from tellwhy.integrations.connectors.moodle.roster import ENROLMENT_KEY, build_unique_name

ACTIVITY_KEY = ["course", "module", "instance"]
ASSIGN, QUIZ = pl.lit("assign").alias("module"), pl.lit("quiz").alias("module")

_KINDS = {"assign": "assignment", "turnitintooltwo": "assignment", "workshop": "assignment"}


def derive_submission_times(rows: Rows, students: pl.DataFrame) -> pl.DataFrame:
    """Return each student's first `submitted_time` per activity, or that of their team."""
    teams = rows["assignments"].filter(pl.col("team") != 0).select("course", "instance", "grouping")
    submissions = rows["assignment_submissions"]
    # Grouping 0 stands for all groups of the course.
    all_groups = rows["groups"].select("course", "group_id", grouping=pl.lit(0, pl.Int64))
    memberships = (
        teams.join(pl.concat([rows["groupings"], all_groups]), ["course", "grouping"])
        .join(rows["members"], ["course", "group_id"])
        .select("instance", "user", "group_id")
        .unique()
        .filter(pl.len().over("instance", "user") == 1)
    )
    # Moodle puts a student who has no group, or several, into the default team 0.
    team_submissions = (
        teams.join(students.select(ENROLMENT_KEY), "course")
        .join(memberships, ["instance", "user"], "left")
        .with_columns(pl.col("group_id").fill_null(0))
        .join(submissions.filter(user=0).drop("course", "user"), ["instance", "group_id"])
    )
    parts = [
        submissions.join(teams, "instance", "anti").with_columns(ASSIGN),
        team_submissions.with_columns(ASSIGN),
        rows["quiz_attempts"].with_columns(QUIZ),
    ]
    return (
        pl.concat(parts, how="diagonal")
        .filter(pl.col("time") > 0)
        .join(students, ENROLMENT_KEY, "semi")
        .group_by(*ACTIVITY_KEY, "user")
        .agg(submitted_time=pl.min("time"))
    )


def derive_assessments(rows: Rows, submission_times: pl.DataFrame) -> pl.DataFrame:
    """Return one row per assignment, quiz and other grade item.

    `is_online` marks work that students submit in Moodle. Only that has a `due_time`.
    """
    activities = pl.concat(
        [rows["assignments"].with_columns(ASSIGN), rows["quizzes"].with_columns(QUIZ)],
        how="diagonal",
    ).join(rows["modules"], ACTIVITY_KEY, "left")
    items = _add_weights(rows["items"]).filter(pl.col("item_type").is_in(["mod", "manual"]))
    # An activity's further items are learning outcomes.
    has_activity = pl.col("module").is_in(["assign", "quiz"]).fill_null(False)
    items = items.select(*ACTIVITY_KEY, "item", "item_number", "name", "weight")
    activity_items = items.filter(has_activity, item_number=0).unique(ACTIVITY_KEY).drop("name")
    submitted = submission_times.group_by(ACTIVITY_KEY).agg(submission_count=pl.len())
    graded = rows["grades"].group_by("item").agg(grade_count=pl.len())
    is_used = pl.any_horizontal(pl.col("submission_count", "grade_count").is_not_null())
    activities = (
        activities.join(activity_items, ACTIVITY_KEY, "left")
        .join(submitted, ACTIVITY_KEY, "left")
        .join(graded, "item", "left")
        .filter(pl.col("deleting").ne_missing(1), pl.col("visible").ne_missing(0) | is_used)
        .with_columns(is_online=pl.col("offline").fill_null(0) == 0)
    )
    other_items = items.filter(~has_activity).with_columns(is_online=False)
    label = pl.coalesce(pl.format("item {}", "item"), pl.format("{} {}", "module", "instance"))
    return (
        pl.concat([activities, other_items], how="diagonal")
        .sort("item", "module", "instance", nulls_last=True)
        .with_columns(label=label)
        .select(
            *ACTIVITY_KEY,
            "item",
            "weight",
            "availability",
            "is_online",
            assessment=build_unique_name("label"),
            kind=pl.col("module").replace(_KINDS).fill_null("manual"),
            due_time=pl.when("is_online", pl.col("due_time") > 0).then("due_time"),
        )
    )


def _add_weights(items: pl.DataFrame) -> pl.DataFrame:
    """Add `weight`, an item's percentage of the course total. All categories count as top-level.

    The aggregation is inferred: under any but a weighted mean, `coefficient` is a 0 or 1 flag.
    """
    is_category = pl.col("item_type") == "category"
    # The `instance` of a category's or course's total is its category.
    categories = items.filter(is_category).select(category="instance", parent_item="item")
    items = items.filter(pl.col("item_type") != "course").join(categories, "category", "left")
    siblings = ["course", "parent_item"]
    coefficient, natural_weight = pl.col("coefficient"), pl.col("natural_weight")
    items = items.with_columns(
        basis=pl.when((~coefficient.is_in([0.0, 1.0])).any().over(siblings))
        .then(coefficient)
        .when((natural_weight > 0).any().over(siblings))
        .then(natural_weight)
        .otherwise(pl.col("grade_max") - pl.col("grade_min"))
    )
    share = (pl.col("basis") / pl.sum("basis").over(siblings)).fill_nan(0)
    items = items.with_columns(share=share)
    parents = items.filter(is_category).select(parent_item="item", parent_share="share")
    weight = 100 * pl.col("share") * pl.col("parent_share").fill_null(1)
    return items.join(parents, "parent_item", "left").with_columns(weight=weight.round(4))
