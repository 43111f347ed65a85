"""Calculators on submissions. A higher score or an earlier submission never raises the risk."""

from functools import partial

import numpy as np
import numpy.typing as npt

from tellwhy.features.families.expert.course_arrays import CourseArrays
from tellwhy.features.families.expert.registry import (
    INCREASES_RISK,
    OF_CLASS_MAX,
    Values,
    compute_percentiles,
    divide_or_nan,
    register_feature,
)

register_submission_feature = partial(register_feature, root="date", topic="submissions")
register_score_feature = partial(register_feature, root="score", topic="scores", is_relative=True)


def _sum_rows(
    course: CourseArrays, cells: npt.NDArray[np.bool_] | Values, is_defined: np.bool_
) -> Values:
    return cells.sum(axis=1).astype(float) if is_defined else course.build_nan_column()


def _average_rows(cells: Values, weight: Values | float = 1.0) -> Values:
    is_defined = ~np.isnan(cells)
    totals = np.where(is_defined, cells * weight, 0).sum(axis=1)
    return divide_or_nan(totals, (is_defined * weight).sum(axis=1))


def _average_expected(course: CourseArrays, cells: Values) -> Values:
    """Average `cells`, in which higher is better and 0 is neutral, over the expected assessments.

    Waived work is omitted or counts as 0, whichever is better, so a waiver never lowers the mean.
    """
    arrays = course.submissions
    cells = np.where(arrays.expected, cells, np.nan)
    if arrays.waived is None:
        return _average_rows(cells)
    return np.fmax(_average_rows(cells), _average_rows(np.where(arrays.waived, 0, cells)))


def _average_by_weight(course: CourseArrays, cells: Values) -> Values:
    """Add 5% of the largest weight to each, because a student may have only unweighted work."""
    weight = course.submissions.weight
    return _average_rows(cells, weight + (weight.max(initial=0) / 20 or 1))


def _compute_days_late(course: CourseArrays) -> Values:
    """Return days late on expected assessments. A missing one counts as `as_of_day + 1`."""
    arrays = course.submissions
    days_late = np.fmin(arrays.submitted_day, course.as_of_day + 1) - arrays.due_day
    return np.where(arrays.expected, days_late, np.nan)


@register_submission_feature(
    "handed_in", "Number of assessments you have handed in", "assessments", "count"
)
def count_submissions(course: CourseArrays) -> Values:
    return _sum_rows(course, course.submissions.submitted, course.submissions.submitted.any())


@register_submission_feature(
    "common_work_handed_in",
    "Share of the main assessments that you have handed in (those that most of your class has)",
    "%",
    "share",
    is_relative=True,
)
def compute_common_submission_rate(course: CourseArrays) -> Values:
    arrays = course.submissions
    assigned = arrays.common if arrays.exempt is None else arrays.common & ~arrays.exempt
    submitted_count = arrays.submitted[:, arrays.common].sum(axis=1)
    return divide_or_nan(100 * submitted_count, assigned.sum(axis=-1))


@register_submission_feature(
    "missed",
    "Number of assessments now due that you have not handed in",
    "assessments",
    "count",
    direction=INCREASES_RISK,
)
def count_overdue_assessments(course: CourseArrays) -> Values:
    arrays = course.submissions
    return _sum_rows(course, arrays.overdue, arrays.expected.any())


@register_submission_feature(
    "long_missed",
    "Number of assessments due at least a week ago that you have not handed in",
    "assessments",
    "count",
    direction=INCREASES_RISK,
)
def count_week_overdue_assessments(course: CourseArrays) -> Values:
    arrays = course.submissions
    long_due = arrays.expected & (arrays.due_day <= course.as_of_day - 7)
    return _sum_rows(course, long_due & ~arrays.submitted, long_due.any())


@register_submission_feature(
    "missed_unlike_class",
    "Number of overdue assessments that at least 80% of your class has handed in, but you have not",
    "assessments",
    "count",
    direction=INCREASES_RISK,
    is_relative=True,
)
def count_overdue_common_assessments(course: CourseArrays) -> Values:
    arrays = course.submissions
    common = arrays.expected & (arrays.submitted.sum(axis=0) >= 0.8 * arrays.assigned_count)
    return _sum_rows(course, common & ~arrays.submitted, common.any())


@register_submission_feature(
    "missed_by_rarity",
    "Amount of work you have overdue (a piece counts for more if more of your class handed it in)",
    "points",
    "count, share",
    direction=INCREASES_RISK,
    is_relative=True,
)
def sum_overdue_surprisal(course: CourseArrays) -> Values:
    arrays = course.submissions
    surprisal = -np.log(1 - 0.995 * arrays.submission_rate)
    return _sum_rows(course, arrays.overdue * surprisal, arrays.expected.any())


