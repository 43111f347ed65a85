"""Reliance metrics of a decision log whose rows are in chronological order."""

from collections.abc import Sequence
from math import inf

import polars as pl

from tellwhy.decisions.intervals import RatioEstimator, compute_bounds
from tellwhy.decisions.schemas import COUNT_OUTCOMES, RelianceMetrics

_initial, _advice, _final, _truth = (
    pl.col(name).cast(pl.String) for name in ("initial", "advice", "final", "truth")
)
_trust = pl.col("trust").cast(pl.Float64)
_is_followed = _final == _advice
_is_advice_correct = _advice == _truth

# Whether each decision is an event of an outcome; null where the outcome is undefined. RAIR and RSR
# are from Schemmer et al. (2023).
_EVENTS = {
    "appropriate_compliance": _is_followed == _is_advice_correct,
    "overcompliance": pl.when(~_is_advice_correct).then(_is_followed),
    "undercompliance": pl.when(_is_advice_correct).then(~_is_followed),
    "switch_ratio": pl.when(_initial != _advice).then(_is_followed),
    "rair": pl.when((_initial != _truth) & _is_advice_correct).then(_is_followed),
    "rsr": pl.when((_initial == _truth) & ~_is_advice_correct).then(_final == _truth),
    "agreement": _is_followed,
    "human_accuracy": _initial == _truth,
    "model_accuracy": _is_advice_correct,
    "team_accuracy": _final == _truth,
}
OUTCOME_VALUES = {**_EVENTS, "decision_time": pl.col("seconds").cast(pl.Float64), "trust": _trust}


def _build_participant_tally(value: pl.Expr, is_defined: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    return value.fill_null(0), is_defined.cast(pl.UInt32)


def _build_tallies() -> dict[str, tuple[pl.Expr, pl.Expr]]:
    """Return each estimate's numerator and denominator, for one participant and condition."""
    ratings = pl.col("trust").drop_nulls()
    rating_count = pl.col("trust").count()
    has_known_truth = pl.col("appropriate_compliance").count() > 0
    return {
        **{
            f"{name}_rate" if name in COUNT_OUTCOMES else name: (
                pl.col(name).sum(),
                pl.col(name).count(),
            )
            for name in OUTCOME_VALUES
        },
        **{
            f"{name}_mean": _build_participant_tally(pl.col(name).sum(), has_known_truth)
            for name in COUNT_OUTCOMES
        },
        "initial_trust": _build_participant_tally(ratings.first(), rating_count > 0),
        "trust_difference": _build_participant_tally(
            ratings.last() - ratings.first(), rating_count > 1
        ),
    }


_TALLIES = _build_tallies()
_PROPORTIONS = {*_EVENTS, *(f"{name}_rate" for name in COUNT_OUTCOMES)}
_RATIOS = [
    RatioEstimator(
        name,
        is_proportion=name in _PROPORTIONS,
        scale=100 if name == "switch_ratio" else 1,
        minimum=-inf if "trust" in name else 0,  # another tool's ratings may be on any scale
    )
    for name in _TALLIES
]
_TOTALS = {
    **{name: f"{name}_rate_total" for name in COUNT_OUTCOMES},
    "disagreements": "switch_ratio_n",
    "switches": "switch_ratio_total",
    **{name: name for name in ("decisions", "pending", "unadvised")},
}


def compute_metrics(log: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Return the columns of `RelianceMetrics` per group of `by`; one row if `by` is empty."""
    return _pool_tallies(_tally_participants(log, by), by, [])


def compute_metrics_with_intervals(log: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Return `compute_metrics` with a `_low` and a `_high` column for each estimate."""
    pooled = _pool_tallies(
        _tally_participants(log, by),
        by,
        [term for ratio in _RATIOS for term in ratio.build_variance_terms()],
    )
    return pooled.select(*by, *RelianceMetrics.model_fields, *compute_bounds(pooled, _RATIOS))


def _tally_participants(log: pl.DataFrame, by: Sequence[str]) -> pl.LazyFrame:
    participant_key = list(dict.fromkeys([*by, "participant"]))
    cells = (
        log.lazy()
        .with_columns(**OUTCOME_VALUES)
        .group_by(list(dict.fromkeys([*participant_key, "condition"])))
        .agg(
            *(total.alias(f"{name}_total") for name, (total, _) in _TALLIES.items()),
            *(n.alias(f"{name}_n") for name, (_, n) in _TALLIES.items()),
            decisions=pl.len(),
            pending=pl.col("agreement").count() - pl.col("appropriate_compliance").count(),
            unadvised=pl.col("agreement").null_count(),
        )
    )
    if "condition" in participant_key:
        return cells
    return cells.drop("condition").group_by(participant_key).sum()


def _pool_tallies(tallies: pl.LazyFrame, by: Sequence[str], extra: list[pl.Expr]) -> pl.DataFrame:
    columns = {
        "participants": pl.len(),
        **{name: pl.col(source).sum() for name, source in _TOTALS.items()},
        **{ratio.name: ratio.scale * ratio.build_estimate() for ratio in _RATIOS},
    }
    expressions = [*(columns[name].alias(name) for name in RelianceMetrics.model_fields), *extra]
    if not by:
        return tallies.select(expressions).collect()
    return tallies.group_by(by).agg(expressions).sort(by, nulls_last=True).collect()
