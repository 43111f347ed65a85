"""Dispatch to the families: list a family's candidates, or compute features of any families."""

from collections.abc import Sequence

import numpy as np

from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features.batch import SnapshotBatch
from tellwhy.features.definition import FamilyName, Feature, FeatureFamily
from tellwhy.features.descriptions.templates import make_descriptions_unique
from tellwhy.features.families import expert, ngrams
from tellwhy.features.families.featuretools import aggregation
from tellwhy.features.families.tsfresh import series

_FAMILY_MODULES: dict[FamilyName, FeatureFamily] = {
    "featuretools": aggregation,
    "tsfresh": series,
    "ngrams": ngrams,
}
AUTOMATIC_FAMILIES = tuple(_FAMILY_MODULES)

MAX_MAGNITUDE = 1e30  # scikit-learn's trees work in single precision


def list_candidates(
    snapshots: Sequence[Snapshot], profile: Profile, family: FamilyName
) -> list[Feature]:
    """Return every feature of `family` that the training `snapshots` support."""
    return list_batch_candidates(SnapshotBatch(snapshots), profile, family)


def list_batch_candidates(
    batch: SnapshotBatch, profile: Profile, family: FamilyName
) -> list[Feature]:
    if family == "expert":
        return make_descriptions_unique(expert.list_candidates(batch.snapshots, profile))
    return make_descriptions_unique(_FAMILY_MODULES[family].list_candidates(batch, profile))


def compute_matrix(batch: SnapshotBatch, features: Sequence[Feature]) -> np.ndarray:
    """Return a students x `features` matrix, with NaN where a value is undefined."""
    values = batch.allocate_matrix(len(features))
    for family in dict.fromkeys(feature.family for feature in features) if batch.row_count else ():
        columns = [i for i, feature in enumerate(features) if feature.family == family]
        values[:, columns] = compute_family_matrix(batch, family, [features[i] for i in columns])
    return values


def compute_family_matrix(
    batch: SnapshotBatch, family: FamilyName, features: Sequence[Feature]
) -> np.ndarray:
    if family == "expert":
        values = np.vstack([expert.compute_matrix(s, features) for s in batch.snapshots])
    else:
        values = _FAMILY_MODULES[family].compute_matrix(batch, features)
    values[(values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)] = np.nan
    return values
