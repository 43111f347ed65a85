"""Clustering of a cohort. Cluster statistics use observed values only, never imputed ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

from tellwhy.advising.clustering import cohorts, elbow
from tellwhy.advising.clustering.trajectories import build_trajectories, compute_default_window
from tellwhy.advising.schemas import (
    Clustering,
    ClusterRequest,
    ClusterTrend,
    ElbowPoint,
    GroupStatistics,
    TrajectoryCluster,
    TrendPoint,
)
from tellwhy.advising.stories.cluster import build_cluster_story
from tellwhy.advising.timelines.measures import Measure
from tellwhy.advising.timelines.timelines import Timelines
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE

MAX_MATRIX_CELLS = 30_000_000
THREAD_POOLS, CLUSTERING_LOCK = ThreadpoolController(), Lock()


@dataclass(frozen=True)
class ClusteringResult:
    summary: Clustering
    members: pl.DataFrame  # the columns of `ClusterMember`


def cluster_students(
    timelines: Timelines, request: ClusterRequest, student_ids: Sequence[str] | None = None
) -> ClusteringResult:
    """Cluster the students who match `request.where` and, if given, are in `student_ids`."""
    measures, attributes = timelines.resolve_features(request.list_features())
    if not measures:
        raise InvalidInputError("There is no measure to cluster. Import `terms`, or set `course`.")
    success = cohorts.compute_success(timelines, request.success, request.threshold)
    cohort = cohorts.select_cohort(timelines, request.where)
    if student_ids is not None:
        cohort = cohort.filter(pl.col("student").is_in(student_ids))
    periods = timelines.periods.select("row", "step", *(m.name for m in measures))
    periods = periods.filter(pl.col("row").is_in(cohort["row"].implode()))
    window = request.periods or compute_default_window(periods, measures, timelines.unit)
    if not any(name in timelines.measures for name in request.list_features()):
        # Drop a default measure that has too few values, such as scores in the first weeks.
        in_window = periods.filter(pl.col("step") < window)
        counts = {m: in_window.drop_nulls(m.name)["row"].n_unique() for m in measures}
        measures = [m for m in measures if counts[m] >= MIN_GROUP_SIZE] or measures
    if (cell_count := cohort.height * window * len(measures)) > MAX_MATRIX_CELLS:
        raise InvalidInputError(
            f"Clustering is limited to {MAX_MATRIX_CELLS:,} values, and this request has "
            f"{cell_count:,}. Reduce `features` or `periods`."
        )

    # Multithreaded summation order varies, and equal requests must give equal clusters.
    with CLUSTERING_LOCK, THREAD_POOLS.limit(limits=1):
        trajectories = build_trajectories(periods, measures, window)
        fits = elbow.fit_kmeans_range(trajectories.matrix, max(request.max_k, request.k or 0))
    inertias = {k: fit.inertia for k, fit in fits.items()}
    elbow_k = elbow.find_elbow(fits, len(measures))
    k = min(request.k or elbow_k, len(fits))
    numbers = _sort_labels(fits[k].labels, trajectories.matrix[:, :window].mean(axis=1))

    period_counts = np.isfinite(trajectories.observed).any(axis=1).sum(axis=1)
    students = timelines.students[trajectories.rows]
    members = students.with_columns(cluster=numbers, periods=period_counts)
    members = members.join(success.values, on="row", how="left", maintain_order="left")

    def describe_cluster(number: int) -> TrajectoryCluster:
        is_member = numbers == number
        inside, outside = members.filter(is_member), members.filter(~is_member)
        group = _summarise_group(inside, trajectories.observed[is_member], measures)
        others = _summarise_group(outside, trajectories.observed[~is_member], measures)
        story = build_cluster_story(
            timelines, number, (group, others), (inside, outside), window, success, attributes
        )
        return TrajectoryCluster(**dict(group), cluster=number, story=story)

    summary = Clustering(
        unit=timelines.unit,
        course=timelines.course,
        features=[measure.name for measure in measures],
        periods=window,
        students=members.height,
        left_out=cohort.height - members.height,
        success=success.description,
        k=int(numbers.max()),
        elbow_k=elbow_k,
        inertia=inertias[k],
        elbow=[ElbowPoint(k=k, inertia=inertia) for k, inertia in inertias.items()],
        clusters=[describe_cluster(number) for number in range(1, numbers.max() + 1)],
    )
    columns = ["cluster", "student", "name", "periods", "outcome", "measure", "succeeded"]
    return ClusteringResult(summary, members.select(columns))


def _sort_labels(labels: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Renumber `labels` from 1, by descending mean of `level`."""
    _, labels = np.unique(labels, return_inverse=True)
    means = np.bincount(labels, level) / np.bincount(labels)
    return np.argsort(np.argsort(-means, kind="stable"))[labels] + 1


def _summarise_group(
    members: pl.DataFrame, observed: np.ndarray, measures: Sequence[Measure]
) -> GroupStatistics:
    statistics = members.select(
        size=pl.len(),
        short_records=(pl.col("periods") < observed.shape[-1]).sum(),
        measured=pl.col("measure").count(),
        mean_outcome=pl.col("measure").mean().round(9),
        success_share=pl.col("succeeded").mean(),
        outcomes_known=pl.col("passed").count(),
        pass_rate=pl.col("passed").mean(),
    )
    trends = [_fit_trend(observed[:, i], measure) for i, measure in enumerate(measures)]
    return GroupStatistics(**statistics.row(0, named=True), trends=trends)


def _fit_trend(values: np.ndarray, measure: Measure) -> ClusterTrend:
    """Return the mean of `values` in each period, and the weighted least-squares line."""
    counts = np.isfinite(values).sum(axis=0)
    steps = np.flatnonzero(counts)
    means = np.nansum(values, axis=0)[steps] / counts[steps]
    line = np.polyfit(steps, means, 1, w=np.sqrt(counts[steps])) if len(steps) > 1 else [None] * 2
    points = [
        TrendPoint(period=step + 1, mean=mean, students=counts[step])
        for step, mean in zip(steps, means, strict=True)
    ]
    return ClusterTrend(
        feature=measure.name, label=measure.label, points=points, slope=line[0], intercept=line[1]
    )
