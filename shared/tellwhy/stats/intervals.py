"""Confidence intervals for proportions, means and their differences.

statsmodels is imported on first use, because it imports pandas and scipy.stats.
"""

from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist
from typing import Any

import numpy as np

NORMAL = NormalDist()
Z_95 = NORMAL.inv_cdf(0.975)
_Z_GRID = np.linspace(0, 10, 2001)

type Values = Any  # a float, or an array of floats


@dataclass(frozen=True)
class Rate:
    """A proportion of `count` independent units. An effective sample size may be fractional."""

    value: float
    count: float

    def compute_interval(self) -> tuple[float, float]:
        return compute_wilson_interval(self.value, self.count)


@dataclass(frozen=True)
class Mean:
    """An estimate that is approximately normally distributed."""

    value: float
    variance: float

    def compute_interval(self) -> tuple[float, float]:
        margin = Z_95 * sqrt(self.variance)
        return self.value - margin, self.value + margin


def compute_wilson_interval(
    proportion: Values, count: Values, critical_value: Values = Z_95
) -> tuple[Values, Values]:
    """Return Wilson's score interval. `critical_value` is a normal or t quantile."""
    from statsmodels.stats.proportion import proportion_confint

    return proportion_confint(*_scale_counts(proportion, count, critical_value), method="wilson")


def compute_difference_interval(
    first: Rate | Mean, second: Rate | Mean, critical_value: Values = Z_95
) -> tuple[Values, Values]:
    """Return the limits of `first - second`: Newcombe's for two rates, normal for two means."""
    match first, second:
        case Rate(), Rate():
            from statsmodels.stats.proportion import confint_proportions_2indep

            return confint_proportions_2indep(
                *_scale_counts(first.value, first.count, critical_value),
                *_scale_counts(second.value, second.count, critical_value),
                method="newcomb",
            )
        case Mean(), Mean():
            margin = critical_value * sqrt(first.variance + second.variance)
            return first.value - second.value - margin, first.value - second.value + margin
    raise TypeError(f"Expected two rates or two means, got {first} and {second}.")


def compute_difference_p_value(first: Rate | Mean, second: Rate | Mean) -> float:
    """Return the two-sided level at which the interval of the difference reaches zero."""
    if first.value == second.value:
        return 1.0
    low, high = compute_difference_interval(first, second, _Z_GRID)
    # The limit nearer to zero, signed so that it increases with z.
    limits = -low if first.value > second.value else high
    return 2 * NORMAL.cdf(-float(np.interp(0, limits, _Z_GRID)))


def _scale_counts(
    proportion: Values, count: Values, critical_value: Values
) -> tuple[Values, Values]:
    """Return the successes and trials whose 95% score interval equals that at `critical_value`.

    A score interval depends on the two only through `critical_value**2 / count`.
    """
    trials = count * Z_95**2 / np.maximum(critical_value**2, 1e-18)
    return proportion * trials, trials
