"""Estimates of a feature's readability.

Students who rated features found scores easier than times and clicks, and those easier than
mouse-wheel data; medians, maxima, running totals and shares easier than variances and sums; and
shallow stacks easier than deep ones. The costs follow that order, but their sizes are not fitted.
"""

import statistics
from collections.abc import Sequence
from itertools import pairwise

from tellwhy.features.definition import RootType

ROOT_COSTS: dict[RootType, float] = {
    "score": 0.0,
    "background": 0.0,
    "date": 0.3,
    "time": 0.4,
    "click": 0.4,
    "keystroke": 0.6,
    "mouse wheel": 1.0,
}
# Maps the libraries' names of aggregations and transforms to those in `Feature.functions`.
FUNCTION_NAMES = {
    "count": "count",
    "sum": "sum",
    "mean": "mean",
    "median": "median",
    "min": "minimum",
    "max": "maximum",
    "var": "variance",
    "std": "spread",
    "skew": "skew",
    "num_unique": "distinct",
    "entropy": "entropy",
    "percentile": "rank",
    "cum_sum": "running total",
    "cum_mean": "running mean",
    "cum_count": "running count",
}
FUNCTIONS_BY_COST = {
    0.0: "value, count, share, median, maximum, minimum, latest, recency, running total",
    0.1: "mean, rank, distinct, difference, running count, longest run",
    0.4: "sum, quantile, position, peaks, sequence, running mean, crossings",
    0.7: "trend, spread, change, repeats, test, fit, size",
    1.1: "variance, skew, TF-IDF, squares",
}
FUNCTION_COSTS = {name: cost for cost, row in FUNCTIONS_BY_COST.items() for name in row.split(", ")}
TECHNICAL_COST = 2.0
LAYER_COST = 0.4
# A running total and its maximum are readable, but these summaries of it are not.
SUMMARY_FUNCTIONS, RUNNING_SUMMARY_COST = ("mean", "median", "sum", "spread", "skew"), 0.8

ROOT_KEYWORDS: dict[RootType, tuple[str, ...]] = {
    "mouse wheel": ("wheel", "scroll"),
    "keystroke": ("key",),
    "score": ("score", "grade", "mark"),
    "time": ("time", "second", "minute", "duration"),
}


def estimate_readability(root: RootType, depth: int, functions: Sequence[str]) -> float:
    """Return a value from 1 (hard) to 5 (easy), the rating scale of study participants."""
    cost = sum(FUNCTION_COSTS.get(name, TECHNICAL_COST) for name in functions)
    if any(a.startswith("running") and b in SUMMARY_FUNCTIONS for a, b in pairwise(functions)):
        cost += RUNNING_SUMMARY_COST
    return round(max(1.0, 5 - ROOT_COSTS[root] - LAYER_COST * max(depth - 1, 0) - cost), 1)


def infer_measure_root(name: str) -> RootType:
    """Return the root type that a keyword in the measure's `name` implies, or "click"."""
    for root, keywords in ROOT_KEYWORDS.items():
        if any(keyword in name.lower() for keyword in keywords):
            return root
    return "click"


def compute_word_frequency(sentence: str) -> float:
    """Return the mean Zipf frequency of the words: 3 is one per million, 6 one per thousand."""
    from wordfreq import tokenize, zipf_frequency

    words = [word for word in tokenize(sentence, "en") if not word[0].isdigit()]
    return statistics.fmean(zipf_frequency(word, "en") for word in words) if words else 0.0
