"""Simulated learners in a constraint-solving applet, with planted habits that overlap."""

import csv
import io
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, islice

from tellwhy.tutoring.hints.summaries import HabitFeature

COURSE, START_TIME = "applet", datetime(2026, 3, 2, 9, tzinfo=UTC)
# Each activity's relative frequency, and the median pause after it in seconds.
ACTIVITY_DEFAULTS = {
    "fine_step": (30, 2.0),
    "arc_click": (14, 4.0),
    "auto_solve": (10, 5.0),
    "stop": (8, 3.0),
    "domain_split": (16, 6.0),
    "backtrack": (14, 3.0),
    "reset": (8, 4.0),
}
# Whether each habit is higher in the high-gain group.
PLANTED_HABITS: dict[HabitFeature, bool] = {
    ("arc_click", "share"): True,
    ("auto_solve", "share"): False,
    ("reset", "share"): False,
    ("fine_step", "pause"): True,
    ("backtrack", "pause"): True,
}
HABIT_SD, PACE_SD, PAUSE_SD = 0.35, 0.2, 0.6  # log scale; the last is within a learner


@dataclass
class SimulatedLearner:
    student: str
    high: bool
    habits: dict[HabitFeature, float]
    pre_test: int
    post_test: int
    length: int
    rng: random.Random

    def generate_actions(self) -> Iterator[dict[str, str]]:
        """Yield request bodies for the action route indefinitely, from the current `habits`."""
        time = START_TIME
        for number in count(1):
            weights = [self.habits[activity, "share"] for activity in ACTIVITY_DEFAULTS]
            (activity,) = self.rng.choices(list(ACTIVITY_DEFAULTS), weights)
            yield {"id": str(number), "activity": activity, "time": time.isoformat()}
            pause = self.habits[activity, "pause"] * self.rng.lognormvariate(0, PAUSE_SD)
            time += timedelta(milliseconds=round(1000 * pause))


def generate_learners(
    learner_count: int,
    seed: int = 0,
    separation: float = 1.5,
    effect: float = 0.25,
    length: int = 200,
) -> list[SimulatedLearner]:
    """Return learners in two groups, each learner with a pace that is unrelated to gain.

    The groups differ by `separation` standard deviations in each planted habit, and by `effect` in
    normalised gain.
    """
    learners = []
    for index in range(1, learner_count + 1):
        rng = random.Random(f"{seed}/{index}")
        high, pace = rng.random() < 0.5, rng.gauss(0, PACE_SD)
        habits: dict[HabitFeature, float] = {}
        for activity, (weight, pause) in ACTIVITY_DEFAULTS.items():
            habits |= {(activity, "share"): weight, (activity, "pause"): pause * math.exp(pace)}
        for habit in habits:
            shift = 0.5 if PLANTED_HABITS.get(habit) == high else -0.5
            mean = shift * separation if habit in PLANTED_HABITS else 0
            habits[habit] *= math.exp(HABIT_SD * rng.gauss(mean, 1))
        pre_test = rng.randint(20, 60)
        gain = min(max(rng.gauss(0.3 + effect * high, 0.15), 0), 1)
        post_test = round(pre_test + gain * (100 - pre_test))
        student, log_length = f"s{index:03}", round(length * rng.uniform(0.7, 1.3))
        learners.append(
            SimulatedLearner(student, high, habits, pre_test, post_test, log_length, rng)
        )
    return learners


def build_import_files(learners: list[SimulatedLearner]) -> dict[str, str]:
    """Return the contents of an import of the learners' logs and tests, by file name."""
    events = [
        (COURSE, learner.student, action["activity"], action["time"])
        for learner in learners
        for action in islice(learner.generate_actions(), learner.length)
    ]
    tests = [(COURSE, learner.student, learner.pre_test, learner.post_test) for learner in learners]
    courses = [(COURSE, START_TIME.date(), 1)]
    return {
        "courses.csv": _format_csv("course starts_on length_days", courses),
        "enrolments.csv": _format_csv("course student pre_test post_test", tests),
        "events.csv": _format_csv("course student activity time", events),
        "profile.json": '{"synthetic": true, "clock": "action"}',
    }


def _format_csv(header: str, rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header.split(), *rows])
    return text.getvalue()
