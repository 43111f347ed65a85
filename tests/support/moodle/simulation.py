"""Simulates a synthetic Moodle site's courses, enrolments and coursework, past and future."""

from dataclasses import dataclass

import numpy as np
import polars as pl

HOUR, DAY = 3600, 86400
COURSE_DAYS, VACATION_DAYS = 112, 28
SITE_COURSE_ID, ADMIN_USER_ID = 1, 2
GROUPS_PER_COURSE = 3
PASS_MARK = 45
ASSESSMENT_MODULES = ("assign", "quiz") * 3
COURSE_MODULES = (*ASSESSMENT_MODULES, "page", "page", "resource", "resource", "url", "forum")
# Each course's second group has a later due date for the assignment with this index.
GROUP_OVERRIDE_INDEX, GROUP_OVERRIDE_SECONDS = 2, 2 * DAY
EXTENSION_SECONDS = 5 * DAY
NEVER = 2**40


@dataclass(frozen=True)
class SiteOptions:
    """`running_day` is the day that the running courses are on when the site is generated."""

    course_count: int = 6
    finished_course_count: int = 4
    student_count: int = 180
    courses_per_student: int = 2
    log_row_count: int = 30_000
    running_day: int = 60
    seed: int = 0


@dataclass(frozen=True)
class Simulation:
    courses: pl.DataFrame
    enrolments: pl.DataFrame
    assessments: pl.DataFrame
    coursework: pl.DataFrame  # one row per enrolment and assessment


def simulate_site(options, current_timestamp):
    generator = np.random.default_rng(options.seed)
    courses = simulate_courses(options, current_timestamp)
    enrolments = simulate_enrolments(options, courses, generator)
    assessments = simulate_assessments(courses)
    coursework = simulate_coursework(enrolments, assessments, generator)
    return Simulation(courses, enrolments, assessments, coursework)


def simulate_courses(options, current_timestamp):
    """Start the finished courses one term before the running ones. User ids: students first."""
    indices = np.arange(options.course_count)
    is_finished = indices < options.finished_course_count
    running_start = (current_timestamp // DAY - options.running_day) * DAY
    start_times = running_start - is_finished * (COURSE_DAYS + VACATION_DAYS) * DAY
    teacher_ids = ADMIN_USER_ID + 1 + options.student_count + 2 * indices
    return pl.DataFrame(
        {
            "course_index": indices,
            "course_id": SITE_COURSE_ID + 1 + indices,
            "shortname": [f"SYN-{index + 1:03}" for index in indices],
            "is_finished": is_finished,
            "start_time": start_times,
            "end_time": start_times + COURSE_DAYS * DAY - 60,
            "teacher_id": teacher_ids,
            "assistant_id": teacher_ids + 1,
            "first_group_id": 1 + GROUPS_PER_COURSE * indices,
        }
    )


def simulate_enrolments(options, courses, generator):
    """Draw each student's courses, and an engagement that drives clicks, marks and withdrawal."""
    popularity = generator.lognormal(0, 0.3, options.course_count)
    student_indices = np.repeat(np.arange(options.student_count), options.courses_per_student)
    course_indices = generator.choice(
        options.course_count, student_indices.size, p=popularity / popularity.sum()
    )
    enrolments = (
        pl.DataFrame(
            {
                "course_index": course_indices,
                "user_id": ADMIN_USER_ID + 1 + student_indices,
                "engagement": generator.normal(size=options.student_count)[student_indices],
            }
        )
        .unique(maintain_order=True)
        .join(courses, on="course_index")
        .sort("course_id", "user_id")
    )
    row_count = enrolments.height
    engagement = 0.8 * enrolments["engagement"].to_numpy() + generator.normal(0, 0.6, row_count)
    is_withdrawing = generator.random(row_count) < compute_sigmoid(-3 - engagement)
    leave_times = enrolments["start_time"].to_numpy() + generator.integers(
        21 * DAY, 100 * DAY, row_count
    )
    return enrolments.with_columns(
        enrolment_index=np.arange(row_count),
        engagement=engagement,
        leave_time=np.where(is_withdrawing, leave_times, NEVER),
        group_id=pl.col("first_group_id")
        + pl.Series(generator.integers(GROUPS_PER_COURSE, size=row_count)),
    )


def simulate_assessments(courses):
    """Alternate assignments and quizzes, due every 17 days. Item ids follow the course totals'."""
    count = len(ASSESSMENT_MODULES)
    modules = pl.DataFrame({"module_index": np.arange(count), "module": ASSESSMENT_MODULES})
    course_index, module_index = pl.col("course_index"), pl.col("module_index")
    return (
        courses.select("course_index", "course_id", "start_time", "first_group_id")
        .join(modules, how="cross")
        .with_columns(
            instance_id=compute_module_id(course_index, module_index),
            item_id=courses.height + 1 + course_index * count + module_index,
            name=pl.format("Synthetic {} {}", "module", module_index // 2 + 1),
            due_time=pl.col("start_time") + (14 + 17 * module_index) * DAY + 17 * HOUR,
        )
        .sort("item_id")
    )


def simulate_coursework(enrolments, assessments, generator):
    """Draw due dates, submissions and marks. The time of what does not happen is `NEVER`."""
    rows = (
        enrolments.drop("course_index", "start_time", "first_group_id", "shortname")
        .join(assessments, on="course_id")
        .sort("enrolment_index", "module_index")
    )
    row_count, engagement = rows.height, rows["engagement"].to_numpy()
    is_quiz, due_times = (rows["module"] == "quiz").to_numpy(), rows["due_time"].to_numpy()
    has_group_override = (rows["module_index"] == GROUP_OVERRIDE_INDEX) & (
        rows["group_id"] == rows["first_group_id"] + 1
    )
    has_extension = generator.random(row_count) < 0.04
    own_due_times = due_times + np.where(
        has_extension, EXTENSION_SECONDS, has_group_override.to_numpy() * GROUP_OVERRIDE_SECONDS
    )
    early_seconds = (generator.normal(2 + 0.5 * engagement, 1.5) * DAY).astype(np.int64)
    submit_times = own_due_times - np.where(is_quiz, np.abs(early_seconds), early_seconds)
    is_submitted = generator.random(row_count) < compute_sigmoid(2.6 + 1.1 * engagement)
    is_submitted &= submit_times < rows["leave_time"].to_numpy()
    marking_seconds = generator.integers(2 * DAY, 8 * DAY, row_count)
    grade_times = np.where(
        is_quiz, submit_times, np.maximum(submit_times, due_times) + marking_seconds
    )
    return rows.with_columns(
        own_due_time=own_due_times,
        extension_time=np.where(
            has_extension, due_times - generator.integers(DAY, 6 * DAY, row_count), NEVER
        ),
        submit_time=np.where(is_submitted, submit_times, NEVER),
        grade_time=np.where(is_submitted, grade_times, NEVER),
        score=np.clip(generator.normal(64 + 11 * engagement, 13), 0, 100).round(),
    )


def compute_module_id(course_index, module_index):
    """Return the id in `course_modules`, which is also the id of the module's instance."""
    return 1 + course_index * len(COURSE_MODULES) + module_index


def compute_module_context_id(course_count, module_id):
    """Return the id in `context`. A course's context has the id of the course."""
    return SITE_COURSE_ID + course_count + module_id


def compute_sigmoid(values):
    return 1 / (1 + np.exp(-values))
