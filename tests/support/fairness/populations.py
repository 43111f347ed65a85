"""Synthetic students with a known bias against a 32% minority, and other shared inputs."""

import numpy as np
import polars as pl
from scipy.special import expit

MINORITY_SHARE = 0.32
DEMOCRACY_SYNTAX = """
y1 ~ a1*x1 + x2
y2 ~ a2*x1 + x2
y5 ~ b1*y1 + b2*y2
y6 ~ c1*y1 + c2*y2 + d*y5 + direct*x1 + x2
y1 ~~ y2
indirect := a1*c1 + a2*c2 + a1*b1*d + a2*b2*d
"""


def generate_under_recorded(row_count, rng):
    """Sample groups with equal failure rates, but under-record the minority's activity."""
    member = rng.random(row_count) < MINORITY_SHARE
    effort, skill = rng.standard_normal((2, row_count))
    fail = rng.random(row_count) < expit(-0.5 - 1.6 * effort - 1.1 * skill)
    noise = rng.standard_normal((6, row_count))
    activity = effort + 0.6 * noise[:3] - 0.68 * member
    x = np.c_[activity.T, skill + 0.5 * noise[3], 0.4 * effort + skill + noise[4], noise[5]]
    return x, fail.astype(int), member.astype(float)


def generate_different_base_rates(row_count, rng):
    """Sample a less prepared minority, with a higher failure rate and lower marks."""
    member = rng.random(row_count) < MINORITY_SHARE
    effort, skill = rng.standard_normal((2, row_count))
    skill -= 1.2 * member
    fail = rng.random(row_count) < expit(-0.9 - 1.3 * effort - 1.1 * skill)
    noise = rng.standard_normal((6, row_count))
    activity = effort + 0.6 * noise[:3]
    x = np.c_[activity.T, skill + 0.5 * noise[3], 0.4 * effort + skill + noise[4], noise[5]]
    return x, fail.astype(int), member.astype(float)


BIAS_GENERATORS = {
    "under-recorded": generate_under_recorded,
    "base rates": generate_different_base_rates,
}


def generate_small_class(rng, row_count=123):
    """Return a small table of binary, ordinal and skewed columns with two common factors."""
    a, b = rng.standard_normal((2, row_count))

    def combine_factors(first, second):
        return first * a + second * b + 0.6 * rng.standard_normal(row_count)

    return pl.DataFrame(
        {
            "prepared": (combine_factors(1, 0) > -0.5).astype(int),
            "rare": (combine_factors(0.6, -0.6) > 1.5).astype(int),
            "familiarity": np.digitize(combine_factors(0.7, 0.3), [-1.2, -0.3, 0.6, 1.6]) + 1,
            "confidence": np.digitize(combine_factors(-0.5, 0.8), [0, 1]),
            "clicks": np.exp(1.2 * combine_factors(0.6, 0.6)),
            "posts": rng.poisson(np.exp(combine_factors(0.2, 0.8) - 1)),
            "formative": 100 - np.exp(3 - 0.4 * combine_factors(0.8, 0.5)),
            "summative": 70 + 10 * combine_factors(0.7, 0.7),
        }
    )
