"""Logistic regression that is returned only with a high-confidence bound on equalised odds."""

from math import ceil, sqrt
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_ndtr, logit, ndtr

from tellwhy.core.errors import InvalidInputError
from tellwhy.fairness.auditing.groups import build_cell_masks, compute_flag_rates
from tellwhy.fairness.learning.additive import (
    CELL_NAMES,
    AdditiveClassifier,
    require_cell_sizes,
    to_matrix,
)
from tellwhy.fairness.learning.label_tilting import LabelTilter, Objective
from tellwhy.stats.intervals import NORMAL, Rate, Values, compute_difference_interval

SAFETY_SHARE = 0.6
MIN_SAFETY_CELL_SIZE = 30  # below this, a score interval may lose its coverage
PASS_PROBABILITY_WEIGHT = 0.12  # accuracy traded per unit of log probability of passing the test
MARGIN_STANDARD_ERRORS = 1.65  # margin of the suggested epsilon, for a pass rate of about 90%
RIDGE = 0.5
MIN_PASS_PROBABILITY_RATIO = 0.75  # relative to a fit without direction constraints
FLAG_TEMPERATURE = 0.15  # width of the smoothed flag, in standard deviations of the log-odds
MIN_SKILL_RATIO = 0.25  # of the baseline's TPR - FPR; below it, a candidate is a dummy classifier


class NoSolutionError(InvalidInputError):
    """No model passed the safety test."""


