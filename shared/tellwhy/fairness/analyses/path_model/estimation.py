"""Path analysis of observed variables by maximum likelihood, with lavaan's conventions.

The implied covariance is (I - B)^-1 Psi (I - B)^-T. Exogenous covariances are fixed at their sample
values, the sample covariance is divided by N, and errors come from the expected information.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc, ndtr

from tellwhy.core.errors import InvalidInputError
from tellwhy.fairness.analyses.path_model import parser
from tellwhy.fairness.analyses.path_model.parser import PathModel
from tellwhy.fairness.analyses.tables import select_columns
from tellwhy.stats.intervals import Z_95

MAX_ITERATIONS = 500


@dataclass(frozen=True)
class PathFit:
    paths: pl.DataFrame
    effects: pl.DataFrame
    fit: dict[str, float | None]
    notes: list[str]


@dataclass(frozen=True)
class PathStructure:
    """Each parameter's position in B or Psi. Its value is `constant + loading @ free`."""

    size: int
    row: np.ndarray
    column: np.ndarray
    is_path: np.ndarray
    constant: np.ndarray
    loading: np.ndarray

    def get_values(self, free: np.ndarray) -> np.ndarray:
        return self.constant + self.loading @ free

    def build_matrices(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return B, (I - B)^-1 and the implied covariance."""
        values = self.get_values(free)
        slopes, residuals = np.zeros((2, self.size, self.size))
        path, row, column = self.is_path, self.row, self.column
        slopes[row[path], column[path]] = values[path]
        residuals[row[~path], column[~path]] = residuals[column[~path], row[~path]] = values[~path]
        total_effects = np.linalg.inv(np.eye(self.size) - slopes)
        return slopes, total_effects, total_effects @ residuals @ total_effects.T

    def compute_score(self, free: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-likelihood's gradient and the expected information, per observation."""
        _, total_effects, implied = self.build_matrices(free)
        inverse = np.linalg.inv(implied)
        # Every parameter moves the implied covariance by u v' + v u'.
        u = total_effects[:, self.row]
        v = np.where(self.is_path, implied[:, self.column], total_effects[:, self.column])
        v = v * np.where(self.row == self.column, 0.5, 1)
        gradient = np.einsum("ik,ik->k", u, inverse @ (sample - implied) @ inverse @ v)
        cross = u.T @ inverse @ v
        information = (u.T @ inverse @ u) * (v.T @ inverse @ v) + cross * cross.T
        return gradient @ self.loading, self.loading.T @ information @ self.loading

    def standardise_parameters(self, free: np.ndarray) -> np.ndarray:
        values = self.get_values(free)
        total = np.sqrt(np.diag(self.build_matrices(free)[2]))
        residual = np.zeros(self.size)
        variances = self.row == self.column
        residual[self.row[variances]] = np.sqrt(np.abs(values[variances]))
        return values * np.select(
            [self.is_path, variances],
            [total[self.column] / total[self.row], total[self.row] ** -2],
            1 / (residual[self.row] * residual[self.column]),
        )


def fit_path_model(text: str, table: pl.DataFrame) -> PathFit:
    model = parser.parse_path_model(text)
    observations, notes = _extract_observations(model, table)
    sample = np.cov(observations.T, bias=True)
    structure, start = _build_structure(model, sample)
    with np.errstate(all="ignore"):
        free, covariance = _maximise_likelihood(structure, start, sample)
        covariance /= len(observations)
        implied = structure.build_matrices(free)[2]
        return PathFit(
            _tabulate_paths(model, structure, free, covariance),
            _tabulate_effects(model, structure, free, covariance),
            _compute_fit_indices(model, implied, sample, len(observations), len(free)),
            notes,
        )


def _extract_observations(model: PathModel, table: pl.DataFrame) -> tuple[np.ndarray, list[str]]:
    notes, columns = [], []
    for column in select_columns(table, model.variables):
        name = column.name
        if column.dtype == pl.String and column.count():
            values = column.drop_nulls().unique().sort()
            if len(values) != 2:
                raise InvalidInputError(f"`{name}` must be numeric or have 2 values.")
            notes.append(f"`{name}` is coded 0 for {values[0]} and 1 for {values[1]}.")
            column = column == values[1]
        columns.append(column.cast(pl.Float64).to_numpy())
    observations = np.array(columns).T
    observations = observations[np.isfinite(observations).all(axis=1)]
    if len(observations) < table.height:
        notes.append(f"Rows left out for a missing value: {table.height - len(observations):,}.")
    if len(observations) <= len(columns):
        raise InvalidInputError(
            f"{len(columns)} variables require more than {len(observations)} complete rows."
        )
    if constant := [model.variables[i] for i in np.flatnonzero(np.ptp(observations, axis=0) == 0)]:
        raise InvalidInputError(f"{', '.join(constant)} is constant. Remove it from `syntax`.")
    is_bounded = np.abs(observations).max() < 1e50
    if not is_bounded or np.linalg.eigvalsh(np.corrcoef(observations.T))[0] < 1e-10:
        raise InvalidInputError("The variables are collinear. Remove one from `syntax`.")
    return observations, notes


def _build_structure(model: PathModel, sample: np.ndarray) -> tuple[PathStructure, np.ndarray]:
    """Return the structure, and starting values from each outcome's least-squares regression."""
    parameters = model.parameters
    row = np.array([model.variables.index(p.lhs) for p in parameters])
    column = np.array([model.variables.index(p.rhs) for p in parameters])
    is_path = np.array([p.op == "~" for p in parameters])
    constant = np.array([np.nan if p.fixed is None else p.fixed for p in parameters])
    is_exogenous = np.array([p.lhs in model.exogenous for p in parameters])
    constant[is_exogenous] = sample[row, column][is_exogenous]
    is_free = np.isnan(constant)

    names = [p.label or p.key for p in parameters]
    distinct = list(dict.fromkeys(name for name, free in zip(names, is_free, strict=True) if free))
    loading = np.array([[name == other for other in distinct] for name in names], float)
    moments = len(sample) * (len(sample) + 1) // 2 - is_exogenous.sum()
    if not 0 < len(distinct) <= moments:
        raise InvalidInputError(
            f"The model is not identified: it has {len(distinct)} free parameters, and the data "
            f"can identify 1 to {moments}. Remove a path or a covariance."
        )

    start = np.where(row == column, sample[row, column], 0)
    for outcome in set(row[is_path]):
        incoming = is_path & (row == outcome)
        causes = column[incoming]
        start[incoming] = np.linalg.solve(sample[np.ix_(causes, causes)], sample[causes, outcome])
        start[(row == outcome) & (column == outcome)] -= start[incoming] @ sample[causes, outcome]
    structure = PathStructure(len(sample), row, column, is_path, np.nan_to_num(constant), loading)
    return structure, start @ loading / loading.sum(axis=0)


def _compute_discrepancy(implied: np.ndarray, sample: np.ndarray) -> float:
    factor = np.linalg.cholesky(implied)
    log_ratio = 2 * np.log(np.diag(factor)).sum() - np.linalg.slogdet(sample)[1]
    return float(log_ratio + np.trace(np.linalg.solve(implied, sample)) - len(sample))


def _maximise_likelihood(
    structure: PathStructure, free: np.ndarray, sample: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the estimates and the inverse information, by Fisher scoring with step halving."""

    def compute_loss(point: np.ndarray) -> float:
        try:
            return _compute_discrepancy(structure.build_matrices(point)[2], sample)
        except np.linalg.LinAlgError:
            return np.inf

    loss = compute_loss(free)
    for _ in range(MAX_ITERATIONS if np.isfinite(loss) else 0):
        gradient, information = structure.compute_score(free, sample)
        # Rescale, so that the singularity check does not depend on the variables' units.
        scale = np.outer(*[np.diag(information) ** -0.5] * 2)
        if not np.isfinite(scale * information).all():
            break
        eigenvalues, eigenvectors = np.linalg.eigh(scale * information)
        is_identified = eigenvalues > 1e-11
        basis = eigenvectors[:, is_identified]
        inverse = scale * ((basis / eigenvalues[is_identified]) @ basis.T)
        step = inverse @ gradient
        if step @ gradient < 1e-13:
            if is_identified.all():
                return free, inverse
            raise InvalidInputError(
                "The model is not identified: several sets of values fit the data equally well. "
                "Remove a path or a covariance, such as one of two between the same variables."
            )
        trials = (free + step / 2**halvings for halvings in range(30))
        improved = next((trial for trial in trials if compute_loss(trial) <= loss + 1e-12), None)
        if improved is None:
            break
        free, loss = improved, compute_loss(improved)
    raise InvalidInputError(
        "The model did not converge. Check its fixed values, or remove a loop or a covariance."
    )


def _apply_delta_method(
    function: Callable[[np.ndarray], np.ndarray], free: np.ndarray, covariance: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the estimates of `function(free)`, with delta-method standard errors."""
    steps = 1e-4 * np.sqrt(np.diag(covariance))
    jacobian = np.array([function(free + s) - function(free - s) for s in np.diag(steps)])
    jacobian /= 2 * steps[:, None]
    value, se = function(free), np.sqrt(np.einsum("ik,ik->k", jacobian, covariance @ jacobian))
    z = np.where(se > 0, value / se, np.nan)
    return {
        "est": value,
        "se": se,
        "z": z,
        "pvalue": 2 * ndtr(-np.abs(z)),
        "low": value - Z_95 * se,
        "high": value + Z_95 * se,
    }


def _tabulate_paths(
    model: PathModel, structure: PathStructure, free: np.ndarray, covariance: np.ndarray
) -> pl.DataFrame:
    def append_definitions(values: np.ndarray) -> np.ndarray:
        # A shared label refers to its first parameter.
        labelled = reversed(list(zip(model.parameters, values, strict=True)))
        labels = {p.label: value for p, value in labelled if p.label}
        return np.r_[values, list(parser.evaluate_definitions(model.definitions, labels).values())]

    names = [(p.lhs, p.op, p.rhs, p.label) for p in model.parameters]
    names += [(name, ":=", text, name) for name, text in model.definitions.items()]
    estimates = _apply_delta_method(
        lambda point: append_definitions(structure.get_values(point)), free, covariance
    )
    estimates["std_all"] = append_definitions(structure.standardise_parameters(free))
    return _build_table(names, ("lhs", "op", "rhs", "label"), estimates)


def _tabulate_effects(
    model: PathModel, structure: PathStructure, free: np.ndarray, covariance: np.ndarray
) -> pl.DataFrame:
    """Return the direct, indirect and total effect of each variable on each of its descendants."""
    links = np.zeros((structure.size, structure.size))
    links[structure.row[structure.is_path], structure.column[structure.is_path]] = 1
    reachable = np.linalg.matrix_power(np.eye(len(links)) + links, len(links)) > 0
    np.fill_diagonal(reachable, False)
    mediated = links @ (reachable + links @ reachable) > 0

    def compute_effects(point: np.ndarray) -> np.ndarray:
        direct, total_effects, _ = structure.build_matrices(point)
        indirect = np.where(mediated, total_effects - direct, 0)
        return np.stack([direct, indirect, direct + indirect], axis=-1)[reachable].ravel()

    names = [
        (model.variables[cause], model.variables[outcome], kind)
        for outcome, cause in np.argwhere(reachable)
        for kind in ("direct", "indirect", "total")
    ]
    estimates = _apply_delta_method(compute_effects, free, covariance)
    deviations = np.sqrt(np.diag(structure.build_matrices(free)[2]))
    ratios = (deviations / deviations[:, None])[reachable]
    estimates["std_all"] = estimates["est"] * ratios.repeat(3)
    return _build_table(names, ("cause", "outcome", "effect"), estimates)


def _build_table(
    names: list[Any], label_columns: tuple[str, ...], numbers: dict[str, np.ndarray]
) -> pl.DataFrame:
    table = pl.DataFrame(names, dict.fromkeys(label_columns, pl.String), orient="row")
    finite = {name: np.where(np.isfinite(v), v, np.nan) for name, v in numbers.items()}
    return table.hstack(pl.DataFrame(finite).fill_nan(None))


def _compute_fit_indices(
    model: PathModel, implied: np.ndarray, sample: np.ndarray, row_count: int, free_count: int
) -> dict[str, float | None]:
    size, exogenous_count = len(sample), len(model.exogenous)
    df = (size * (size + 1) - exogenous_count * (exogenous_count + 1)) // 2 - free_count
    chisq = max(row_count * _compute_discrepancy(implied, sample), 0)
    # The baseline keeps the exogenous covariances, and sets all others to zero.
    exogenous = np.isin(model.variables, model.exogenous)
    baseline_mask = np.outer(exogenous, exogenous) | np.eye(size, dtype=bool)
    baseline_chisq = row_count * _compute_discrepancy(sample * baseline_mask, sample)
    baseline_df = int((~baseline_mask).sum()) // 2
    max_excess = max(chisq - df, baseline_chisq - baseline_df, 0)
    baseline_ratio = baseline_chisq / baseline_df
    residuals = (sample - implied) / np.sqrt(np.outer(np.diag(sample), np.diag(sample)))
    return {
        "n": row_count,
        "chisq": chisq,
        "df": df,
        "pvalue": float(chdtrc(df, chisq)) if df else None,
        "cfi": 1 - max(chisq - df, 0) / max_excess if max_excess > 1e-8 else 1.0,
        "tli": (baseline_ratio - chisq / df) / (baseline_ratio - 1) if df else 1.0,
        "rmsea": (max(chisq - df, 0) / (df * row_count)) ** 0.5 if df else 0.0,
        "srmr": float(np.sqrt(np.square(residuals[np.tril_indices(size)]).mean())),
    }
