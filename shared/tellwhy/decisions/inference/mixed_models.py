"""Conversion of mixed model fits to the fields of `Effect`."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import fdtrc, stdtr, stdtrit

from tellwhy.decisions.inference.linear_mixed import LinearMixedFit, fit_linear_mixed
from tellwhy.decisions.inference.logistic_mixed import LogisticMixedFit, fit_logistic_mixed

# The fields of an `Effect` for each group: first the reference's intercept, then the contrasts.
Terms = list[dict[str, Any]]

NOT_CONVERGED = "The model did not converge; more participants are needed."
NO_VARIATION = "The results do not vary between participants, so they have no standard error."


def compute_wald_test(estimate: float, se: float, df: float = np.inf) -> dict[str, Any]:
    """Return a t test and its 95% interval; with infinite `df`, a z test."""
    half_width = stdtrit(df, 0.975) * se
    return {
        "estimate": float(estimate),
        "se": float(se),
        "low": float(estimate - half_width),
        "high": float(estimate + half_width),
        "statistic": float(estimate / se),
        "df": float(df) if np.isfinite(df) else None,
        "p": float(2 * stdtr(df, -abs(estimate / se))),
    }


def fit_linear_terms(values: pl.DataFrame, groups: list[str]) -> Terms:
    """Fit `value ~ group + (1 | participant)`; by least squares if no participant repeats."""
    has_repeats = values["participant"].is_duplicated().any()
    return extract_linear_terms(
        fit_linear_model(values, groups, ["participant"] if has_repeats else []), groups
    )


def fit_linear_model(
    values: pl.DataFrame, groups: list[str], random_factors: list[str]
) -> LinearMixedFit | None:
    """Fit with an intercept per `random_factors`. Return None if no group has any variance."""
    ranges = values.group_by("group").agg(pl.col("value").max() - pl.col("value").min())
    if not (ranges["value"] > 1e-9).any():
        return None
    response = values["value"].cast(pl.Float64).to_numpy()
    factors = [_encode_levels(values[name]) for name in random_factors]
    return fit_linear_mixed(response, _encode_groups(values, groups), factors)


def fit_logistic_terms(tasks: pl.DataFrame, groups: list[str]) -> Terms:
    """Fit `event ~ group + (1 | participant)`. Counts give the same fit as single decisions."""
    cells = _encode_levels(tasks["participant"]), _encode_groups(tasks, groups)
    events, trials = np.zeros((2, cells[0].max() + 1, len(groups)))
    np.add.at(events, cells, tasks["events"].to_numpy())
    np.add.at(trials, cells, tasks["trials"].to_numpy())
    fit = fit_logistic_mixed(events, trials)
    if fit is None:
        return [{"reason": NOT_CONVERGED}] * len(groups)
    return _build_terms(fit, np.full(len(groups), np.inf))


def extract_linear_terms(fit: LinearMixedFit | None, groups: list[str]) -> Terms:
    if fit is None or fit.residual_variance_ratio < 1e-7:
        return [{"reason": NO_VARIATION}] * len(groups)
    if not fit.converged:
        return [{"reason": NOT_CONVERGED}] * len(groups)
    return _build_terms(fit, fit.compute_df(np.eye(len(groups))))


def compute_omnibus_test(fit: LinearMixedFit) -> dict[str, Any]:
    """Return the F test of equal group means. `df` is Satterthwaite's denominator."""
    statistic, df = fit.compute_f_test()
    p_value = float(fdtrc(len(fit.coefficients) - 1, df, statistic))
    return {"statistic": statistic, "df": df, "p": p_value, "singular": fit.singular}


def _build_terms(fit: LinearMixedFit | LogisticMixedFit, dfs: np.ndarray) -> Terms:
    standard_errors = np.sqrt(fit.covariance.diagonal())
    return [
        compute_wald_test(estimate, se, df) | {"singular": fit.singular}
        for estimate, se, df in zip(fit.coefficients, standard_errors, dfs, strict=True)
    ]


def _encode_groups(rows: pl.DataFrame, groups: list[str]) -> np.ndarray:
    """Return each row's index in `groups`, whose first entry is the reference."""
    return rows["group"].replace_strict(groups, range(len(groups))).to_numpy()


def _encode_levels(labels: pl.Series) -> np.ndarray:
    return labels.rank("dense").to_numpy().astype(np.intp) - 1