class SeldonianLogisticRegression(AdditiveClassifier):
    """With probability 1 - `delta`, `fit` returns no model with an error-rate gap over `epsilon`.

    A candidate is fitted on one part of the rows, and its flags are tested once on the other. The
    test passes if the one-sided Newcombe limits on both gaps, in both directions, are within
    `epsilon`. A model that violates its bound passes only if the limit on its worst gap is wrong,
    so each limit may use the whole of `delta` (an intersection-union test).
    """

    def __init__(
        self,
        epsilon: float = 0.05,
        delta: float = 0.05,
        threshold: float = 0.5,
        directions: Any = None,
        random_state: int = 0,
        may_reverse: bool = True,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.threshold = threshold
        self.directions = directions
        self.random_state = random_state
        self.may_reverse = may_reverse

    def fit(self, x: Any, y: Any, sensitive_features: Any, safety: Any = None) -> Self:
        """Fit a candidate and test it, or raise `NoSolutionError` and stay unfitted.

        `sensitive_features` is 1 in the group, 0 outside it and NaN if unknown. `safety` is the
        mask of test rows, one per student; by default they are drawn at random.
        """
        x, y, member = to_matrix(x), np.asarray(y, float), np.asarray(sensitive_features, float)
        if safety is None:
            rng = np.random.default_rng(self.random_state)
            safety = rng.permutation(len(y)) < SAFETY_SHARE * len(y)
        safety_counts = build_cell_masks(y[safety], member[safety]).sum(axis=1)
        try:
            self._require_safety_rows(safety_counts)
            self.fit_candidate(x[~safety], y[~safety], member[~safety], safety_counts)
            rates = compute_flag_rates(self.predict(x[safety]), y[safety], member[safety])
            self._run_safety_test(rates, len(y))
        except NoSolutionError:
            for attribute in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, attribute)
            raise
        return self

    def fit_candidate(
        self, x: Any, y: Any, sensitive_features: Any, safety_counts: Any = None
    ) -> Self:
        """Fit a model that is predicted to pass the test, but is untested and has no guarantee.

        `safety_counts` has the number of safety rows in each of the four cells. If it is None, the
        candidate leaves no margin for a test, and targets approximately `epsilon`.
        """
        x, y, member = to_matrix(x), np.asarray(y, float), np.asarray(sensitive_features, float)
        require_cell_sizes(y, member)
        tilter = LabelTilter(self._fit_units(x), y, self._get_unit_signs(), RIDGE)
        cutoff = logit(self.threshold)
        baseline_flags = tilter.baseline_output >= cutoff

        rates = compute_flag_rates(baseline_flags, y, member)
        test_sizes = np.full(4, np.inf) if safety_counts is None else safety_counts
        half_widths, noise = self._predict_test_errors(rates, test_sizes)
        self.margin_ = float(max(half_widths + MARGIN_STANDARD_ERRORS * noise))
        max_gaps = self.epsilon + noise if safety_counts is None else self.epsilon - half_widths
        masks = build_cell_masks(y, member)
        means = masks / masks.sum(axis=1, keepdims=True)
        contrasts = means[::2] - means[1::2]
        objective = _build_objective(y, self.threshold, contrasts, max_gaps, noise)
        min_skill = MIN_SKILL_RATIO * max(_compute_skill(baseline_flags, y), 0)

        def is_dummy(output: np.ndarray) -> bool:
            return _compute_skill(output >= cutoff, y) <= min_skill

        def compute_pass_probability(output: np.ndarray) -> float:
            slack = (max_gaps + np.outer([-1, 1], contrasts @ (output >= cutoff))) / noise
            return 0.0 if is_dummy(output) else float(ndtr(slack).prod())

        weights, output = tilter.optimise_tilts(objective, contrasts * len(y))
        probability = compute_pass_probability(output)
        if self.may_reverse and tilter.signs.any() and probability < MIN_PASS_PROBABILITY_RATIO:
            # If every feature favours the same group, only a reversed weight can cancel that.
            unsigned = tilter.optimise_tilts(objective, contrasts * len(y), signed=False)
            if probability < MIN_PASS_PROBABILITY_RATIO * compute_pass_probability(unsigned[1]):
                weights, output = unsigned

        self.threshold_ = float(expit(self._calibrate(weights, output, y) @ [cutoff, 1]))
        self.dummy_ = is_dummy(output)
        return self

    def _predict_test_errors(
        self, rates: list[Rate], safety_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return per gap the test's half-width, and the standard error between the two parts."""
        variances = np.array([max(rate.value * (1 - rate.value), 0.05) for rate in rates])
        candidate_variance = (variances / [rate.count for rate in rates]).reshape(2, 2).sum(axis=1)
        test_variance = (variances / safety_counts).reshape(2, 2).sum(axis=1)
        correction = (0.5 / safety_counts).reshape(2, 2).sum(axis=1)
        half_widths = NORMAL.inv_cdf(1 - self.delta) * np.sqrt(test_variance) + correction
        return half_widths, np.sqrt(candidate_variance + test_variance)

    def _require_safety_rows(self, safety_counts: np.ndarray) -> None:
        if safety_counts.min() >= MIN_SAFETY_CELL_SIZE:
            return
        # The margin is widest at a rate of 0.5, so these sizes suffice for any model.
        size_ratio = SAFETY_SHARE / (1 - SAFETY_SHARE)
        sizes = np.maximum(safety_counts, 1)
        rates = [Rate(0.5, size / size_ratio) for size in sizes]
        half_widths, noise = self._predict_test_errors(rates, sizes)
        margin = max(half_widths + MARGIN_STANDARD_ERRORS * noise)
        size_factor = max((margin / self.epsilon) ** 2, 1.5 * MIN_SAFETY_CELL_SIZE / sizes.min())
        raise NoSolutionError(
            f"No solution found: cannot estimate the gaps, as fewer than {MIN_SAFETY_CELL_SIZE} "
            f"safety students {CELL_NAMES[safety_counts.argmin()]}. This holds for any epsilon. "
            f"Epsilon {self.epsilon:g} requires about {_round_up(size_factor):,} times as many "
            "students. Train on more courses, or choose a larger group."
        )

    def _run_safety_test(self, rates: list[Rate], row_count: int) -> None:
        self.bound_ = float(compute_upper_bound(rates, self.delta))
        self.gaps_ = [rates[0].value - rates[1].value, rates[2].value - rates[3].value]
        self.safety_rows_ = int(sum(rate.count for rate in rates))
        if self.dummy_:
            raise NoSolutionError(
                f"No solution found: within epsilon {self.epsilon:g}, the best model is "
                "little better than a random classifier. Try epsilon "
                f"{min(2 * self.epsilon + self.margin_, 0.99):.2f}, a later `as_of_day`, or more "
                "feature families."
            )
        if self.bound_ > self.epsilon:
            feasible_epsilon = max(self.bound_, self.margin_)
            epsilon_text = f"Epsilon {ceil(100 * feasible_epsilon) / 100:g}"
            suggestion = epsilon_text if feasible_epsilon < 0.99 else "No epsilon"
            required_rows = _round_up(row_count * (feasible_epsilon / self.epsilon) ** 2)
            raise NoSolutionError(
                f"No solution found: with confidence {1 - self.delta:g}, the gap could be as "
                f"large as {self.bound_:.3f}, which exceeds epsilon {self.epsilon:g}. "
                f"{suggestion} would probably pass with these {row_count:,} rows; "
                f"epsilon {self.epsilon:g} requires about {required_rows:,}."
            )


def compute_upper_bound(rates: list[Rate], delta: float) -> Values:
    """Return the 1 - `delta` upper limit on both gaps, from the four cells' `rates`."""
    z = NORMAL.inv_cdf(1 - delta)
    # Without the continuity correction, the limit is wrong a little more often than delta.
    tpr_bound, fpr_bound = (
        np.abs(compute_difference_interval(a, b, z)).max(axis=0) + 0.5 / a.count + 0.5 / b.count
        for a, b in (rates[:2], rates[2:])
    )
    return np.maximum(tpr_bound, fpr_bound)


def _build_objective(
    y: np.ndarray, threshold: float, contrasts: np.ndarray, max_gaps: np.ndarray, noise: np.ndarray
) -> Objective:
    """Return the misclassification cost minus the weighted log probability of passing the test."""
    # A threshold t is optimal if a false positive costs t and a false negative 1 - t.
    costs = (threshold - y) / (2 * threshold * (1 - threshold) * len(y))
    cutoff = logit(threshold)
    # Trade less accuracy if even a perfectly fair model would often fail the test.
    max_probability = np.prod(np.maximum(2 * ndtr(max_gaps / noise) - 1, 0))
    weight = PASS_PROBABILITY_WEIGHT * max(max_probability, 0.75) ** 2

    def compute_objective(output: np.ndarray) -> tuple[float, np.ndarray]:
        # Flags are smoothed in standard deviations, or shrinking the outputs would shrink the gaps.
        deviation = sqrt(output.var() + 1e-12)
        standardised = (output - cutoff) / deviation
        flags = expit(standardised / FLAG_TEMPERATURE)
        slack = (max_gaps + np.outer([-1, 1], contrasts @ flags)) / noise
        log_probability = log_ndtr(slack)
        hazard = np.exp(-(slack**2) / 2 - log_probability) / (sqrt(2 * np.pi) * noise)
        slopes = costs + weight * (hazard[0] - hazard[1]) @ contrasts
        slopes *= flags * (1 - flags) / (FLAG_TEMPERATURE * deviation)
        slopes -= (slopes @ standardised) * (standardised - standardised.mean()) / len(y)
        return float(costs @ flags - weight * log_probability.sum()), slopes

    return compute_objective


def _compute_skill(flagged: np.ndarray, y: np.ndarray) -> float:
    return float(flagged[y == 1].mean() - flagged[y == 0].mean())


def _round_up(number: float) -> int:
    """Round `number` up to two significant figures."""
    step = 10 ** max(len(str(int(number))) - 2, 0)
    return ceil(number / step) * step
