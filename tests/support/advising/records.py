"""Builders of small degree and course timelines from lists of rows."""

import numpy as np
import polars as pl

from tellwhy.advising.timelines.terms import build_term_timelines
from tellwhy.advising.timelines.weeks import build_week_timelines
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.tables import TABLES

GPA_TRAJECTORIES = [
    [3.7, 3.7, 3.7, 3.7, 3.7, 3.7],
    [3.2, 2.8, 2.4, 2.0, 1.6, 1.2],
    [1.4, 1.8, 2.2, 2.6, 3.0, 3.4],
    [0.8, 0.8, 0.8, 0.8, 0.8, 0.8],
    [2.6, 1.2, 1.2, 2.6, 3.4, 3.4],
]


def build_table(name, rows):
    rows = list(rows)
    frame = pl.from_dicts(rows, infer_schema_length=None) if rows else TABLES[name].create_empty()
    return TABLES[name].conform(frame)


def format_semester(index):
    """Return main term number `index`: 2010-fall, 2011-spring, 2011-fall ..."""
    return f"{2010 + (index + 1) // 2}-{'spring' if index % 2 else 'fall'}"


def build_degree_timelines(terms, students=(), grades=()):
    return build_term_timelines(
        build_table("students", students),
        build_table("terms", terms),
        build_table("grades", grades),
        {},
    )


def build_course_timelines(enrolments, events=(), submissions=(), last_day=55, finished=True):
    def build_course_table(name, rows):
        return build_table(name, [{"course": "C", **row} for row in rows])

    return build_week_timelines(
        "C",
        build_course_table("enrolments", enrolments),
        build_course_table("events", events),
        build_course_table("submissions", submissions),
        last_day,
        finished,
        Profile(),
    )


def generate_groups(groups, size=300, seed=0, noise_sd=0.12, noisy_credits=False):
    """Return noisy copies of `GPA_TRAJECTORIES`, with varied starts, lengths and gaps."""
    rng = np.random.default_rng([groups, seed])
    students, terms = [], []
    for n in range(size):
        student, group, start = f"s{n:03}", n % groups, int(rng.integers(4))
        students.append(
            {
                "student": student,
                "outcome": None if n % 101 == 100 else ["pass", "fail"][n % 7 % 2],
                "group": float(group),
                "site": "AB"[n % 4 // 3],
            }
        )
        terms += [
            {
                "student": student,
                "term": format_semester(start + step),
                "gpa": gpa + rng.normal(0, noise_sd),
                "credits": float(rng.integers(12, 17)) if noisy_credits else 15.0,
            }
            for step, gpa in enumerate(GPA_TRAJECTORIES[group][: rng.choice([2, 4, 6, 6, 6])])
            if step < 2 or rng.random() > 0.1
        ]
    return students, terms
