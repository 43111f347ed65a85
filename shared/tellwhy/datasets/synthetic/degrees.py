"""Synthetic degree records: terms, grades and advisors."""

import numpy as np
import polars as pl

from tellwhy.datasets.synthetic.population import SyntheticCohort
from tellwhy.datasets.tables import Tables

PROGRAMMES = {"Biology": "BIO", "Computing": "CMP", "Economics": "ECO", "History": "HIS"}
LETTERS = ["F", "D", "C", "B", "A"]
TERM_COUNT, COURSES_PER_TERM, CREDITS_PER_COURSE, CASELOAD_SIZE = 8, 5, 3, 40


def simulate_degrees(
    rng: np.random.Generator, cohort: SyntheticCohort, year: int, *, is_finished: bool
) -> Tables:
    """Simulate two terms a year up to `year`. Outcomes are null unless `is_finished`."""
    size, shape = len(cohort), (len(cohort), TERM_COUNT, COURSES_PER_TERM)
    term = np.arange(TERM_COUNT)
    trend = rng.choice([-0.22, 0, 0.15], (size, 1), p=[0.2, 0.6, 0.2]) * (term - 2)
    setback = -1.3 * (rng.random((size, TERM_COUNT)) < 0.04)
    standing = 2.7 + (0.45 * cohort.ability + 0.3 * cohort.diligence)[:, None] + trend + setback
    points = np.rint(rng.normal(standing[:, :, None], 0.6, shape)).clip(0, 4).astype(np.int64)

    drops_out = rng.logistic(size=standing.shape) > 1.8 * standing - 1.4
    completed = np.where(drops_out.any(axis=1), drops_out.argmax(axis=1) + 1, TERM_COUNT)
    attended = completed if is_finished else rng.integers(2, TERM_COUNT - 1, size)
    load = rng.choice([3, 4, 5], (size, TERM_COUNT, 1), p=[0.1, 0.4, 0.5])
    taken = (term < attended[:, None])[:, :, None] & (np.arange(COURSES_PER_TERM) < load)
    taken[:, 1:-1] &= rng.random((size, TERM_COUNT - 2, 1)) > 0.03  # a leave of absence
    student, term_index, slot = taken.nonzero()
    ungraded = (slot > 0) & (rng.random(len(student)) < 0.04)

    first_term = 2 * year - (TERM_COUNT if is_finished else attended[student])
    season = (pl.col("half_years") % 2).replace_strict({0: "spring", 1: "fall"})
    rows = pl.DataFrame(
        {
            "student": cohort.ids.gather(student),
            "programme": rng.choice(list(PROGRAMMES), size)[student],
            "half_years": first_term + term_index,
            "level": (term_index // 2 + 1 - (rng.random(len(student)) < 0.25)).clip(min=1),
            "number": 10 * term_index + slot + 1,
            "points": pl.Series(np.where(ungraded, np.nan, points[taken])).fill_nan(None),
            "grade": np.where(
                ungraded, np.where(points[taken] < 3, "W", "CR"), np.array(LETTERS)[points[taken]]
            ),
        }
    ).with_columns(
        term=pl.format("{}-{}", pl.col("half_years") // 2, season),
        course=pl.format(
            "{} {}",
            pl.col("programme").replace(PROGRAMMES),
            pl.col("level") * 100 + pl.col("number"),
        ),
    )
    terms = rows.group_by("student", "term", "programme", maintain_order=True).agg(
        gpa=pl.col("points").mean().round(2),
        credits=CREDITS_PER_COURSE * (pl.col("grade") != "W").sum(),
    )
    last_terms = terms.group_by("student", maintain_order=True).last()["term"]
    students = pl.DataFrame(
        {
            "student": cohort.ids,
            "name": [f"Synthetic student {number}" for number in cohort.numbers],
            "email": cohort.ids + "@example.org",
            "outcome": np.where(drops_out.any(axis=1), "fail", "pass"),
            "outcome_term": last_terms,
            "entry": rng.choice(["school", "transfer"], size, p=[0.8, 0.2]),
        }
    ).with_columns(pl.when(is_finished).then(pl.col("outcome", "outcome_term")))
    advisors = [f"a{index // CASELOAD_SIZE + 1:02}" for index in range(size)]
    return {
        "students": students,
        "terms": terms,
        "grades": rows.select("student", "term", "course", "level", "grade"),
        "advisees": pl.DataFrame({"advisor": advisors, "student": cohort.ids}),
    }
