"""Synthetic courses with and without a planted shift, and a model's features of them."""

from datetime import date

import numpy as np
import polars as pl

from tellwhy.datasets import snapshot
from tellwhy.datasets.synthetic import PROFILE, course, population
from tellwhy.datasets.tables import TABLES
from tellwhy.jobs.progress import Progress
from tellwhy.models.arrays import to_array
from tellwhy.models.matrices import matrix_of
from tellwhy.models.recipe import Recipe
from tellwhy.models.training.feature_source import LocalFeatureSource
from tellwhy.models.training.pipeline import train_model
from tellwhy.monitoring import inputs

DAY, LENGTH_DAYS = 41, 56
TOOLS = ("forum", "video", "quiz")
WINDOWS = inputs.list_activity_windows(course.ACTIVITIES)


def drop_tool_events(events, tool, first_day):
    return events.filter((pl.col("activity") != tool) | (pl.col("day") < first_day))


def sample_visits(rng, events, keep_rate):
    """Keep each student's day of activity with probability `keep_rate`."""
    visits = events.select("student", "day").unique(maintain_order=True)
    retained = visits.filter(rng.random(visits.height) < keep_rate)
    return events.join(retained, ["student", "day"], "semi")


SHIFTS = {
    "none": lambda rng, events: events,
    "tool never logs": lambda rng, events: drop_tool_events(events, rng.choice(TOOLS), 0),
    "tool stops on day 21": lambda rng, events: drop_tool_events(events, rng.choice(TOOLS), 21),
    "half of the visits are lost": lambda rng, events: sample_visits(rng, events, 0.5),
}


def simulate_tables(rng, name, student_count, variation=0.0):
    """Simulate a course. `variation` is the largest share by which its activity is lower."""
    cohort = population.draw_cohort(rng, student_count, first_number=int(rng.integers(10**9)))
    tables = course.simulate_course(rng, cohort, name, date(2024, 1, 8), LENGTH_DAYS)
    tables["events"] = sample_visits(rng, tables["events"], 1 - rng.uniform(0, variation))
    return {table: TABLES[table].conform(frame) for table, frame in tables.items()}


def take_snapshot(tables):
    return snapshot.take(tables, tables["courses"]["course"].to_list(), DAY, PROFILE)[0]


def append_clicks(rows, features, events):
    """Return the columns that monitoring compares: `features` of `rows`, then recent clicks."""
    students = rows["student"].to_list()
    clicks = inputs.count_recent_clicks(events.lazy(), students, WINDOWS, DAY, PROFILE)
    return np.hstack([to_array(rows, features), clicks])


def train_on_courses(rng, course_count, student_count, variation=0.0, **options):
    """Return a trained model's features, and their values in each training course."""
    names = [f"training-{index}" for index in range(course_count)]
    tables = {name: simulate_tables(rng, name, student_count, variation) for name in names}
    snapshots = {name: take_snapshot(tables[name]) for name in names}
    source = LocalFeatureSource(PROFILE, lambda courses: [snapshots[name] for name in courses])
    recipe = Recipe(dataset="d", as_of_day=DAY, train_courses=names, target="outcome", **options)
    enrolments = pl.concat(tables[name]["enrolments"] for name in names)
    result = train_model("m", recipe, enrolments, source, Progress(lambda stage, fraction: None))
    features = [f for f in result.model.final_features if inputs.is_testable_feature(f.name)]
    return features, [
        append_clicks(result.rows.filter(course=name), features, snapshots[name].events)
        for name in names
    ]


def simulate_feature_values(rng, features, student_count, shifts, variation=0.0):
    """Return the values of `features` in one new course, under each of `shifts`."""
    tables = simulate_tables(rng, "new", student_count, variation)
    snapshots = [
        take_snapshot(tables | {"events": SHIFTS[shift](rng, tables["events"])}) for shift in shifts
    ]
    matrices = matrix_of(snapshots, features).iter_slices(snapshots[0].students.height)
    return {
        shift: append_clicks(matrix, features, shifted.events)
        for shift, matrix, shifted in zip(shifts, matrices, snapshots, strict=True)
    }
