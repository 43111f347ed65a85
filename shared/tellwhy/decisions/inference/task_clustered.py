"""The leading tests, whose standard errors are clustered by participant and by task.

A participant's decisions at the levels of one task are highly correlated. Participants also share
tasks, so a condition with easier tasks is biased at any sample size.

`tasks` has one row per participant and task: `group`, `advice_right`, the decision count `trials`
and the outcome's sum `events`. `fallback_tasks` has a similar outcome on more tasks, and gives the
between-task variance if `tasks` has only one task per condition.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tellwhy.decisions.inference import mixed_models
from tellwhy.decisions.inference.mixed_models import Terms, compute_wald_test
from tellwhy.decisions.inference.nested_logistic import Array, fit_nested_logistic

# Stratify by `advice_right`, because the design fixes its proportion.
STRATUM = ["group", "advice_right"]
SINGLE_TASK_NOTE = "Each condition has one such task, so the effect may be that of the task."

_value = pl.col("events") / pl.col("trials")
_mean, _low, _high = _value.mean().over("advice_right"), _value.min(), _value.max()
_max_variance = ((_mean - _low) * (_high - _mean)).clip(0)
# The outcome's derivative in log odds: p (1 - p), scaled to its range. The between-task variance is
# largest for a mean far from both bounds, as with wrong advice.
_slope = (_max_variance / (_high - _low)).fill_nan(0)


@dataclass(frozen=True)
class TaskVariance:
    """The variance in log odds between tasks that several participants share."""

    variance: float = 0
    inflation: float = 1  # the ratio of the uncorrected variance to the noise-corrected `variance`
    df: float = 0


@dataclass(frozen=True)
class MeanContrast:
    """A group's mean minus the reference's; for the reference, its mean."""

    weights: Array
    estimate: float
    sandwich_variance: float  # between participants, without small-sample correction
    participant_variance: float
    task_variance: float
    df: float
    has_single_task: bool

    def to_term(self) -> dict[str, Any]:
        if self.sandwich_variance <= 1e-14 * (1 + self.estimate**2):
            return {"reason": mixed_models.NO_VARIATION}
        note = SINGLE_TASK_NOTE if self.has_single_task else None
        se = np.sqrt(self.participant_variance + self.task_variance)
        return compute_wald_test(self.estimate, se, self.df) | {"note": note}


def fit_linear_terms(tasks: pl.DataFrame, groups: list[str], fallback_tasks: pl.DataFrame) -> Terms:
    """Return the differences between the pooled means of `groups`."""
    return [contrast.to_term() for contrast in _compute_contrasts(tasks, groups, fallback_tasks)]


def fit_logistic_terms(
    tasks: pl.DataFrame, groups: list[str], fallback_tasks: pl.DataFrame
) -> Terms:
    """Return the nested model's log odds, with the between-task variance added to the errors."""
    fit = fit_nested_logistic(*_encode_tasks(tasks, groups))
    if not fit.converged:
        return [{"reason": mixed_models.NOT_CONVERGED}] * len(groups)

    def build_term(contrast: MeanContrast) -> dict[str, Any]:
        if "reason" in (linear_term := contrast.to_term()):
            return linear_term
        weights = contrast.weights
        slope = fit.compute_marginal_slope(fit.log_odds[weights != 0].mean())
        variance = weights @ fit.covariance @ weights * contrast.participant_variance
        variance = variance / contrast.sandwich_variance + contrast.task_variance / slope**2
        row = linear_term | compute_wald_test(
            weights @ fit.log_odds, np.sqrt(variance), contrast.df
        )
        if weights[0] < 0:
            row["difference"] = linear_term["estimate"]
            row["difference_low"], row["difference_high"] = linear_term["low"], linear_term["high"]
        return row | {"singular": fit.singular}

    return [build_term(contrast) for contrast in _compute_contrasts(tasks, groups, fallback_tasks)]


def _encode_tasks(tasks: pl.DataFrame, groups: list[str]) -> list[Any]:
    coded = tasks.select(
        pl.col("participant").rank("dense").cast(pl.Int64) - 1,
        pl.col("group").replace_strict(groups, range(len(groups))),
        "trials",
        "events",
    )
    return [column.to_numpy() for column in coded]


