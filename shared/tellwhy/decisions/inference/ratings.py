"""Tests of how feature ratings depend on the features' attributes.

`ratings` has one row per rating: `participant`, `rating`, and the feature's `family`,
`data_type`, `depth`, `functions` and `description`.
"""

from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from tellwhy.decisions import intervals
from tellwhy.decisions.inference import contrasts, mixed_models
from tellwhy.decisions.schemas import Effect
from tellwhy.features.descriptions import compute_word_frequency

# A feature composed of several functions is in the group of each.
FACTORS = {
    "family": pl.col("family"),
    "data_type": pl.col("data_type"),
    "depth": pl.when(pl.col("depth") >= 3)
    .then(pl.lit("3 or more"))
    .otherwise(pl.col("depth").clip(1).cast(pl.String)),
    "function": pl.col("functions").list.unique(),
}
OVERLAP_NOTE = "A feature counts under each of its functions, so the groups overlap."
MIN_POINT_COUNT = 5


def compute_mean_ratings(ratings: pl.DataFrame) -> pl.DataFrame:
    """Return the mean rating per group of each factor, and per feature."""
    grouped = {factor: _assign_groups(ratings, factor) for factor in FACTORS}
    grouped["feature"] = ratings.with_columns(group="description")
    return pl.concat(
        intervals.compute_group_means(rows, "rating", factor) for factor, rows in grouped.items()
    )


def run_rating_tests(ratings: pl.DataFrame, reference: str | None = None) -> list[Effect]:
    """Run a Kruskal-Wallis test and a mixed model per factor, then two Spearman tests."""
    effects = []
    for factor in FACTORS:
        rows = _assign_groups(ratings, factor)
        groups = sorted(rows["group"].unique(), key=lambda group: (group != reference, group))
        fields: dict[str, Any] = {"outcome": "rating", "factor": factor}
        if rows.height > ratings.height:
            fields["note"] = OVERLAP_NOTE
        effects += [_run_kruskal_wallis(rows, **fields), *_fit_mixed_model(rows, groups, **fields)]
    return [*effects, *_compute_correlations(ratings)]


def _assign_groups(ratings: pl.DataFrame, factor: str) -> pl.DataFrame:
    rows = ratings.with_columns(group=FACTORS[factor])
    return (rows.explode("group") if factor == "function" else rows).drop_nulls("group")


def _find_precondition_error(rows: pl.DataFrame) -> str | None:
    count = rows["participant"].n_unique()
    if count < contrasts.MIN_PARTICIPANTS:
        return f"A test needs ratings from {contrasts.MIN_PARTICIPANTS} participants, not {count}."
    return "Every rating is the same." if rows["rating"].n_unique() < 2 else None


def _run_kruskal_wallis(rows: pl.DataFrame, **fields: Any) -> Effect:
    fields |= {"model": "kruskal_wallis", "term": fields["factor"]}
    fields["participants"] = rows["participant"].n_unique()
    samples = [part["rating"].to_numpy() for part in rows.partition_by("group")]
    if reason := _find_precondition_error(rows):
        return Effect(reason=reason, **fields)
    if len(samples) < 2:
        return Effect(reason="The rated features do not differ in this.", **fields)
    h, p = stats.kruskal(*samples)
    return Effect(estimate=h / (rows.height - 1), statistic=h, df=len(samples) - 1, p=p, **fields)


def _fit_mixed_model(rows: pl.DataFrame, groups: list[str], **fields: Any) -> list[Effect]:
    """Fit `rating ~ group + (1 | participant) + (1 | feature)`; return the F test and contrasts.

    All participants rate the same few features, so without the feature effect one outlier would
    appear as a group difference. A participant's ratings of one feature are averaged first. The
    feature effect is nested in the group: if it were crossed, a feature's identical rows in
    several groups would bias their differences towards 0.
    """
    feature = pl.concat_str("group", "description", separator=": ")
    values = rows.group_by("participant", "group", feature=feature, maintain_order=True).agg(
        value=pl.col("rating").mean()
    )
    f_test: dict[str, Any] = {}

    def fit_terms(values: pl.DataFrame, groups: list[str]) -> mixed_models.Terms:
        has_feature_effect = values["feature"].n_unique() > len(groups)
        factors = ["participant", "feature"] if has_feature_effect else ["participant"]
        fit = mixed_models.fit_linear_model(values, groups, factors)
        terms = mixed_models.extract_linear_terms(fit, groups)
        if fit is None or "reason" in terms[0]:
            f_test.update(terms[0])
        else:
            f_test.update(mixed_models.compute_omnibus_test(fit))
        return terms

    group_effects = contrasts.compare_groups(values, groups, fit_terms, model="linear", **fields)
    omnibus = Effect(
        model="linear",
        term=fields["factor"],
        leading=True,
        participants=group_effects[0].participants,
        **f_test or {"reason": group_effects[0].reason},
        **fields,
    )
    return [omnibus, *group_effects] if f_test else [omnibus]


def _compute_correlations(ratings: pl.DataFrame) -> list[Effect]:
    """Correlate means per function and per feature, since single ratings are not independent."""
    rating = pl.col("rating").mean()
    exposure = pl.len() / pl.col("participant").n_unique()
    sentences = ratings.group_by("description").agg(rating)
    frequency = pl.Series(map(compute_word_frequency, sentences["description"]), dtype=pl.Float64)
    reason = _find_precondition_error(ratings)
    points = {
        "exposure": _assign_groups(ratings, "function").group_by("group").agg(rating, x=exposure),
        "word_frequency": sentences.with_columns(x=frequency),
    }
    return [
        Effect(
            outcome="rating",
            model="spearman",
            term=name,
            factor=name,
            leading=True,
            participants=ratings["participant"].n_unique(),
            **({"reason": reason} if reason else _compute_spearman(table)),
        )
        for name, table in points.items()
    ]


def _compute_spearman(points: pl.DataFrame) -> dict[str, Any]:
    """Return rho and its interval from Fisher's z, whose variance is about 1.06 / (n - 3)."""
    n = points.height
    if n < MIN_POINT_COUNT or min(points["x"].n_unique(), points["rating"].n_unique()) < 2:
        return {
            "reason": f"A correlation needs {MIN_POINT_COUNT} points that differ; there are {n}."
        }
    rho, p = stats.spearmanr(points["x"], points["rating"])
    z, half_width = np.arctanh(np.clip(rho, -1 + 1e-12, 1 - 1e-12)), 1.96 * np.sqrt(1.06 / (n - 3))
    low, high = np.tanh([z - half_width, z + half_width])
    return {"estimate": rho, "low": low, "high": high, "df": n - 2, "p": p}
