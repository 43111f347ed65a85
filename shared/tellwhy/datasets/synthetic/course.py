"""Simulates a course. Effort drifts weekly, and determines events, submissions and outcomes."""

from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl

from tellwhy.datasets.synthetic.population import Floats, SyntheticCohort
from tellwhy.datasets.tables import Tables

ACTIVITIES = ["homepage", "content", "video", "quiz", "forum", "assignment"]
# Transition probabilities from each activity (rows) to the next (columns). Well-prepared students
# tend to follow them, and the others `RANDOM_TRANSITIONS`.
ORDERED_TRANSITIONS = np.array(
    [
        [0.02, 0.60, 0.10, 0.08, 0.12, 0.08],
        [0.04, 0.25, 0.50, 0.11, 0.05, 0.05],
        [0.04, 0.20, 0.16, 0.50, 0.05, 0.05],
        [0.08, 0.40, 0.07, 0.20, 0.15, 0.10],
        [0.10, 0.35, 0.10, 0.05, 0.35, 0.05],
        [0.10, 0.45, 0.10, 0.05, 0.15, 0.15],
    ]
)
RANDOM_TRANSITIONS = np.array([0.22, 0.24, 0.14, 0.18, 0.08, 0.14])
PAUSE_SECONDS = np.array([15, 150, 300, 120, 80, 100])
# Relative activity by day of the course week. Calendar weekdays would tie the rows to the date.
WEEKDAY_WEIGHTS = np.array([1.2, 1.15, 1.1, 1.05, 0.85, 0.65, 1.0])
PASS_MARK = 50


def simulate_course(
    rng: np.random.Generator, cohort: SyntheticCohort, name: str, starts_on: date, length_days: int
) -> Tables:
    size = len(cohort)
    effort = _simulate_effort(rng, cohort, length_days)
    assessments = _schedule_assessments(length_days)
    joined_day = np.where(
        rng.random(size) < 0.04, rng.integers(1, 6, size), -rng.integers(1, 40, size)
    )
    quits = rng.random(effort.shape) < np.exp(-7.3 - 1.1 * effort)
    quits[:, :7] = False
    left_day = np.where(quits.any(axis=1), quits.argmax(axis=1), length_days)
    days = np.arange(length_days)
    present = (days >= joined_day[:, None]) & (days < left_day[:, None])

    final_score = 52 + 12 * effort.mean(axis=1) + 4 * cohort.ability + rng.normal(0, 12, size)
    has_completed = left_day == length_days
    enrolments = pl.DataFrame(
        {
            "student": cohort.ids,
            "joined_day": joined_day,
            "left_day": pl.Series(left_day).replace(length_days, None),
            "score": pl.Series(
                np.where(has_completed, final_score.clip(0, 100).round(1), np.nan)
            ).fill_nan(None),
        }
    ).with_columns(
        *cohort.attributes,
        outcome=pl.when(pl.col("score") >= PASS_MARK)
        .then(pl.lit("pass"))
        .otherwise(pl.lit("fail")),
    )
    tables = {
        "courses": pl.DataFrame(
            {"starts_on": [starts_on], "length_days": [length_days], "timezone": ["UTC"]}
        ),
        "enrolments": enrolments,
        "events": _simulate_events(rng, cohort, effort, present, assessments, starts_on),
        "assessments": assessments,
        "submissions": _simulate_submissions(rng, cohort, effort, left_day, assessments),
    }
    return {table: frame.with_columns(course=pl.lit(name)) for table, frame in tables.items()}


def truncate_course(tables: Tables, day: int) -> Tables:
    """Return the `tables` as recorded at the end of `day`."""
    has_left, is_graded = pl.col("left_day") <= day, pl.col("graded_day") <= day
    return tables | {
        "enrolments": tables["enrolments"].with_columns(
            pl.when(has_left).then(pl.col("left_day", "outcome", "score"))
        ),
        "events": tables["events"].filter(pl.col("day") <= day),
        "submissions": tables["submissions"]
        .filter(pl.col("submitted_day") <= day)
        .with_columns(pl.when(is_graded).then(pl.col("score", "graded_day"))),
    }


