"""Selection of the tests for a decision log, and their preconditions."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import polars as pl

from tellwhy.decisions import metrics
from tellwhy.decisions.inference import task_clustered
from tellwhy.decisions.inference.mixed_models import Terms, fit_linear_terms, fit_logistic_terms
from tellwhy.decisions.schemas import (
    COUNT_OUTCOMES,
    INTERCEPT,
    OUTCOMES,
    Effect,
    RelianceMetrics,
    StatisticalModel,
)
from tellwhy.stats.multiple_testing import adjust_holm

MIN_PARTICIPANTS = 5
PROPORTION_NOTE = "A difference in shares, since a condition has no log odds."
TESTED_OUTCOMES = [name for name in OUTCOMES if name in RelianceMetrics.model_fields]

Fitter = Callable[[pl.DataFrame, list[str]], Terms]


def compare_conditions(log: pl.DataFrame, conditions: list[str]) -> list[Effect]:
    """Compare each of `conditions` with the first, on every metric."""
    log = log.with_columns(group="condition")
    values = metrics.compute_metrics(log, ["participant", "group"])
    agreement_tasks = tally_tasks(log, "agreement")
    effects = []
    for outcome in TESTED_OUTCOMES:
        # `model_accuracy` is not a response, and `trust_difference` is not defined per task.
        is_response = outcome != "model_accuracy"
        is_per_task = is_response and outcome != "trust_difference" and values[outcome].count()
        if is_per_task:
            tasks = tally_tasks(log, outcome)
            fallback = tally_tasks(log, "trust") if outcome == "initial_trust" else agreement_tasks
            effects += compare_by_task(tasks, fallback, conditions, outcome)
            if outcome in COUNT_OUTCOMES:
                effects += compare_groups(
                    tasks, conditions, fit_logistic_terms, outcome=outcome, model="logistic"
                )
        is_leading = not is_per_task and is_response
        effects += _compare_values(values, conditions, outcome, leading=is_leading)
    return effects


def compare_by_task(
    tasks: pl.DataFrame, fallback_tasks: pl.DataFrame, conditions: list[str], outcome: str
) -> list[Effect]:
    """Run the task-clustered tests of `outcome`.

    An event with proportion 0 or 1 in a condition has no finite log odds, so the difference in
    proportions becomes the leading test.
    """

    def fit_effects(model: StatisticalModel, fitter: Callable[..., Terms]) -> list[Effect]:
        fitter = partial(fitter, fallback_tasks=fallback_tasks)
        return compare_groups(tasks, conditions, fitter, outcome=outcome, model=model, leading=True)

    def count_estimates(effects: list[Effect]) -> int:
        return sum(effect.reason is None for effect in effects[1:])

    if outcome not in COUNT_OUTCOMES:
        return fit_effects("linear_by_task", task_clustered.fit_linear_terms)
    log_odds = fit_effects("logistic_by_task", task_clustered.fit_logistic_terms)
    if count_estimates(log_odds) == len(conditions) - 1:
        return log_odds
    proportions = fit_effects("linear_by_task", task_clustered.fit_linear_terms)
    if count_estimates(proportions) <= count_estimates(log_odds):
        return log_odds
    for effect in proportions:
        effect.note = effect.note or PROPORTION_NOTE
    for effect in log_odds:
        effect.leading = False
    return proportions + log_odds


def compare_levels(log: pl.DataFrame) -> list[Effect]:
    """Compare each explanation level with the lowest, on each participant's value per level."""
    log = log.drop_nulls("level").with_columns(group=pl.col("level").cast(pl.String))
    levels = [str(level) for level in log["level"].unique().sort()]
    values = metrics.compute_metrics(log, ["participant", "group"])
    # These two outcomes are determined before the advice, so they are equal at every level.
    return [
        effect
        for outcome in TESTED_OUTCOMES
        if outcome not in ("human_accuracy", "model_accuracy")
        for effect in _compare_values(values, levels, outcome, leading=True, factor="level")
    ]


def _compare_values(
    values: pl.DataFrame, groups: list[str], outcome: str, **fields: Any
) -> list[Effect]:
    value = pl.col(outcome).cast(pl.Float64)
    if outcome in COUNT_OUTCOMES:  # a count over no decisions is null, not 0
        value = pl.when(pl.col(f"{outcome}_mean").is_not_null()).then(value)
        if values.filter(value.is_not_null())["decisions"].n_unique() > 1:
            fields["note"] = "Participants made unequal numbers of decisions, which counts reflect."
    rows = values.select("participant", "group", value=value).drop_nulls()
    return compare_groups(rows, groups, fit_linear_terms, outcome=outcome, model="linear", **fields)


