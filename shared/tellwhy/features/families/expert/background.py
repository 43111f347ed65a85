"""Calculators on the student attributes that a model is allowed to use, and on enrolment."""

from functools import partial

import polars as pl

from tellwhy.features.families.expert.course_arrays import CourseArrays
from tellwhy.features.families.expert.registry import Values, register_feature

register_background_feature = partial(
    register_feature, root="background", topic="background", direction=0
)


def _evaluate_attribute(course: CourseArrays, name: str, value: pl.Expr) -> Values:
    students = course.snapshot.students
    if name not in students.columns:
        return course.build_nan_column()
    return students.select(value.cast(pl.Float64, strict=False)).to_series().to_numpy()


@register_background_feature("attribute_value", "Your {attribute}", "{attribute}", "value")
def get_attribute_value(course: CourseArrays, attribute: str) -> Values:
    return _evaluate_attribute(course, attribute, pl.col(attribute))


@register_background_feature(
    "attribute_is", "Whether your {attribute} is “{value}”", "yes or no", "value"
)
def match_attribute_value(course: CourseArrays, attribute: str, value: str) -> Values:
    return _evaluate_attribute(course, attribute, pl.col(attribute).cast(pl.String) == value)


@register_background_feature(
    "enrolled_ahead",
    "Number of days before the start that you enrolled (negative if after)",
    "days",
    "value",
    root="date",
)
def count_days_enrolled_before_start(course: CourseArrays) -> Values:
    return -_evaluate_attribute(course, "joined_day", pl.col("joined_day"))


@register_background_feature(
    "carried_over",
    "Number of assessments you had handed in or carried over before the course began",
    "assessments",
    "count",
)
def count_submissions_before_start(course: CourseArrays) -> Values:
    return (course.submissions.submitted_day < 0).sum(axis=1).astype(float)
