"""Resample a small table into a large one with the same marginals and correlations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.parsing.sheets import normalise_name
from tellwhy.fairness.analyses.tables import ID_COLUMNS, select_columns

SOURCE_COLUMN = "grown_from"
SYNTHETIC_ID_PREFIX = "grown-"
MIN_ROWS = 20
MAX_COLUMNS = 60
MAX_CELLS = 1_000_000
MAX_CATEGORIES = 20
CORRELATION_TOLERANCE = 0.005
MAX_CORRELATION_ERROR = 0.02
MAX_ROUNDS = 40
ORIGINAL_ROW_WEIGHTS = (0.0, 0.7, 0.99)


@dataclass(frozen=True)
class ResampledTable:
    rows: pl.DataFrame
    correlations: pl.DataFrame
    source_rows: int
    notes: list[str]


def is_resampled(students: pl.Series, columns: pl.DataFrame) -> bool:
    """Check both markers of resampled rows, so that detection survives the loss of one."""
    has_marker = SOURCE_COLUMN in columns.columns and columns[SOURCE_COLUMN].is_not_null().any()
    return has_marker or students.str.starts_with(SYNTHETIC_ID_PREFIX).any()


def resample_table(
    table: pl.DataFrame, row_count: int, seed: int = 0, columns: Sequence[str] = ()
) -> ResampledTable:
    """Return `row_count` rows that keep each column's distribution, but pair its values anew."""
    table, notes = _select_usable_columns(table, row_count, columns)
    coded = table.select(c if c.dtype.is_numeric() else c.rank("dense") for c in table)
    numbers = coded.cast(pl.Float64).fill_null(strategy="mean").to_numpy()
    varies = np.ptp(numbers, axis=0) > 0
    # Evenly spaced quantiles, unlike random draws, add no noise to the marginals.
    quantiles = ((np.arange(row_count) + 0.5) * table.height / row_count).astype(int)
    source_rows = numbers.argsort(axis=0)[quantiles]
    sorted_values = np.take_along_axis(numbers, source_rows, axis=0)
    marginals = _standardise_columns(sorted_values[:, varies]).T.copy()
    original = _standardise_columns(numbers[:, varies])
    target = original.T @ original / table.height

    rng = np.random.default_rng(seed)
    eigenvalues, eigenvectors = np.linalg.eigh(target)
    gaussian = (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ rng.standard_normal(marginals.shape)
    # The original rows attain every correlation, so a start near them always converges.
    repeated = original[rng.permutation(quantiles)].T
    for weight in ORIGINAL_ROW_WEIGHTS:
        latent = (1 - weight) * gaussian + weight * repeated
        ranks = _match_correlations(marginals, target, latent, rng)
        values = np.take_along_axis(marginals, ranks, axis=1)
        achieved = values @ values.T / row_count
        if np.abs(achieved - target).max() <= MAX_CORRELATION_ERROR:
            break
    if weight:
        notes.append("To reach these correlations, the rows had to resemble the original ones.")
    source_rows[:, varies] = np.take_along_axis(source_rows[:, varies], ranks.T, axis=0)
    resampled = pl.DataFrame([column.gather(source_rows[:, i]) for i, column in enumerate(table)])
    resampled = resampled.select(
        pl.format(SYNTHETIC_ID_PREFIX + "{}", pl.int_range(1, row_count + 1)).alias("student"),
        pl.all(),
        pl.lit(table.height).alias(SOURCE_COLUMN),
    )
    pairs = _tabulate_correlations(np.array(table.columns)[varies], marginals, target, achieved)
    return ResampledTable(resampled, pairs, table.height, notes)


def _select_usable_columns(
    table: pl.DataFrame, row_count: int, columns: Sequence[str]
) -> tuple[pl.DataFrame, list[str]]:
    if SOURCE_COLUMN in table.columns:
        raise InvalidInputError(f"The table is resampled (`{SOURCE_COLUMN}`). Use the original.")
    if columns:
        table = pl.DataFrame(select_columns(table, columns))
    floats = pl.selectors.float()
    table = table.with_columns(pl.when(floats.abs() < 1e100).then(floats))
    skipped = [
        column.name
        for column in table
        if normalise_name(column.name) in ID_COLUMNS
        or column.is_null().all()
        or (not column.dtype.is_numeric() and column.n_unique() > MAX_CATEGORIES)
    ]
    usable = table.drop(skipped)
    varying_count = sum(column.drop_nulls().n_unique() > 1 for column in usable)
    if table.height < MIN_ROWS or varying_count < 2 or usable.width > MAX_COLUMNS:
        raise InvalidInputError(
            f"A simulation needs at least {MIN_ROWS} rows and 2 to {MAX_COLUMNS} columns that "
            f"vary; this table has {table.height} and {varying_count}. Choose them with `columns`."
        )
    if row_count * usable.width > MAX_CELLS:
        raise InvalidInputError(
            f"With {usable.width} columns, `rows` must be at most {MAX_CELLS // usable.width:,}."
        )
    notes = {
        "Left out, as ids, free text or empty": skipped,
        "Missing values keep their share, and are correlated as the mean, in": [
            column.name for column in usable if column.has_nulls()
        ],
        "Correlated in the alphabetical order of their values": [
            c.name for c in usable if not c.dtype.is_numeric() and c.drop_nulls().n_unique() > 2
        ],
    }
    return usable, [f"{note}: {', '.join(names)}." for note, names in notes.items() if names]


def _match_correlations(
    marginals: np.ndarray, target: np.ndarray, latent: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the rank of each row's value in each column, chosen to attain `target`.

    Columns start in the rank order of `latent`. A Gaussian copula cannot attain every correlation
    of binary or skewed columns, so values are then swapped within columns to reduce the error.
    """
    row_count = marginals.shape[1]
    ranks = latent.argsort(axis=1).argsort(axis=1)
    values = np.take_along_axis(marginals, ranks, axis=1).T.copy()
    for _ in range(MAX_ROUNDS):
        residual = target - values.T @ values / row_count
        np.fill_diagonal(residual, 0)
        max_errors = np.abs(residual).max(axis=1)
        if max_errors.max() < CORRELATION_TOLERANCE:
            break
        for column in np.flatnonzero(max_errors >= CORRELATION_TOLERANCE).tolist():
            a, b = _find_swaps(values, column, target[column], rng)
            for swapped in (values[:, column], ranks[column]):
                swapped[a], swapped[b] = swapped[b], swapped[a]
    return ranks


def _find_swaps(
    values: np.ndarray, column: int, target: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pair the rows at random, and return the prefix of the best swaps that minimises the error."""
    row_count, column_values = len(values), values[:, column]
    residual = target - column_values @ values / row_count
    residual[column] = 0
    gradient = values @ residual
    # Rare values dominate a skewed column's correlation, so prefer pairing them with each other.
    rarity = np.maximum(np.abs(column_values), np.abs(gradient) / (gradient.std() + 1e-300))
    order = np.argsort(rarity + rng.exponential(size=row_count))
    a, b = order[row_count % 2 :].reshape(-1, 2).T
    improves = (column_values[b] - column_values[a]) * (gradient[a] - gradient[b]) > 0
    a, b = a[improves], b[improves]
    moves = (values[a] - values[b]) * ((column_values[b] - column_values[a]) / row_count)[:, None]
    moves[:, column] = 0
    # Rank by alignment with the residual, so that other correlations are preserved.
    alignment = moves @ residual / (np.sqrt(np.einsum("ij,ij->i", moves, moves)) + 1e-300)
    best = np.argsort(-alignment)[: len(a) // 8 + 1]
    errors = np.square(residual - moves[best].cumsum(axis=0)).sum(axis=1)
    selected = best[: np.r_[residual @ residual, errors].argmin()]
    return a[selected], b[selected]


def _tabulate_correlations(
    names: np.ndarray, marginals: np.ndarray, target: np.ndarray, achieved: np.ndarray
) -> pl.DataFrame:
    """Return each pair's correlations, and their attainable range (Fréchet-Hoeffding bounds)."""
    pairs = np.triu_indices(len(names), 1)
    row_count = marginals.shape[1]
    return pl.DataFrame(
        {
            "first": names[pairs[0]],
            "second": names[pairs[1]],
            "target": target[pairs],
            "achieved": achieved[pairs],
            "error": np.abs(achieved - target)[pairs],
            "lowest": (marginals @ marginals[:, ::-1].T / row_count)[pairs],
            "highest": (marginals @ marginals.T / row_count)[pairs],
        }
    ).with_columns(
        attainable=pl.col("target").is_between(
            pl.col("lowest") - CORRELATION_TOLERANCE, pl.col("highest") + CORRELATION_TOLERANCE
        )
    )


def _standardise_columns(numbers: np.ndarray) -> np.ndarray:
    deviations = numbers.std(axis=0)
    return (numbers - numbers.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
