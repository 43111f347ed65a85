"""Agreement between two models' predictions for the same students."""

import polars as pl

KEY_COLUMNS = ["course", "student"]


def pair_predictions(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Join two tables of `course, student, estimate, at_risk`, largest difference first."""
    columns = [*KEY_COLUMNS, "estimate", "at_risk"]
    return (
        first.select(columns)
        .join(second.select(columns), on=KEY_COLUMNS, suffix="_other")
        .rename({"estimate_other": "other_estimate", "at_risk_other": "other_at_risk"})
        .with_columns(difference=pl.col("other_estimate") - pl.col("estimate"))
        .sort(-pl.col("difference").abs(), *KEY_COLUMNS)
    )


def compute_agreement(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return agreement statistics per course. `kappa` is Cohen's kappa of `at_risk`."""
    this, other = pl.col("at_risk"), pl.col("other_at_risk")
    agreement = (this == other).mean()
    chance_agreement = this.mean() * other.mean() + (1 - this.mean()) * (1 - other.mean())
    spearman = pl.corr("estimate", "other_estimate", method="spearman")
    return (
        pairs.group_by("course")
        .agg(
            students=pl.len(),
            both_at_risk=(this & other).sum(),
            only_this=(this & ~other).sum(),
            only_other=(~this & other).sum(),
            agreement=agreement,
            kappa=((agreement - chance_agreement) / (1 - chance_agreement)).fill_nan(None),
            rank_correlation=spearman.fill_nan(None),
            mean_difference=pl.col("difference").mean(),
            mean_absolute_difference=pl.col("difference").abs().mean(),
        )
        .sort("course")
    )
