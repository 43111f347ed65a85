"""Fold assignment that keeps all rows of a student in one fold."""

import numpy as np

NO_FOLD = -1


def assign_folds(
    students: np.ndarray,
    fold_count: int,
    *,
    order: np.ndarray | None = None,
    strata: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's fold, assigning the students to folds round-robin.

    `students` holds each row's student index. `order` lists the student indexes in assignment
    order (default: ascending); a student that it omits gets `NO_FOLD`. `strata` holds one label
    per student index, and each label is spread evenly over the folds.
    """
    folds = np.full(students.max(initial=0) + 1, NO_FOLD)
    if order is None:
        order = np.arange(len(folds))
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    folds[order] = np.arange(len(order)) % fold_count
    return folds[students]


def assign_shuffled_folds(students: np.ndarray, fold_count: int, seed: int = 0) -> np.ndarray:
    """Return each row's fold, with all student indexes in a random order."""
    ranks = np.random.default_rng(seed).permutation(students.max(initial=0) + 1)
    return assign_folds(students, fold_count, order=np.argsort(ranks))
