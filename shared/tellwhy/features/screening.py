"""Screen thousands of candidates on a sample of training students.

`build_table` computes every candidate once, without the target. `select_survivors` is cheap and
reads only the rows in its `targets`, so a cross-validation can repeat it in each fold.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features import registry, selection
from tellwhy.features.batch import SnapshotBatch
from tellwhy.features.definition import FamilyName, Feature

SAMPLE_SIZE = 2000
MIN_STUDENTS_PER_COURSE = 50  # percentiles are computed within a course's sample
MAX_UNPENALISED_WORDS, WORD_PENALTY = 12, 0.08
KEY = ["course", "student"]


@dataclass(frozen=True)
class CandidatePool:
    """One family's non-constant candidates and their ranks. `candidate_count` counts all."""

    candidate_count: int
    features: list[Feature]
    ranks: np.ndarray

    @cached_property
    def readability(self) -> np.ndarray:
        """The features' readability, less a penalty for a long description."""
        word_counts = np.array([feature.description.count(" ") + 1 for feature in self.features])
        estimates = np.array([feature.readability for feature in self.features])
        penalties = WORD_PENALTY * np.maximum(word_counts - MAX_UNPENALISED_WORDS, 0)
        return np.maximum(estimates - penalties, 1)


@dataclass(frozen=True)
class ScreeningTable:
    rows: pl.DataFrame
    pools: dict[FamilyName, CandidatePool]

    @property
    def candidate_counts(self) -> dict[FamilyName, int]:
        return {family: pool.candidate_count for family, pool in self.pools.items()}


@dataclass(frozen=True)
class ScreeningResult:
    survivors: dict[FamilyName, list[Feature]]
    candidates: dict[FamilyName, int]
    students: int


def screen(
    snapshots: Sequence[Snapshot],
    targets: pl.DataFrame,
    profile: Profile,
    families: Sequence[FamilyName],
    *,
    keep: int = 20,
    sample: int = SAMPLE_SIZE,
    seed: int = 0,
) -> ScreeningResult:
    """Return each family's `keep` best features for `targets`: course, student and target."""
    rows = targets.drop_nulls("target")
    table = build_table(snapshots, rows, profile, families, sample_size=sample, seed=seed)
    return select_survivors(table, rows, keep)


def build_table(
    snapshots: Sequence[Snapshot],
    rows: pl.DataFrame,
    profile: Profile,
    families: Sequence[FamilyName],
    *,
    sample_size: int = SAMPLE_SIZE,
    seed: int = 0,
) -> ScreeningTable:
    """Compute every candidate for a sample of `rows`, which has `course` and `student`."""
    sampled = sample_snapshots(snapshots, rows, sample_size, seed)
    batch = SnapshotBatch(sampled)

    def build_pool(family: FamilyName) -> CandidatePool:
        features = registry.list_batch_candidates(batch, profile, family)
        values = registry.compute_family_matrix(batch, family, features).astype(np.float32)
        varying = np.flatnonzero(selection.find_varying_columns(values))
        ranks = selection.compute_coarse_ranks(np.asfortranarray(values[:, varying]))
        return CandidatePool(len(features), [features[i] for i in varying], ranks)

    # The families spend much of their time in Rust with the GIL released, so threads overlap.
    with ThreadPoolExecutor(min(2, pl.thread_pool_size())) as threads:
        pools = dict(zip(families, threads.map(build_pool, families), strict=True))
    return ScreeningTable(get_row_keys(sampled), pools)


def select_survivors(
    table: ScreeningTable, targets: pl.DataFrame, max_count: int = 20
) -> ScreeningResult:
    """Return up to `max_count` features of each family, best first.

    If `targets` has a `baseline` column, which is another model's prediction, select against
    its residuals.
    """
    rows, target = _get_residuals(table, targets)
    survivors: dict[FamilyName, list[Feature]] = {family: [] for family in table.pools}
    for family, pool in table.pools.items() if len(rows) else ():
        selected = selection.select_forward(pool.ranks[rows], target, pool.readability, max_count)
        survivors[family] = [pool.features[i] for i in selected]
    return ScreeningResult(survivors, table.candidate_counts, table.rows.height)


