"""Where a training gets its data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features.definition import Feature
from tellwhy.jobs.progress import Progress
from tellwhy.models.card import InputProfile
from tellwhy.models.compatibility import combine_inputs, describe_inputs
from tellwhy.models.matrices import matrix_of


class FeatureSource(Protocol):
    """The courses of one dataset version, as of the recipe's day."""

    @property
    def profile(self) -> Profile: ...

    def load_snapshots(self, courses: list[str], /) -> list[Snapshot]: ...

    def compute_matrix(
        self, courses: list[str], features: Sequence[Feature], progress: Progress
    ) -> tuple[pl.DataFrame, InputProfile]:
        """Return the feature matrix of `courses`, and a description of their records."""


@dataclass(frozen=True)
class LocalFeatureSource:
    """Computes features in this process. `job.DistributedFeatureSource` uses every worker."""

    profile: Profile
    load_snapshots: Callable[[list[str]], list[Snapshot]]

    def compute_matrix(
        self, courses: list[str], features: Sequence[Feature], progress: Progress
    ) -> tuple[pl.DataFrame, InputProfile]:
        progress.report_stage("Computing features")
        snapshots = self.load_snapshots(courses)
        return matrix_of(snapshots, features), combine_inputs(list(map(describe_inputs, snapshots)))
