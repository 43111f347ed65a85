"""A logistic model with random intercepts per participant and per participant and task.

    logit P = mean[condition] + participant_sd * u[participant] + task_sd * v[participant, task]

The likelihood is integrated on a grid. If a task's levels are highly correlated, Laplace's
approximation estimates a task variance in the hundreds, and its tests lose their nominal size.
Tasks with equal condition and counts share one inner integral, and participants with equal counts
one outer integral, so the cost is nearly independent of the sample size.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

Array = NDArray[np.floating]
Grid = tuple[Array, Array]  # nodes, and their weights

MAX_SD = 8.0  # the task effect has no finite estimate when every level repeats the first
SINGULAR_SD = 0.02
TASK_NODE_COUNT = 81


@dataclass(frozen=True)
class NestedFit:
    log_odds: Array
    covariance: Array
    participant_sd: float
    task_sd: float | None
    converged: bool

    @property
    def singular(self) -> bool:
        sds = (self.participant_sd, self.task_sd)
        return any(sd is not None and sd < SINGULAR_SD for sd in sds)

    def compute_marginal_slope(self, log_odds: float) -> float:
        """Return the derivative of the marginal event probability at `log_odds`."""
        nodes, weights = _build_normal_grid(401)
        probability = expit(log_odds + np.hypot(self.participant_sd, self.task_sd or 0) * nodes)
        return float(weights @ (probability * (1 - probability)))


@dataclass(frozen=True)
class _TaskPatterns:
    condition: NDArray[np.int64]  # `condition`, `trials` and `events` define a task pattern
    trials: Array
    events: Array
    task_counts: Array  # participant pattern x task pattern
    frequencies: Array  # the participant count of each participant pattern


@threadpool_limits.wrap(1, "blas")  # for these small products, threading only adds overhead
def fit_nested_logistic(
    participant: NDArray[np.int64],
    condition: NDArray[np.int64],
    trials: NDArray[np.int64],
    events: NDArray[np.int64],
) -> NestedFit:
    """Fit to one entry per participant and task; `participant` and `condition` are codes from 0.

    The covariance is the sandwich estimator over participants, so it is robust to any correlation
    between the levels of a task.
    """
    patterns = _collapse_patterns(participant, condition, trials, events)
    has_repeats = bool(trials.max() > 1)
    max_trials = np.bincount(participant, trials).max()
    outer = _build_normal_grid(int(np.clip(10 * np.sqrt(max_trials), 41, 401)))
    inner = _build_normal_grid(TASK_NODE_COUNT) if has_repeats else (np.zeros(1), np.ones(1))
    participant_count = patterns.frequencies.sum()

    def evaluate_likelihood(theta: Array) -> tuple[Array, Array]:
        # Optimise over angles, so that both bounds of a standard deviation are smooth optima.
        means, angles = theta[:-2], theta[-2:]
        sds = MAX_SD * np.sin(angles / 4)
        likelihood, scores = _compute_log_likelihood(means, sds, patterns, outer, inner)
        scores[:, -2:] *= MAX_SD / 4 * np.cos(angles / 4)
        return likelihood, scores

    def compute_loss(theta: Array) -> tuple[float, Array]:
        likelihood, scores = evaluate_likelihood(theta)
        loss = float(-patterns.frequencies @ likelihood / participant_count)
        return loss, -patterns.frequencies @ scores / participant_count

    proportions = np.bincount(condition, events) / np.bincount(condition, trials)
    start = np.append(logit(proportions) * (2 if has_repeats else 1), [0.4, 2.0 * has_repeats])
    result = minimize(compute_loss, start, jac=True, method="BFGS", options={"gtol": 1e-6})

    gradients = [compute_loss(result.x + step)[1] for step in 1e-5 * np.eye(len(start))]
    information = participant_count * (np.array(gradients) - result.jac) / 1e-5
    influence = (evaluate_likelihood(result.x)[1] @ np.linalg.pinv(information, 1e-7))[:, :-2]
    participant_sd, task_sd = np.abs(MAX_SD * np.sin(result.x[-2:] / 4))
    return NestedFit(
        log_odds=result.x[:-2],
        covariance=influence.T @ (patterns.frequencies[:, None] * influence),
        participant_sd=float(participant_sd),
        task_sd=float(task_sd) if has_repeats else None,
        converged=bool(np.abs(result.jac).max() < 1e-4),
    )


def _collapse_patterns(
    participant: NDArray[np.int64],
    condition: NDArray[np.int64],
    trials: NDArray[np.int64],
    events: NDArray[np.int64],
) -> _TaskPatterns:
    shape = (condition.max() + 1, trials.max() + 1, events.max() + 1)
    codes = np.ravel_multi_index((condition, trials, events), shape)
    pattern_codes, pattern_index = np.unique(codes, return_inverse=True)
    task_counts = np.zeros((participant.max() + 1, len(pattern_codes)))
    np.add.at(task_counts, (participant, pattern_index), 1)
    task_counts, counts = np.unique(task_counts, axis=0, return_counts=True)
    condition, trials, events = np.unravel_index(pattern_codes, shape)
    return _TaskPatterns(condition, 1.0 * trials, 1.0 * events, task_counts, 1.0 * counts)


def _build_normal_grid(size: int) -> Grid:
    """Return uniform nodes, which resolve a steep logistic curve better than Gauss-Hermite."""
    nodes = np.linspace(-5, 5, size)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def _compute_log_likelihood(
    means: Array, sds: Array, patterns: _TaskPatterns, outer: Grid, inner: Grid
) -> tuple[Array, Array]:
    """Return the log likelihood of each participant pattern, and its gradient."""
    (u, u_weights), (v, v_weights), (participant_sd, task_sd) = outer, inner, sds
    # Per task pattern and node of u: the log likelihood, and its derivatives in mean and task_sd.
    log_task, by_mean, by_task_sd = np.empty((3, len(patterns.trials), len(u)))
    for condition, mean in enumerate(means):
        mask = patterns.condition == condition
        trials, events = patterns.trials[mask, None, None], patterns.events[mask, None, None]
        eta = np.minimum(mean + participant_sd * u[:, None] + task_sd * v, 500)
        odds = np.exp(eta)
        density = np.exp(events * eta - trials * np.log1p(odds))
        mass = density @ v_weights + 1e-300
        residual = density * (events - trials * (odds / (1 + odds)))
        log_task[mask] = np.log(mass)
        by_mean[mask] = residual @ v_weights / mass
        by_task_sd[mask] = residual @ (v * v_weights) / mass

    joint = patterns.task_counts @ log_task + np.log(u_weights)
    peak = joint.max(axis=1)
    posterior = np.exp(joint - peak[:, None])
    total = posterior.sum(axis=1)

    def compute_expectation(slopes: Array) -> Array:
        return patterns.task_counts * (posterior @ slopes.T) / total[:, None]

    scores = np.column_stack(
        [
            compute_expectation(by_mean) @ np.eye(len(means))[patterns.condition],
            compute_expectation(by_mean * u).sum(axis=1),
            compute_expectation(by_task_sd).sum(axis=1),
        ]
    )
    return peak + np.log(total), scores