def _compute_contrasts(
    tasks: pl.DataFrame, groups: list[str], fallback_tasks: pl.DataFrame
) -> list[MeanContrast]:
    participant, group, trials, events = _encode_tasks(tasks, groups)
    task = tasks["task"].rank("dense").to_numpy()
    between_tasks = _estimate_task_variance(tasks)
    if not between_tasks.df:
        between_tasks = _estimate_task_variance(fallback_tasks)
    scaled_variance = (between_tasks.variance * _slope**2).clip(0, _max_variance)
    task_sd = tasks.select(scaled_variance).to_series().sqrt().to_numpy()
    group_sizes = np.bincount(group, trials)
    means = np.bincount(group, events) / group_sizes

    def sum_by_participant(values: Array) -> Array:
        """Sum `values` per participant and group, divided by the group's decision count."""
        sums = np.zeros((participant.max() + 1, len(groups)))
        np.add.at(sums, (participant, group), values)
        return sums / group_sizes

    residuals = sum_by_participant(events - trials * means[group])
    leverage = sum_by_participant(trials)

    def compute_overlap(weights: Array) -> float:
        """Sum over pairs that share a task; 0 if the conditions share their tasks evenly."""
        return max(float(np.sum(np.bincount(task, weights) ** 2) - np.sum(weights**2)), 0)

    def compute_contrast(index: int) -> MeanContrast:
        weights = np.eye(len(groups))[index] - (np.eye(len(groups))[0] if index else 0)
        # High leverage shrinks a participant's residual, so inflate it and reduce the degrees of
        # freedom (after Bell and McCaffrey 2002). With equal decision counts, this is the
        # variance of a paired t test, or of Welch's.
        corrected = max(np.sum((residuals / np.sqrt(1 - leverage) @ weights) ** 2), 1e-100)
        group_leverage = leverage[:, weights != 0]
        squares = (group_leverage**2).sum(axis=1)
        participant_df = squares.sum() ** 2 / np.sum(squares**2 / (1 - group_leverage.max(axis=1)))

        row_weights = (weights / group_sizes)[group] * trials
        task_variance = compute_overlap(row_weights * task_sd)
        variance = corrected + task_variance
        # Satterthwaite's df. The task term has the sampling error of its uncorrected variance.
        task_term = min(task_variance * between_tasks.inflation, variance) ** 2
        df = variance**2 / (corrected**2 / participant_df + task_term / max(between_tasks.df, 1))
        sandwich = float(np.sum((residuals @ weights) ** 2))
        is_single = compute_overlap(row_weights) > 1.5
        return MeanContrast(
            weights, weights @ means, sandwich, corrected, task_variance, df, is_single
        )

    return [compute_contrast(index) for index in range(len(groups))]


def _estimate_task_variance(tasks: pl.DataFrame) -> TaskVariance:
    """Estimate two participants' covariance on one task, minus that on different tasks."""
    centred = tasks.lazy().with_columns(residual=_value - _value.mean().over(STRATUM), slope=_slope)

    def sum_pair_products(column: str) -> pl.LazyFrame:
        """Return the count and the sum of products of the ordered pairs with equal `column`."""
        residual, n, slope = pl.col("residual"), pl.len().cast(pl.Float64), pl.col("slope").first()
        return (
            centred.group_by(*STRATUM, column)
            .agg(slope, square=residual.sum() ** 2, diagonal=(residual**2).sum(), n=n)
            .group_by(STRATUM)
            .agg(
                slope,
                products=(pl.col("square") - pl.col("diagonal")).sum(),
                pairs=(pl.col("n") * (pl.col("n") - 1)).sum(),
                diagonal=pl.col("diagonal").sum(),
                n=pl.col("n").sum(),
                df=(pl.col("n") > 1).sum() - 1.0,
            )
        )

    # The residuals sum to zero, so all products do; the remainder is that of unrelated pairs.
    unrelated = -pl.col("diagonal") - pl.col("products") - pl.col("products_participant")
    unrelated_pairs = (
        pl.col("n") * (pl.col("n") - 1) - pl.col("pairs") - pl.col("pairs_participant")
    )
    covariance = (pl.col("products_participant") / pl.col("pairs_participant").clip(1)).clip(0)
    noise = (pl.col("diagonal") / pl.col("n") - covariance).clip(0)
    strata = (
        sum_pair_products("task")
        .join(sum_pair_products("participant"), on=STRATUM, suffix="_participant")
        .filter(pl.col("df") > 0, unrelated_pairs > 0, pl.col("diagonal") > 1e-12)
        .select(
            "df",
            variance=pl.col("products") / pl.col("pairs") - unrelated / unrelated_pairs,
            noise=noise * pl.col("n") / pl.col("pairs"),
            scale=pl.col("slope") ** 2,
        )
        .collect()
    )
    if strata.is_empty():
        return TaskVariance()
    variance, noise_variance, scale = np.average(strata.drop("df"), axis=0, weights=strata["df"])
    task_df = tasks.n_unique(["group", "task"]) - tasks["group"].n_unique()
    df = min(float(strata["df"].sum()), max(task_df, 1))
    if variance <= 0:
        return TaskVariance(df=df)
    return TaskVariance(variance / scale, 1 + noise_variance / variance, df)
