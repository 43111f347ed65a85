"""Conversion of feature matrices to the arrays that estimators take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from tellwhy.features.definition import Feature

Floats = npt.NDArray[np.floating[Any]]
Mask = npt.NDArray[np.bool_]

MAX_MAGNITUDE = 1e15


def to_array(matrix: pl.DataFrame | Mapping[str, pl.Series], features: Sequence[Feature]) -> Floats:
    """Return `features` as float32, the precision of scikit-learn's trees, with NaN for null."""
    values = pl.DataFrame([matrix[feature.name] for feature in features]).to_numpy()
    return np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE).astype(np.float32, copy=False)
