"""The starter model's estimator, which has no fitted parameter."""

from dataclasses import dataclass

import numpy as np

from tellwhy.models.arrays import Floats

MEDIAN_RANK = 0.5


@dataclass(frozen=True)
class RankMeanEstimator:
    """The mean of a row's defined class ranks, from 0 to 1, each oriented so that 1 is worst.

    The columns are percentiles. `directions` is 1 where a higher one is worse, and otherwise -1.
    """

    directions: Floats

    def compute_output(self, x: Floats) -> Floats:
        base, contributions = self.explain_output(x)
        return base + contributions.sum(axis=1)

    def explain_output(self, x: Floats) -> tuple[float, Floats]:
        """Return the median rank, and each column's share of the deviation from it."""
        deviations = self.directions * (x.astype(float) / 100 - MEDIAN_RANK)
        defined_counts = np.isfinite(x).sum(axis=1, keepdims=True)
        return MEDIAN_RANK, np.nan_to_num(deviations) / np.maximum(defined_counts, 1)
