"""The columns that the drift test compares: a model's features, and recent clicks by activity.

A model may have no feature of the activity that stopped logging, although its totals are affected.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from tellwhy.datasets.activity_types import get_common_activity
from tellwhy.datasets.profile import Profile
from tellwhy.features.families.expert.registry import CALCULATORS
from tellwhy.models.arrays import Floats

WINDOW_DAYS = (7, 14)
MAX_ACTIVITIES = 50


def is_testable_feature(name: str) -> bool:
    """Return False for a feature that is relative to the class, and so shifts for all at once."""
    calculator = CALCULATORS.get(name.split("__")[0])
    return not (calculator and calculator.is_relative)


def list_activity_windows(activities: Sequence[str]) -> list[tuple[str, int]]:
    return list(product(activities[:MAX_ACTIVITIES], WINDOW_DAYS))


def count_recent_clicks(
    events: pl.LazyFrame,
    students: Sequence[str],
    windows: Sequence[tuple[str, int]],
    as_of_day: int,
    profile: Profile,
) -> Floats:
    """Return `students` x `windows` of the clicks in one course's `events`."""
    age = as_of_day - pl.col("day")
    clicks = pl.col("count").cast(pl.Int64).fill_null(1)
    totals = (
        events.filter(age.is_between(0, max(WINDOW_DAYS) - 1))
        .group_by("student", "activity")
        .agg(clicks.filter(age < days).sum().alias(str(days)) for days in WINDOW_DAYS)
        .collect()
    )
    common = {
        name: get_common_activity(name, profile.activities) for name in totals["activity"].unique()
    }
    rows = totals["student"].replace_strict(
        students, range(len(students)), default=-1, return_dtype=pl.Int64
    )
    activities = totals["activity"].replace(common)
    counts = np.zeros((len(students), len(windows)), np.float32)
    for column, (activity, days) in enumerate(windows):
        mask = ((rows >= 0) & (activities == activity)).to_numpy()
        np.add.at(counts[:, column], rows.to_numpy()[mask], totals[str(days)].to_numpy()[mask])
    return counts
