"""tsfresh's calculators, run by the Rust port unless `Settings.fast_tsfresh` is false."""

import importlib
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tellwhy.core.settings import Settings

# For these, the port differs from tsfresh on ties and on series of mostly zeros. They are
# candidates only while the port is disabled, and tsfresh itself always computes them.
DIVERGENT_CALCULATORS = ("augmented_dickey_fuller", "fourier_entropy", "number_cwt_peaks")
MIN_DIVERGENT_DIMENSION = 4

# Their cost is about quadratic in the series length.
QUADRATIC_CALCULATORS = (
    "approximate_entropy",
    "sample_entropy",
    "augmented_dickey_fuller",
    "number_cwt_peaks",
)

# The result is undefined for a shorter series, although tsfresh often returns 0.
MIN_LENGTH_RULES: dict[str, Callable[..., int]] = {
    "agg_autocorrelation": lambda **_: 2,
    # Two chunks define a line, but leave no degree of freedom for its fit.
    "agg_linear_trend": lambda chunk_len, attr, f_agg: (
        chunk_len * (2 if attr in ("stderr", "rvalue") else 1) + 1
    ),
    "approximate_entropy": lambda m, r: m + 2,
    "ar_coefficient": lambda k, coeff: 2 * k + 2,
    "autocorrelation": lambda lag: lag + 1,
    "c3": lambda lag: 2 * lag + 1,
    "change_quantiles": lambda **_: 2,
    "energy_ratio_by_chunks": lambda num_segments, **_: num_segments,
    "fft_coefficient": lambda coeff, attr: max(2 * coeff, 1),
    "linear_trend": lambda attr: 3,
    "number_cwt_peaks": lambda n: 3,
    "number_peaks": lambda n: 2 * n + 1,
    # At lag 0, the result depends on the other requested lags.
    "partial_autocorrelation": lambda lag: 2 * lag + 2 if lag else sys.maxsize,
    "permutation_entropy": lambda dimension, tau: dimension,
    "sample_entropy": lambda: 4,
    "time_reversal_asymmetry_statistic": lambda lag: 2 * lag + 1,
}
ZERO_WHEN_EMPTY = ("length", "sum_values")

# The port allocates a Python float for each result, so batches limit its memory use.
SERIES_PER_CALL = 1000


@dataclass(frozen=True)
class Calculation:
    """A tsfresh calculator with its parameters."""

    calculator: str
    parameters: tuple[tuple[str, Any], ...]

    @classmethod
    def from_parameters(cls, calculator: str, parameters: Mapping[str, Any]) -> Calculation:
        pairs = ((k, tuple(v) if isinstance(v, list) else v) for k, v in parameters.items())
        return cls(calculator, tuple(sorted(pairs)))

    @property
    def is_divergent(self) -> bool:
        dimension = dict(self.parameters).get("dimension", 0)
        return self.calculator in DIVERGENT_CALCULATORS or dimension >= MIN_DIVERGENT_DIMENSION

    @property
    def min_length(self) -> int:
        rule = MIN_LENGTH_RULES.get(self.calculator)
        return rule(**dict(self.parameters)) if rule else 1


@cache
def list_all_calculations() -> tuple[Calculation, ...]:
    """Return tsfresh's 783 default calculations."""
    # Both libraries log a warning that the matrix profile, which is not among them, is missing.
    for library in ("tsfresh", "tsfresh_rs"):
        logging.getLogger(f"{library}.feature_extraction.settings").setLevel(logging.ERROR)
    from tsfresh_rs import ComprehensiveFCParameters

    return tuple(
        Calculation.from_parameters(calculator, parameters)
        for calculator, options in ComprehensiveFCParameters().items()
        if calculator != "linear_trend_timewise"  # needs dates; on even steps it is `linear_trend`
        for parameters in options or [{}]
    )


@cache
def get_column_name(calculation: Calculation) -> str:
    """Return tsfresh's name for the result of `calculation`, without the series prefix."""
    from tsfresh_rs.feature_extraction.feature_calculators import feature_keys

    if not calculation.parameters:
        return calculation.calculator
    [key] = feature_keys(calculation.calculator, [dict(calculation.parameters)])
    return f"{calculation.calculator}__{key}"


def list_calculations(is_long: bool) -> list[Calculation]:
    use_port = Settings().fast_tsfresh
    return [
        calculation
        for calculation in list_all_calculations()
        if not (use_port and calculation.is_divergent)
        and not (is_long and calculation.calculator in QUADRATIC_CALCULATORS)
    ]


def compute_calculations(
    series: Sequence[np.ndarray], calculations: Sequence[Calculation], use_port: bool
) -> np.ndarray:
    """Return a `series` x `calculations` matrix, with NaN where a value is undefined."""
    # Deduplicate, because many students have the same series, especially all zeros.
    index_by_bytes: dict[bytes, int] = {}
    rows = [index_by_bytes.setdefault(item.tobytes(), len(index_by_bytes)) for item in series]
    distinct = [np.frombuffer(raw) for raw in index_by_bytes]
    lengths = np.array([len(item) for item in distinct], dtype=int)
    defined = lengths[:, None] >= [item.min_length for item in calculations]

    values = np.full(defined.shape, np.nan)
    non_empty = np.flatnonzero(lengths)
    uses_port = np.array([use_port and not item.is_divergent for item in calculations])
    for library, is_port in (("tsfresh_rs", True), ("tsfresh", False)):
        columns = np.flatnonzero((uses_port == is_port) & defined.any(axis=0))
        for start in range(0, len(non_empty) if len(columns) else 0, SERIES_PER_CALL):
            batch = non_empty[start : start + SERIES_PER_CALL]
            values[np.ix_(batch, columns)] = _extract_features(
                library, [distinct[i] for i in batch], [calculations[j] for j in columns.tolist()]
            )
    values[~defined] = np.nan
    values[np.ix_(lengths == 0, [item.calculator in ZERO_WHEN_EMPTY for item in calculations])] = 0
    return values[rows]


def _extract_features(
    library: str, series: list[np.ndarray], calculations: list[Calculation]
) -> np.ndarray:
    import pandas as pd

    angles = [i for i, item in enumerate(calculations) if ("attr", "angle") in item.parameters]
    magnitudes = [
        Calculation.from_parameters("fft_coefficient", dict(calculations[i].parameters, attr="abs"))
        for i in angles
    ]
    settings: dict[str, list[dict[str, Any]]] = {}
    for item in dict.fromkeys([*calculations, *magnitudes]):
        settings.setdefault(item.calculator, []).append(dict(item.parameters))

    ids = np.repeat(np.arange(len(series)), [len(item) for item in series])
    frame = importlib.import_module(library).extract_features(
        pd.DataFrame({"id": ids, "x": np.concatenate(series)}),
        default_fc_parameters={k: None if v == [{}] else v for k, v in settings.items()},
        column_id="id",
        column_value="x",
        n_jobs=0,  # the port uses every core; tsfresh starts no processes
        disable_progressbar=True,
    )
    names = [f"x__{get_column_name(item)}" for item in [*calculations, *magnitudes]]
    values = frame[names].to_numpy(float)
    # Remove floating-point noise: 1e-17 becomes 0, -180 degrees becomes 180, and the angle of a
    # zero coefficient becomes NaN.
    with np.errstate(over="ignore"):
        values = values.round(9)
    angle = np.where(values[:, angles] < -179.99999, 180.0, values[:, angles])
    values[:, angles] = np.where(values[:, len(calculations) :] > 1e-6, angle, np.nan)
    return values[:, : len(calculations)]
