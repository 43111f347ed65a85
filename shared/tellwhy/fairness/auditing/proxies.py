"""Detection of proxy features, which predict group membership."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tellwhy.fairness.schemas import Proxy
from tellwhy.stats.auc import compute_placements
from tellwhy.stats.intervals import NORMAL

MIN_PROXY_AUC = 0.56  # a difference of 0.2 standard deviations, by convention a small effect
MAX_PROXIES = 5


def rank_features(features: pl.DataFrame) -> dict[str, np.ndarray]:
    """Return each feature's dense ranks, with missing values imputed by the median."""
    values = pl.all().cast(pl.Float64).fill_nan(None)
    ranks = features.select(values.fill_null(values.median()).fill_null(0).rank("dense"))
    return {feature.name: feature.to_numpy().astype(np.intp) for feature in ranks}


def find_proxies(
    ranks: Mapping[str, np.ndarray],
    members: Mapping[str, np.ndarray],
    student_index: np.ndarray,
    descriptions: Mapping[str, str],
) -> list[Proxy]:
    """Return the features that best separate a group from the others, if significantly so."""
    if len(members) < 2 or not ranks:
        return []
    masks = np.array(list(members.values()))
    compared = np.flatnonzero(masks.any(axis=0))
    group = masks[:, compared].argmax(axis=0)
    sizes = np.bincount(group)
    placement_sums = np.array(
        [np.bincount(group, compute_placements(r[compared], r[compared])) for r in ranks.values()]
    )
    aucs = 0.5 + (placement_sums / sizes - 0.5) * len(group) / (len(group) - sizes)

    counts = np.array([np.count_nonzero(np.bincount(student_index[mask])) for mask in masks])
    standard_error = np.sqrt((1 / counts + 1 / (counts.sum() - counts)) / 12)
    strength = np.abs(aucs - 0.5)
    is_significant = strength > -NORMAL.inv_cdf(0.025 / aucs.size) * standard_error
    strength[~is_significant] = 0

    names, labels = list(ranks), list(members)
    # Two groups are symmetric, so report the smaller, as the findings do.
    best = np.full(len(names), counts.argmin()) if len(labels) == 2 else strength.argmax(axis=1)
    proxies = [
        Proxy(
            name=name,
            description=descriptions.get(name, name),
            group=labels[best[i]],
            auc=0.5 + strength[i, best[i]],
            direction="higher" if aucs[i, best[i]] > 0.5 else "lower",
        )
        for i, name in enumerate(names)
        if 0.5 + strength[i, best[i]] >= MIN_PROXY_AUC
    ]
    return sorted(proxies, key=lambda proxy: (-proxy.auc, proxy.name))[:MAX_PROXIES]
