"""Snapshots and feature values of a single course."""

from tellwhy.datasets import snapshot
from tellwhy.models.matrices import KEY, matrix_of


def take_single_snapshot(tables, course, *arguments, **options):
    return snapshot.take(tables, [course], *arguments, **options)[0]


def compute_features(course, features):
    return matrix_of([course], features).drop(KEY)