def rank_by_tree(
    snapshots: Sequence[Snapshot],
    targets: pl.DataFrame,
    profile: Profile,
    family: FamilyName,
    *,
    count: int = 15,
    sample_size: int = SAMPLE_SIZE,
    seed: int = 0,
) -> list[Feature]:
    """Return the `count` non-redundant features of `family` most important to a decision tree."""
    labelled = targets.drop_nulls("target")
    table = build_table(snapshots, labelled, profile, [family], sample_size=sample_size, seed=seed)
    (rows, target), pool = _get_residuals(table, labelled), table.pools[family]
    distinct = selection.drop_redundant_columns(pool.ranks[rows], pool.readability)
    ranks = pool.ranks[rows][:, distinct]
    selected = selection.select_by_tree(ranks, target, count, seed) if distinct else []
    return [pool.features[distinct[i]] for i in selected]


def sample_snapshots(
    snapshots: Sequence[Snapshot], rows: pl.DataFrame, sample_size: int, seed: int
) -> list[Snapshot]:
    """Return the snapshots of at least `sample_size` of `rows` (or all), stratified by course."""
    allowed = rows.select(KEY).partition_by("course", as_dict=True)
    eligible = [
        (snapshot, ids.filter(ids.is_in(allowed[snapshot.course,]["student"].implode())))
        for snapshot in sorted(snapshots, key=lambda snapshot: snapshot.course)
        if (snapshot.course,) in allowed and len(ids := snapshot.students["student"])
    ]
    total = sum(len(ids) for _, ids in eligible)
    if not total:
        raise InvalidInputError(
            "No training student is enrolled on `as_of_day`. Choose other courses or another day."
        )
    # With very many courses, sample only some, so that each has enough students.
    uses_all_courses = len(eligible) * MIN_STUDENTS_PER_COURSE <= sample_size
    random, sampled, sampled_count = np.random.default_rng(seed), {}, 0
    for index in random.permutation(len(eligible)):
        snapshot, ids = eligible[index]
        count = min(len(ids), max(MIN_STUDENTS_PER_COURSE, -(-len(ids) * sample_size // total)))
        if count and (uses_all_courses or sampled_count < sample_size):
            students = ids.gather(random.permutation(len(ids))[:count])
            sampled[index] = _filter_students(snapshot, students)
            sampled_count += count
    return [sampled[index] for index in sorted(sampled)]


def get_row_keys(snapshots: Sequence[Snapshot]) -> pl.DataFrame:
    courses = [snapshot.course for snapshot in snapshots for _ in range(snapshot.students.height)]
    students = pl.concat(snapshot.students["student"] for snapshot in snapshots)
    return pl.DataFrame([pl.Series("course", courses, pl.String), students])


def _filter_students(snapshot: Snapshot, students: pl.Series) -> Snapshot:
    if len(students) == snapshot.students.height:
        return snapshot
    selected = pl.col("student").is_in(students.implode())
    return replace(
        snapshot,
        students=snapshot.students.filter(selected),
        events=snapshot.events.filter(selected),
        submissions=snapshot.submissions.filter(selected),
    )


def _get_residuals(table: ScreeningTable, targets: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the rows of `table` that have a target, and their residuals."""
    residual = pl.col("target") - (pl.col("baseline") if "baseline" in targets.columns else 0)
    labelled = (
        table.rows.with_row_index()
        .join(targets.select(*KEY, residual.cast(pl.Float64)), on=KEY)
        .drop_nulls()
        .sort("index")
    )
    return labelled["index"].to_numpy(), labelled["target"].to_numpy()
