"""Simulated decision logs with a known truth, for the tests and the benchmark."""

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import norm

from tellwhy.decisions.inference import contrasts
from tellwhy.decisions.schemas import COUNT_OUTCOMES, INTERCEPT

CONDITIONS = ["expert", "featuretools", "tsfresh"]
CORRECT_ADVICE_LOG_ODDS, WRONG_ADVICE_LOG_ODDS = 1.2, 0.2
PARTICIPANT_SD = 0.6


def simulate_log(
    participant_count, seed=0, *, shifts=(0, 0, 0), keep=0.8, pool=None, between=False, task_sd=1
):
    """Simulate the trust protocol: 3 conditions x 4 tasks x 3 levels, with 25% wrong advice.

    `shifts` are added to the log odds of following the advice, and `task_sd` is their standard
    deviation between tasks. With `pool`, all participants share that many tasks per condition;
    without it, tasks are independent. An answer is repeated at the next level with probability
    `keep`, and otherwise resampled.
    """
    rng = np.random.default_rng(seed)
    shape = (participant_count, 3, 4)
    participant, block, slot = np.indices(shape)
    condition = participant % 3 if between else block
    wrong = slot == 0
    if pool:
        order = np.argsort(rng.random((participant_count, 3, pool - pool // 4)))[..., :3]
        selection = np.concatenate(
            [rng.integers(pool // 4, size=(participant_count, 3, 1)), order], axis=2
        )
        task = block * pool + selection + np.where(wrong, 0, pool // 4)
        difficulty = rng.normal(size=3 * pool)[task]
    else:
        task, difficulty = 4 * block + slot, rng.normal(size=shape)
    probability = expit(
        np.where(wrong, WRONG_ADVICE_LOG_ODDS, CORRECT_ADVICE_LOG_ODDS)
        + np.asarray(shifts)[condition]
        + PARTICIPANT_SD * rng.normal(size=(participant_count, 1, 1))
        + task_sd * difficulty
    )
    followed = rng.random((*shape, 3)) < probability[..., None]
    for level in (1, 2):
        is_repeated = rng.random(shape) < keep
        followed[..., level] = np.where(is_repeated, followed[..., level - 1], followed[..., level])
    truth = rng.random(shape) < 0.5
    initial = truth ^ (rng.random(shape) < 0.4)
    advice = np.repeat(truth ^ wrong, 3)

    def to_labels(passes):
        return np.where(passes, "pass", "fail")

    return pl.DataFrame(
        {
            "participant": np.char.add("p", np.repeat(participant + 1, 3).astype(str)),
            "condition": np.array(CONDITIONS)[np.repeat(condition, 3)],
            "task": np.repeat(task + 1, 3).astype(str),
            "level": np.tile([1, 2, 3], participant_count * 12),
            "initial": to_labels(np.repeat(initial, 3)),
            "advice": to_labels(advice),
            "final": to_labels(advice == followed.ravel()),
            "truth": to_labels(np.repeat(truth, 3)),
            "trust": 1.0 + rng.binomial(4, np.repeat(probability, 3)),
            "seconds": rng.lognormal(2.7, 0.5, participant_count * 36).round(2),
        }
    )


def compute_true_difference(outcome, shift):
    """Return the change in the proportion of `outcome` for a `shift` in the log odds."""
    noise = np.hypot(PARTICIPANT_SD, 1) * norm.ppf((np.arange(2000) + 0.5) / 2000)
    right, wrong = (
        np.mean(expit(base + shift + noise) - expit(base + noise))
        for base in (CORRECT_ADVICE_LOG_ODDS, WRONG_ADVICE_LOG_ODDS)
    )
    return {
        "appropriate_compliance": 0.75 * right - 0.25 * wrong,
        "overcompliance": wrong,
        "undercompliance": -right,
    }[outcome]


def compute_leading_contrasts(log, outcomes=COUNT_OUTCOMES):
    """Return the task-clustered contrasts of `outcomes`, skipping the other tests."""
    log = log.with_columns(group="condition")
    agreement_tasks = contrasts.tally_tasks(log, "agreement")
    rows = []
    for outcome in outcomes:
        fallback_tasks = (
            contrasts.tally_tasks(log, "trust") if outcome == "initial_trust" else agreement_tasks
        )
        tests = contrasts.compare_by_task(
            contrasts.tally_tasks(log, outcome), fallback_tasks, CONDITIONS, outcome
        )
        rows += [
            effect.model_dump() for effect in tests if effect.leading and effect.term != INTERCEPT
        ]
    return rows
