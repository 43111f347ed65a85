"""Conversion of variable-length timelines to fixed-length rows that do not encode the length.

Students who leave have fewer periods. Zero padding would cluster them by that fact, and so would
carrying the last value forward, which is flat where other students' course levels rise. Each short
record is therefore completed from the nearest complete one (hot-deck imputation), so that short
records are distributed like the complete ones with the same start. No imputed value is reported.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tellwhy.advising.timelines.measures import Measure
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE

MAX_DEFAULT_WINDOW = {"term": 8, "week": 40}
MAX_BATCH_SIZE, MAX_DONORS = 256, 512
FULL_WEIGHT_SIGNAL_SHARE, MIN_WEIGHT = 0.5, 0.1


@dataclass(frozen=True)
class Trajectories:
    rows: np.ndarray  # `Timelines.students` row numbers of the students with any value
    observed: np.ndarray  # student x measure x step, NaN where there is no value
    matrix: np.ndarray  # student x (measure, step): standardised and imputed


def compute_default_window(periods: pl.DataFrame, measures: Sequence[Measure], unit: str) -> int:
    """Return the period count reached by a third of the students, and by enough donors."""
    populated = periods.filter(pl.any_horizontal(pl.col(m.name).is_not_null() for m in measures))
    lengths = populated.group_by("row").agg(pl.col("step").max() + 1)["step"].drop_nulls()
    longest = lengths.top_k(max(MIN_GROUP_SIZE, len(lengths) // 3)).to_list()
    return min(min(longest, default=1), MAX_DEFAULT_WINDOW[unit])


def build_trajectories(
    periods: pl.DataFrame, measures: Sequence[Measure], window: int
) -> Trajectories:
    """Build the matrix of the first `window` steps of every student in `periods`."""
    names = [measure.name for measure in measures]
    in_window = periods.select("row", "step", *names).filter(pl.col("step") < window)
    rows, student = np.unique(in_window["row"].to_numpy(), return_inverse=True)
    step = in_window["step"].to_numpy()
    observed = np.full((len(rows), len(names), window), np.nan)
    observed[student, :, step] = in_window.select(names).to_numpy()
    lengths = np.zeros(len(rows), int)
    np.maximum.at(lengths, student, step + 1)

    has_value = np.isfinite(observed).any(axis=(1, 2))
    rows, observed, lengths = rows[has_value], observed[has_value], lengths[has_value]
    if len(rows) < MIN_GROUP_SIZE:
        raise InvalidInputError(
            f"Clustering needs at least {MIN_GROUP_SIZE} students with a value for these features, "
            f"and the cohort has {len(rows)}. Widen `where`, or change `features`."
        )
    scaled = np.stack([_standardise_values(observed[:, i], m) for i, m in enumerate(measures)], 1)
    is_within_record = np.arange(window) < lengths[:, None, None]
    interpolated = np.where(is_within_record, _interpolate_gaps(scaled), np.nan)
    weights = np.array([_compute_weight(values) for values in interpolated.swapaxes(0, 1)])[:, None]
    weights /= weights.max()
    weighted = ((values * weights).reshape(len(rows), -1) for values in (interpolated, scaled))
    return Trajectories(rows, observed, _impute_from_donors(*weighted))


def _standardise_values(values: np.ndarray, measure: Measure) -> np.ndarray:
    """Standardise over all periods together, which preserves trends and equalises measures."""
    values = np.log1p(values.clip(0)) if measure.is_count else values
    finite = values[np.isfinite(values)]
    return (values - finite.mean()) / (finite.std() or 1) if finite.size else values


def _compute_weight(values: np.ndarray) -> float:
    """Return a weight below 1 for a noisy measure, which would mask the groups in the others.

    Noise spreads evenly over the principal components, whereas a signal, such as per-student
    levels or slopes, exceeds the lower quartile of their variances.
    """
    complete = values[np.isfinite(values).all(axis=1)]
    if min(complete.shape) < 3 or not np.ptp(complete, axis=0).any():
        return 1.0
    variances = np.linalg.eigvalsh(np.cov(complete, rowvar=False))
    signal_share = 1 - np.quantile(variances, 0.25, method="lower") / variances.mean()
    return float(np.clip((signal_share / FULL_WEIGHT_SIGNAL_SHARE) ** 2, MIN_WEIGHT, 1))


def _interpolate_gaps(values: np.ndarray) -> np.ndarray:
    """Interpolate missing values linearly along the last axis, and repeat the end values."""
    window = values.shape[-1]
    steps, is_finite = np.arange(window), np.isfinite(values)
    before = np.maximum.accumulate(np.where(is_finite, steps, -1), axis=-1)
    after = np.minimum.accumulate(np.where(is_finite, steps, window)[..., ::-1], axis=-1)[..., ::-1]
    before, after = np.where(before < 0, after, before), np.where(after == window, before, after)
    low, high = (np.take_along_axis(values, i.clip(0, window - 1), -1) for i in (before, after))
    return low + (high - low) * (steps - before) / np.maximum(after - before, 1)


def _impute_from_donors(interpolated: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    """Fill missing values from the complete row nearest to the observed values in `scaled`."""
    missing = ~np.isfinite(interpolated)
    is_incomplete = missing.any(axis=1)
    complete = interpolated[~is_incomplete]
    if len(complete) < MIN_GROUP_SIZE:
        raise InvalidInputError(
            f"Clustering needs {MIN_GROUP_SIZE} students with every feature up to the last period, "
            f"and the cohort has {len(complete)}. Change `periods` or `features`, or widen `where`."
        )
    is_observed = np.isfinite(scaled)
    # The product of these is the squared distance over observed cells, minus a constant.
    recipient_vectors = np.hstack([is_observed, np.where(is_observed, scaled, 0)], dtype=np.float32)
    donor_vectors = np.hstack([complete**2, -2 * complete]).astype(np.float32)
    rng = np.random.default_rng(0)
    recipients = np.flatnonzero(is_incomplete)
    # Resampling the donors per batch prevents equal records from all sharing one donor.
    batch_size = int(np.clip(len(recipients) // 64, 1, MAX_BATCH_SIZE))
    filled = interpolated.copy()
    for start in range(0, len(recipients), batch_size):
        batch = recipients[start : start + batch_size]
        donors = rng.choice(len(complete), min(MAX_DONORS, -(-len(complete) // 2)), replace=False)
        nearest = donors[(recipient_vectors[batch] @ donor_vectors[donors].T).argmin(axis=1)]
        filled[batch] = np.where(missing[batch], complete[nearest], interpolated[batch])
    return filled
