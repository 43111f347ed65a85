"""The tsfresh family: features of each student's activity as a time series.

A series has one value for each day from day 0, and 0 for an inactive day. If the dataset's `clock`
is `action`, it has one value for each action.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from tellwhy.core.settings import Settings
from tellwhy.datasets.profile import Profile
from tellwhy.features import descriptions
from tellwhy.features.batch import SnapshotBatch, find_most_frequent, sort_events
from tellwhy.features.definition import Direction, Feature
from tellwhy.features.descriptions.tsfresh.series import (
    SeriesChannel,
    SeriesStep,
    describe_calculation,
)
from tellwhy.features.families.tsfresh import calculators
from tellwhy.features.families.tsfresh.calculators import Calculation

MAX_ACTIVITIES = 7
MAX_MEASURES = 8
MAX_SHORT_SERIES_LENGTH = 128
MAX_DAILY_SERIES_DAY = 365  # beyond a year, series are weekly
DAYS_PER_STEP = {"day": 1, "week": 7}

# A higher value is described as more effort, so it may never raise the risk.
EFFORT_CALCULATORS = {
    "abs_energy",
    "absolute_maximum",
    "count_above_mean",
    "longest_strike_above_mean",
    "maximum",
    "mean",
    "mean_n_absolute_max",
    "median",
    "minimum",
    "number_peaks",
    "quantile",
    "root_mean_square",
    "sum_values",
}
# On a click series, these count inactive days. The `below_mean` calculators do not: they return 0
# for a series of zeros.
INACTIVITY_CALCULATIONS = {
    Calculation.from_parameters("value_count", {"value": 0}),
    Calculation.from_parameters("count_below", {"t": 0}),
    Calculation.from_parameters("range_count", {"min": -1, "max": 1}),
}
TOTAL_CALCULATIONS = {
    Calculation.from_parameters("fft_coefficient", {"attr": part, "coeff": 0})
    for part in ("real", "abs")
}


def list_candidates(batch: SnapshotBatch, profile: Profile) -> list[Feature]:
    if batch.clock == "action":
        step, is_long = SeriesStep.ACTION, True
    else:
        step = SeriesStep("day" if batch.as_of_day <= MAX_DAILY_SERIES_DAY else "week")
        is_long = _get_series_length(batch, step) > MAX_SHORT_SERIES_LENGTH
    activities = find_most_frequent(batch.events, "activity", MAX_ACTIVITIES)
    if not activities:
        return []
    channels = [
        *([] if step == "action" else [SeriesChannel(step)]),
        *(SeriesChannel(step, activity=name) for name in activities),
        *(SeriesChannel(step, measure=name) for name in batch.measures[:MAX_MEASURES]),
    ]
    calculations = calculators.list_calculations(is_long)
    features, labels = [], set()
    for channel in channels:
        label = channel.activity or channel.measure or "clicks"
        while label in labels:  # an activity's name may equal `clicks` or a measure's
            label += "_2"
        labels.add(label)
        # `length` is the same for all channels, so only the first has it.
        applicable = [c for c in calculations if c.calculator != "length" or len(labels) == 1]
        features += [_build_feature(label, channel, item, profile) for item in applicable]
    return features


def compute_matrix(batch: SnapshotBatch, features: Sequence[Feature]) -> np.ndarray:
    by_channel: dict[SeriesChannel, dict[int, Calculation]] = defaultdict(dict)
    for column, recipe in enumerate(feature.recipe for feature in features):
        channel = SeriesChannel(SeriesStep(recipe["step"]), recipe["activity"], recipe["measure"])
        calculation = Calculation.from_parameters(recipe["calculator"], recipe["parameters"])
        by_channel[channel][column] = calculation

    events = batch.select_events(sorted({c.measure for c in by_channel if c.measure is not None}))
    if any(channel.step == "action" for channel in by_channel):
        events = sort_events(events)
    values, use_port = batch.allocate_matrix(len(features)), Settings().fast_tsfresh
    for channel, requested in by_channel.items():
        if channel.measure is None or channel.measure in batch.measures:
            series = _build_series(batch, events, channel)
            values[:, list(requested)] = calculators.compute_calculations(
                series, list(requested.values()), use_port
            )
    return values


def _get_series_length(batch: SnapshotBatch, step: SeriesStep) -> int:
    return max(batch.as_of_day // DAYS_PER_STEP[step] + 1, 0)


def _build_series(
    batch: SnapshotBatch, events: pl.DataFrame, channel: SeriesChannel
) -> list[np.ndarray]:
    """Return the series of `channel` for each student in `batch`."""
    value = pl.col("count" if channel.measure is None else channel.measure).cast(pl.Float64)
    if channel.activity is not None:
        value = value * (pl.col("activity") == channel.activity)
    steps = events.select("student", "day", value=value).drop_nulls()
    if channel.step == "action":
        ends = np.bincount(steps["student"], minlength=batch.row_count).cumsum()
        return np.split(steps["value"].to_numpy(), ends)[:-1]
    length = _get_series_length(batch, channel.step)
    steps = steps.filter(pl.col("day") >= 0)
    cells = steps["student"].to_numpy().astype(int) * length
    cells += steps["day"].to_numpy() // DAYS_PER_STEP[channel.step]
    totals = np.bincount(cells, steps["value"].to_numpy(), batch.row_count * length)
    return list(totals.astype(float).round(9).reshape(batch.row_count, length))


def _build_feature(
    label: str, channel: SeriesChannel, calculation: Calculation, profile: Profile
) -> Feature:
    parameters = dict(calculation.parameters)
    sentence, unit, functions = describe_calculation(channel, calculation.calculator, parameters)
    return descriptions.build_feature(
        profile,
        name=f"{label}__{calculators.get_column_name(calculation)}",
        family="tsfresh",
        sentence=sentence,
        unit=unit,
        root=descriptions.infer_measure_root(channel.measure or ""),
        functions=functions,
        topic=_get_topic(channel, calculation),
        direction=_get_direction(channel, calculation),
        recipe={
            "step": channel.step,
            "activity": channel.activity,
            "measure": channel.measure,
            "calculator": calculation.calculator,
            "parameters": parameters,
        },
    )


def _get_topic(channel: SeriesChannel, calculation: Calculation) -> str:
    if calculation.calculator == "length" or channel == SeriesChannel(channel.step):
        return "activity"
    return f"activity:{channel.activity}" if channel.activity else f"measure:{channel.measure}"


def _get_direction(channel: SeriesChannel, calculation: Calculation) -> Direction:
    if calculation.calculator == "length":
        return -1
    if channel.measure is not None or channel.step == "action":
        return 0
    if calculation.calculator in EFFORT_CALCULATORS or calculation in TOTAL_CALCULATIONS:
        return -1
    return 1 if calculation in INACTIVITY_CALCULATIONS else 0
