"""95% confidence intervals, clustered by participant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import stdtrit

from tellwhy.stats.intervals import compute_wilson_interval


@dataclass(frozen=True)
class RatioEstimator:
    """A pooled mean, from the columns `NAME_total` and `NAME_n` of one row per participant."""

    name: str
    is_proportion: bool = False
    scale: float = 1
    minimum: float = -np.inf

    def build_estimate(self) -> pl.Expr:
        total, n = pl.col(f"{self.name}_total").sum(), pl.col(f"{self.name}_n").sum()
        return pl.when(n > 0).then(total / n)

    def build_variance_terms(self) -> list[pl.Expr]:
        """Return the ratio's linearised variance and both sample sizes, for `compute_bounds`."""
        total, n = pl.col(f"{self.name}_total"), pl.col(f"{self.name}_n")
        clusters = (n > 0).sum().cast(pl.Float64)
        squares = (total - n * total.sum() / n.sum()).pow(2).sum()
        variance = squares / n.sum().cast(pl.Float64).pow(2) * clusters / (clusters - 1)
        terms = {"variance": variance, "clusters": clusters, "answers": n.sum()}
        return [term.alias(f"{self.name}_{name}") for name, term in terms.items()]


def compute_bounds(pooled: pl.DataFrame, ratios: Sequence[RatioEstimator]) -> Iterator[pl.Series]:
    """Yield t bounds for a mean, and Wilson bounds on the effective sample size for a proportion.

    Both are null for fewer than two participants.
    """
    for ratio in ratios:
        value = pooled[ratio.name].to_numpy() / ratio.scale
        variance = pooled[f"{ratio.name}_variance"].to_numpy()
        participant_count = pooled[f"{ratio.name}_clusters"].to_numpy()
        t = stdtrit(np.where(participant_count > 1, participant_count - 1, np.nan), 0.975)
        with np.errstate(divide="ignore", invalid="ignore"):
            if ratio.is_proportion:
                # With zero variance, the effective size is the participant or answer count.
                answer_count = pooled[f"{ratio.name}_answers"].to_numpy()
                unit_variance = value * (1 - value)
                n = np.where(unit_variance > 0, answer_count, participant_count)
                n = np.where(variance > 1e-12, unit_variance / variance, n)
                low, high = compute_wilson_interval(value, n, t)
                low, high = np.clip(low, 0, value), np.clip(high, value, 1)
            else:
                half_width = t * np.sqrt(variance)
                low, high = np.maximum(value - half_width, ratio.minimum), value + half_width
        yield pl.Series(f"{ratio.name}_low", ratio.scale * low, nan_to_null=True)
        yield pl.Series(f"{ratio.name}_high", ratio.scale * high, nan_to_null=True)


def compute_group_means(answers: pl.DataFrame, column: str, factor: str) -> pl.DataFrame:
    """Return the mean of `column` per `group` with its interval, labelled as `factor`."""
    ratio = RatioEstimator("mean")
    pooled = (
        answers.drop_nulls(column)
        .group_by("group", "participant")
        .agg(mean_total=pl.col(column).sum(), mean_n=pl.len())
        .group_by("group")
        .agg(
            *ratio.build_variance_terms(),
            participants=pl.len(),
            answers=pl.col("mean_n").sum(),
            mean=ratio.build_estimate(),
        )
        .sort("group")
        .with_columns(factor=pl.lit(factor))
    )
    columns = ["factor", "group", "participants", "answers", "mean"]
    return pooled.select(*columns, *compute_bounds(pooled, [ratio]))
