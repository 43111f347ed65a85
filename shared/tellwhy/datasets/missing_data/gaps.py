"""Finds the days on which a whole class's events are missing: an outage or a holiday."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

type DailyCounts = npt.NDArray[np.float64]
type DayMask = npt.NDArray[np.bool_]

DAYS_PER_WEEK = 7
REFERENCE_WEEK_COUNT = 4
MIN_Z_SCORE = 3.5
MAX_GAP_DAY_RATIO = 0.75


class GapRule(NamedTuple):
    """A window is a gap if its total of `measure` is under `max_ratio` of the expected total."""

    measure: str
    window_days: int
    quantile: float  # of the reference days, which gives a day's expected value
    max_ratio: float


# Repeated until nothing changes, so that the days of a long gap stop serving as references.
SEVERE_RULES = (GapRule("students", 7, 0.75, 0.35),)
# Weeks without a gap in real courses fall to about 0.67 of the students and 0.45 of the clicks.
MILD_RULES = (
    GapRule("students", 1, 0.5, 0.15),
    GapRule("students", 3, 0.5, 0.35),
    GapRule("students", 7, 0.5, 0.6),
    GapRule("students", 7, 0.75, 0.56),
    GapRule("clicks", 7, 0.5, 0.38),
)


@dataclass(frozen=True)
class EventGaps:
    """Arrays indexed by day, from day 0."""

    is_gap: DayMask
    recorded_ratio: DailyCounts  # recorded activity over expected activity; 1 outside gaps
    expected_students: DailyCounts

    def compute_missing_share(self, first_day: int = 0) -> float:
        """Return the share of the activity expected from `first_day` on that is not recorded."""
        expected = self.expected_students[max(first_day, 0) :]
        recorded = expected * self.recorded_ratio[max(first_day, 0) :]
        return float(1 - recorded.sum() / expected.sum()) if expected.any() else 0.0


def detect_gaps(events: pl.DataFrame, as_of_day: int) -> EventGaps:
    """Compare each window of days with the same weekdays of the nearest weeks."""
    daily = (
        events.filter(pl.col("day") >= 0)
        .group_by("day")
        .agg(students=pl.n_unique("student"), clicks=pl.col("count").cast(pl.Int64).sum())
    )
    counts = {
        measure: np.bincount(daily["day"], daily[measure], as_of_day + 1).astype(float)
        for measure in ("students", "clicks")
    }
    ratio = np.ones(as_of_day + 1)
    while (update := _apply_rules(SEVERE_RULES, counts, ratio < 1)).min() < 1:
        ratio = np.minimum(ratio, update)
    ratio = np.minimum(ratio, _apply_rules(MILD_RULES, counts, ratio < 1))
    is_gap = ratio < 1
    expected = _estimate_counts(counts["students"], is_gap, 0.5)
    return EventGaps(is_gap, ratio, np.where(is_gap, expected, counts["students"]))


def list_reference_days(day: int, is_gap: DayMask) -> list[int]:
    """Return the other days of the same weekday that are outside gaps, the nearest first."""
    days = range(day % DAYS_PER_WEEK, len(is_gap), DAYS_PER_WEEK)
    return sorted((d for d in days if d != day and not is_gap[d]), key=lambda d: abs(d - day))


def _apply_rules(
    rules: tuple[GapRule, ...], counts: dict[str, DailyCounts], is_gap: DayMask
) -> DailyCounts:
    """Return the recorded ratio of each new gap day, and 1 for the other days."""
    ratio = np.ones(len(is_gap))
    for rule in rules:
        if len(is_gap) < rule.window_days:
            continue
        window = np.ones(rule.window_days)
        expected = _estimate_counts(counts[rule.measure], is_gap, rule.quantile)
        recorded_total = np.convolve(counts[rule.measure], window, "valid")
        expected_total = np.convolve(expected, window, "valid")
        window_ratio = np.divide(
            recorded_total, expected_total, np.ones_like(expected_total), where=expected_total > 0
        )
        # Poisson noise of student-days; one student's clicks are not independent.
        student_days = np.convolve(
            _estimate_counts(counts["students"], is_gap, rule.quantile), window, "valid"
        )
        z_score = (1 - window_ratio) * np.sqrt(student_days)
        in_window = np.convolve((window_ratio < rule.max_ratio) & (z_score > MIN_Z_SCORE), window)
        days = (in_window > 0) & ~is_gap & (counts[rule.measure] < MAX_GAP_DAY_RATIO * expected)
        ratio[days] = np.minimum(ratio[days], counts[rule.measure][days] / expected[days])
    return ratio


def _estimate_counts(counts: DailyCounts, is_gap: DayMask, quantile: float) -> DailyCounts:
    """Return each day's `quantile` of its reference days, or its own count if it has none."""
    expected = counts.copy()
    for day in range(len(counts)):
        if days := list_reference_days(day, is_gap)[:REFERENCE_WEEK_COUNT]:
            values = np.sort(counts[days])
            expected[day] = np.interp(quantile * (len(days) - 1), range(len(days)), values)
    return expected
