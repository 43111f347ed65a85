"""Synthetic finished and running courses, for the demo and tests."""

from collections import defaultdict
from datetime import date, timedelta
from math import ceil

import numpy as np
import polars as pl

from tellwhy.core.clock import get_utc_now
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.synthetic import course, degrees, population
from tellwhy.datasets.tables import TABLES, Tables

PROFILE = Profile(
    usable_attributes=["earlier_attempts"],
    words={"earlier_attempts": "number of earlier attempts"},
    fit_to_show=True,
    synthetic=True,
)
BREAK_DAYS = 28
MAX_PAST_RUNS = 6
# Degree terms are named by year, so a constant keeps them independent of the date.
LAST_DEGREE_YEAR = 2026


def generate(
    students: int = 200,
    finished: int = 3,
    running: int = 1,
    *,
    length_days: int = 112,
    running_day: int = 55,
    seed: int = 0,
    today: date | None = None,
) -> Tables:
    """Return the tables of courses `SYN-1`, `SYN-2`, ... of `students` each, finished ones first.

    Each finished course had students of its own, and the running ones share theirs. A running
    course's last complete day, yesterday, is `running_day`. Finished courses follow one another,
    or run in parallel if there are more than `MAX_PAST_RUNS`. Only `starts_on` and `time`
    depend on `today`.
    """
    rng = np.random.default_rng(seed)
    latest_start = (today or get_utc_now().date()) - timedelta(running_day + 1)
    parallel_count = max(ceil(finished / MAX_PAST_RUNS), 1)
    parts: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
    for index in range(finished + running):
        runs_ago = max(ceil((finished - index) / parallel_count), 0)
        days_ago = runs_ago * (length_days + BREAK_DAYS)
        starts_on = latest_start - timedelta(days_ago)
        records = {}
        if index <= finished:
            cohort = population.draw_cohort(rng, students, first_number=index * students + 1)
            year = LAST_DEGREE_YEAR - days_ago // 365
            records = degrees.simulate_degrees(rng, cohort, year, is_finished=runs_ago > 0)
        tables = course.simulate_course(rng, cohort, f"SYN-{index + 1}", starts_on, length_days)
        if not runs_ago:
            tables = course.truncate_course(tables, running_day)
        for name, frame in (tables | records).items():
            parts[name].append(frame)
    return {name: TABLES[name].conform(pl.concat(frames)) for name, frames in parts.items()}