def _simulate_effort(rng: np.random.Generator, cohort: SyntheticCohort, length_days: int) -> Floats:
    """Return a students-by-days array: diligence plus a random walk with weekly steps."""
    steps = rng.normal(0, 0.17, (len(cohort), length_days // 7 + 1))
    weekly = 0.9 * cohort.diligence[:, None] + steps.cumsum(axis=1)
    return weekly.repeat(7, axis=1)[:, :length_days]


def _schedule_assessments(length_days: int) -> pl.DataFrame:
    """Return alternating quizzes and assignments, one due every ten days."""
    due = np.arange(9, max(length_days - 3, 10), 10)
    kinds = np.resize(["quiz", "assignment"], len(due))
    weights = np.where(kinds == "quiz", 1, 3)
    return pl.DataFrame(
        {
            "assessment": [f"{kind} {index // 2 + 1}" for index, kind in enumerate(kinds)],
            "kind": kinds,
            "due_day": due,
            "weight": (100 * weights / weights.sum()).round(1),
        }
    )


def _simulate_events(
    rng: np.random.Generator,
    cohort: SyntheticCohort,
    effort: Floats,
    present: np.ndarray,
    assessments: pl.DataFrame,
    starts_on: date,
) -> pl.DataFrame:
    """Draw visits from a Poisson process, each a Markov chain of timed actions."""
    days = np.arange(effort.shape[1])
    near_deadline = np.isin(days, assessments["due_day"].to_numpy()[:, None] - np.arange(2))
    day_weights = WEEKDAY_WEIGHTS[days % 7] * np.where(near_deadline, 1.5, 1)
    visits = rng.poisson(0.45 * np.exp(0.7 * effort.clip(max=2)) * day_weights * present)
    student, day = (index.ravel().repeat(visits.ravel()) for index in np.indices(visits.shape))

    order_probability = 1 / (1 + np.exp(-1.2 * cohort.preparedness - 0.6 * cohort.ability))
    activity = np.zeros(len(student), dtype=np.int64)
    second = rng.triangular(7, 19, 22, len(student)) * 3600
    steps = []
    while len(student):
        steps.append(np.stack([student, day, activity, second.clip(max=86_399).astype(np.int64)]))
        pause = PAUSE_SECONDS[activity] * rng.lognormal(0.3 * cohort.ability[student], 0.5)
        in_order = rng.random(len(student)) < order_probability[student]
        probabilities = np.where(
            in_order[:, None], ORDERED_TRANSITIONS[activity], RANDOM_TRANSITIONS
        )
        activity = (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(student), 1))).sum(
            axis=1
        )
        continues = rng.random(len(student)) < 0.7 + 0.02 * effort[student, day].clip(-3, 3)
        second = second + 1 + pause
        student, day, activity, second = (
            part[continues] for part in (student, day, activity, second)
        )

    student, day, activity, second = np.hstack(steps)
    week = (day // 7 + 2 - rng.geometric(0.7, len(day))).clip(min=1)
    start = datetime.combine(starts_on, time(), UTC)
    return (
        pl.DataFrame(
            {
                "student": cohort.ids.gather(student),
                "activity": pl.Series(ACTIVITIES).gather(activity),
                "day": day,
                "second": day * 86_400 + second,
                "item": np.where(activity == 0, 1, 3 * week - rng.integers(0, 3, len(day))),
            }
        )
        .sort("second", "student", maintain_order=True)
        .select(
            "student",
            "activity",
            "day",
            time=start + pl.duration(seconds="second"),
            resource=pl.format("{} {}", "activity", "item"),
            count=1,
        )
    )


def _simulate_submissions(
    rng: np.random.Generator,
    cohort: SyntheticCohort,
    effort: Floats,
    left_day: np.ndarray,
    assessments: pl.DataFrame,
) -> pl.DataFrame:
    due = assessments["due_day"].to_numpy().clip(max=effort.shape[1] - 1)
    effort = effort[:, due]
    submitted = (due + np.rint(rng.normal(-1.2 - 0.7 * effort, 1.5))).astype(np.int64)
    is_submitted = (rng.logistic(size=effort.shape) < 2.6 + 1.1 * effort) & (
        submitted < left_day[:, None]
    )
    difficulty = rng.normal(0, 4, len(due))
    score = rng.normal(68 + 8 * cohort.ability[:, None] + 5 * effort - difficulty, 9)
    student, assessment = is_submitted.nonzero()
    marking_days = np.where(assessments["kind"].to_numpy() == "quiz", 0, 7)
    return pl.DataFrame(
        {
            "student": cohort.ids.gather(student),
            "assessment": assessments["assessment"].gather(assessment),
            "submitted_day": submitted[is_submitted],
            "score": score[is_submitted].clip(0, 100).round(),
            "graded_day": (submitted + marking_days)[is_submitted],
        }
    )
