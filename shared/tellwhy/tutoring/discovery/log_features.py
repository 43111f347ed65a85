"""Vectorised action summaries of many learners, from prefixes of their logs."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tellwhy.tutoring.hints.summaries import MAX_PAUSE_MS, MEASURES, HabitFeature


def list_features(activities: Sequence[str]) -> list[HabitFeature]:
    return [(activity, measure) for activity in activities for measure in MEASURES]


def summarise_events(
    events: pl.DataFrame,
    students: Sequence[str],
    activities: Sequence[str],
    shares: Sequence[float],
) -> np.ndarray:
    """Return the `ActionSummary` values after each of `shares`, as share x student x feature.

    `events` are one course's. Rows without a time have no pauses. Neither has a log with minute
    resolution: most of its pauses would be zero, which a live pause never is.
    """
    has_seconds = not (events["time"].dt.epoch("ms") % 60_000 == 0).all()
    width = len(activities) + 1
    row = pl.col("student").replace_strict(students, range(len(students)), default=None)
    column = pl.col("activity").replace_strict(activities, range(width - 1), default=width - 1)
    log = (
        events.select("day", "count", ms=pl.col("time").dt.epoch("ms"), row=row, column=column)
        .drop_nulls("row")
        .sort("row", "ms", "day", maintain_order=True)
        .select(
            "count",
            cell=pl.col("row") * width + pl.col("column"),
            pause=(pl.col("ms").shift(-1) - pl.col("ms")).over("row").cast(pl.Float64),
            cumulative=pl.col("count").cast(pl.Int64).cum_sum().over("row"),
            total=pl.col("count").cast(pl.Int64).sum().over("row"),
        )
    )
    count, cell, pause, cumulative, total = (series.to_numpy() for series in log)

    def sum_by_cell(rows: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        weights = None if values is None else values[rows]
        return np.bincount(cell[rows], weights, len(students) * width).reshape(-1, width)

    summaries = []
    for share in shares:
        prefix_length = np.ceil(share * total)
        # A pause is known only once the next action has been seen.
        has_pause = (cumulative < prefix_length) & (pause <= MAX_PAUSE_MS) & has_seconds
        uses = sum_by_cell(cumulative - count < prefix_length, count)
        pauses = sum_by_cell(has_pause)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = sum_by_cell(has_pause, pause) / pauses
            squares = sum_by_cell(has_pause, (pause - mean.ravel()[cell]) ** 2)
            spread = np.where(pauses > 1, np.sqrt(squares / (pauses - 1)), np.nan)
            measures = [uses / uses.sum(axis=1, keepdims=True), mean / 1000, spread / 1000]
        summaries.append(np.stack(measures, axis=2)[:, :-1].reshape(len(students), -1))
    return np.stack(summaries)