@register_submission_feature(
    "handed_in_lead",
    "How far you are ahead of your class in handing in work that is due (negative if behind)",
    "percentage points",
    "share, difference",
    is_relative=True,
)
def compute_relative_submission_rate(course: CourseArrays) -> Values:
    arrays = course.submissions
    return 100 * _average_expected(course, arrays.submitted - arrays.submission_rate)


@register_submission_feature(
    "deadlines_missed",
    "Number of deadlines you missed",
    "deadlines",
    "count",
    direction=INCREASES_RISK,
)
def count_missed_deadlines(course: CourseArrays) -> Values:
    return _sum_rows(course, _compute_days_late(course) > 0, course.submissions.expected.any())


@register_submission_feature(
    "days_overdue",
    "Total number of days by which your work has been overdue",
    "days",
    "difference, sum",
    direction=INCREASES_RISK,
)
def sum_days_overdue(course: CourseArrays) -> Values:
    days_overdue = np.fmax(_compute_days_late(course), 0)
    return _sum_rows(course, days_overdue, course.submissions.expected.any())


@register_submission_feature(
    "days_to_spare",
    "How many days early your work is on average (negative if late or still missing)",
    "days",
    "difference, mean",
)
def compute_mean_days_early(course: CourseArrays) -> Values:
    return _average_expected(course, -_compute_days_late(course))


@register_submission_feature(
    "handed_in_ahead",
    "Number of assessments you handed in that are not due yet",
    "assessments",
    "count",
)
def count_submissions_not_yet_due(course: CourseArrays) -> Values:
    arrays = course.submissions
    is_early = arrays.submitted & (arrays.due_day > course.as_of_day)
    return _sum_rows(course, is_early, np.isfinite(arrays.due_day).any())


@register_score_feature("mean_score", f"Your average score{OF_CLASS_MAX}", "%", "mean")
def compute_mean_score(course: CourseArrays) -> Values:
    return _average_rows(course.submissions.score)


@register_score_feature("lowest_score", f"Your lowest score{OF_CLASS_MAX}", "%", "minimum")
def compute_min_score(course: CourseArrays) -> Values:
    return np.fmin.reduce(course.submissions.score, axis=1, initial=np.nan)


@register_score_feature("highest_score", f"Your highest score{OF_CLASS_MAX}", "%", "maximum")
def compute_max_score(course: CourseArrays) -> Values:
    return np.fmax.reduce(course.submissions.score, axis=1, initial=np.nan)


@register_score_feature("latest_score", f"Your latest score{OF_CLASS_MAX}", "%", "latest")
def compute_latest_score(course: CourseArrays) -> Values:
    day = np.where(np.isnan(course.submissions.score), np.nan, course.submissions.submitted_day)
    latest = day == np.fmax.reduce(day, axis=1, initial=np.nan, keepdims=True)
    return _average_rows(np.where(latest, course.submissions.score, np.nan))


@register_score_feature(
    "score_earned",
    f"Your overall score so far with overdue work as zero{OF_CLASS_MAX}",
    "%",
    "mean",
)
def compute_earned_score(course: CourseArrays) -> Values:
    arrays = course.submissions
    return _average_by_weight(course, np.where(arrays.overdue, 0, arrays.score))


def _centre_scores(scores: Values) -> Values:
    return scores - _average_rows(scores.T)


@register_score_feature(
    "score_lead",
    "How far your scores are above the class average overall (negative if below)",
    "percentage points",
    "difference, mean",
)
def compute_relative_score(course: CourseArrays) -> Values:
    return _average_by_weight(course, _centre_scores(course.submissions.score))


@register_score_feature(
    "scores_above_class_mean",
    "Number of your scores that were above the class average",
    "scores",
    "count",
)
def count_scores_above_class_mean(course: CourseArrays) -> Values:
    scores = course.submissions.score
    return _sum_rows(course, _centre_scores(scores) > 1e-9, np.isfinite(scores).any())


@register_score_feature(
    "mean_score_standing",
    "Your weighted average rank in your class on marked work",
    "percentile",
    "rank, mean",
)
def compute_mean_score_percentile(course: CourseArrays) -> Values:
    ranks = np.array([compute_percentiles(scores) for scores in course.submissions.score.T])
    return _average_by_weight(course, ranks.reshape(course.submissions.score.T.shape).T)
