"""Standardisation of feature columns, and of scores within their course."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tellwhy.models.arrays import Floats


@dataclass(frozen=True)
class FeatureScaler:
    """A monotone map of each column to mean 0 and std 1 that clips outliers and shrinks tails."""

    low: Floats
    high: Floats
    arcsinh_scale: Floats  # beyond this magnitude, values are compressed logarithmically
    mean: Floats
    std: Floats
    missing_rate: Floats

    @classmethod
    def from_values(cls, x: Floats) -> FeatureScaler:
        sorted_values = np.sort(x, axis=0)
        last_index = np.maximum((~np.isnan(x)).sum(axis=0) - 1, 0)
        columns = np.arange(x.shape[1])
        low, median, upper_quartile, high = (
            np.nan_to_num(sorted_values[np.round(quantile * last_index).astype(int), columns])
            for quantile in (0.002, 0.5, 0.75, 0.998)
        )
        is_skewed = (low >= 0) & (upper_quartile > 0) & (high - median > 3 * (median - low))
        near_linear_scale = 1e3 * np.maximum(abs(low), abs(high)) + 1e-9
        scale = np.where(is_skewed, upper_quartile / 2, near_linear_scale)
        missing_rate = np.isnan(x).mean(axis=0)
        scaler = cls(low, high, scale, np.zeros_like(low), np.ones_like(low), missing_rate)
        compressed = scaler._compress_values(x)
        mean = np.nansum(compressed, axis=0, dtype=float) / (last_index + 1)
        std = np.sqrt(np.nansum((compressed - mean) ** 2, axis=0) / (last_index + 1))
        return replace(scaler, mean=mean, std=np.where(high > low, std, np.inf))

    def scale_values(self, x: Floats) -> Floats:
        """Return the standardised `x`, with 0 for NaN."""
        return np.where(np.isnan(x), 0, (self._compress_values(x) - self.mean) / self.std)

    def encode_missing(self, x: Floats) -> Floats:
        """Return the centred indicator of NaN."""
        return np.isnan(x) - self.missing_rate

    def _compress_values(self, x: Floats) -> Floats:
        return np.arcsinh(np.clip(x, self.low, self.high) / self.arcsinh_scale)


@dataclass(frozen=True)
class ScoreScaler:
    """Each course's score mean and std, and the pooled ones for a course not seen in training."""

    by_course: dict[str, tuple[float, float]]
    mean: float = 0.0
    std: float = 1.0

    @classmethod
    def from_rows(cls, rows: pl.DataFrame) -> ScoreScaler:
        """Shrink each course's moments towards the pooled ones, with the weight of one row."""
        y = pl.col("y")
        mean, variance = rows.select(y.mean(), v=((y - y.mean().over("course")) ** 2).mean()).row(0)
        variance = variance or 1.0
        moments = rows.group_by("course").agg(
            mean=(y.sum() + mean) / (pl.len() + 1),
            std=((y.var(ddof=0) * pl.len() + variance) / (pl.len() + 1)).sqrt(),
        )
        return cls({c: (m, s) for c, m, s in moments.sort("course").rows()}, mean, variance**0.5)

    def get_moments(self, courses: pl.Series) -> tuple[Floats, Floats]:
        """Return the mean and the std for each element of `courses`."""
        moments = [self.by_course.get(name, (self.mean, self.std)) for name in courses.to_list()]
        mean, std = np.array(moments).reshape(-1, 2).T
        return mean, std