def tally_tasks(log: pl.DataFrame, outcome: str) -> pl.DataFrame:
    """Aggregate `outcome` per participant and task, as `task_clustered` requires."""
    first_only = outcome == "initial_trust"
    value = metrics.OUTCOME_VALUES["trust" if first_only else outcome]
    advice_right = metrics.OUTCOME_VALUES["model_accuracy"].fill_null(value=False)
    rows = log.lazy().select("participant", "group", "task", value=value, advice_right=advice_right)
    rows = rows.drop_nulls("value")
    if first_only:
        rows = rows.unique(["participant", "group"], keep="first", maintain_order=True)
    total = pl.col("value").sum() * (100 if outcome == "switch_ratio" else 1)
    return (
        rows.group_by("participant", "group", "task", maintain_order=True)
        .agg(pl.col("advice_right").first(), trials=pl.len(), events=total)
        .collect()
    )


def compare_groups(
    rows: pl.DataFrame, groups: list[str], fitter: Fitter, **fields: Any
) -> list[Effect]:
    """Return one effect per group: an estimate, or a `reason` if it has too little data."""
    if rows.is_empty():
        return [Effect(term=INTERCEPT, reason="No answer so far gives this a value.", **fields)]
    # A control condition without advice has no compliance, so the next group is the reference.
    present = set(rows["group"].unique())
    reference = next(group for group in groups if group in present)
    groups = sorted(groups, key=lambda group: group != reference)
    reasons = _find_inestimable(rows, groups, log_odds=fields["model"].startswith("logistic"))
    estimable = [group for group in groups if group not in reasons]
    terms: dict[str, dict[str, Any]] = {}
    if groups[0] in reasons:
        default_reason = reasons[groups[0]] + " It is the reference."
    elif len(estimable) < 2:
        default_reason = f"There is nothing to compare '{groups[0]}' with."
    else:
        default_reason = ""
        rows = rows.filter(pl.col("group").is_in(estimable))
        terms = dict(zip(estimable, fitter(rows, estimable), strict=True))
    fields |= {"reference": groups[0], "participants": rows["participant"].n_unique()}
    return [
        Effect(
            term=group if index else INTERCEPT,
            **fields | (terms.get(group) or {"reason": reasons.get(group, default_reason)}),
        )
        for index, group in enumerate(groups)
    ]


def _find_inestimable(rows: pl.DataFrame, groups: list[str], *, log_odds: bool) -> dict[str, str]:
    """Map each group that cannot be estimated to the reason."""
    reasons = {}
    if log_odds:
        proportions = rows.group_by("group").agg(pl.col("events").sum() / pl.col("trials").sum())
        for group, proportion in proportions.filter(pl.col("events").is_in([0.0, 1.0])).rows():
            frequency = "always" if proportion else "never"
            reasons[group] = f"In '{group}' this {frequency} happened, so it has no log odds."
    participant_counts = dict(rows.group_by("group").agg(pl.col("participant").n_unique()).rows())
    for group in groups:
        if group not in participant_counts:
            reasons[group] = f"No answer in '{group}' gives this a value."
        elif participant_counts[group] < MIN_PARTICIPANTS:
            reasons[group] = (
                f"A test needs {MIN_PARTICIPANTS} participants with a value, "
                f"and '{group}' has {participant_counts[group]}."
            )
    return reasons


def adjust_p_values(
    effects: Sequence[Effect], primary_outcomes: Collection[str] = ()
) -> list[Effect]:
    """Add Holm's (1979) step-down adjustment, in place.

    The leading tests of the primary outcomes are one family, the other leading tests a second,
    and the remaining tests one family per model. Intercepts are not hypotheses.
    """
    families: dict[str, list[tuple[float, Effect]]] = defaultdict(list)
    for effect in effects:
        if effect.p is not None and effect.term != INTERCEPT:
            leading_family = "primary" if effect.outcome in primary_outcomes else "secondary"
            effect.holm_family = leading_family if effect.leading else effect.model
            families[effect.holm_family].append((effect.p, effect))
    for family in families.values():
        p_values, members = zip(*family, strict=True)
        for effect, p_holm in zip(members, adjust_holm(p_values), strict=True):
            effect.p_holm = p_holm
    return list(effects)
