"""Renders synthetic courses as Moodle exports and registry spreadsheets."""

from datetime import date

import polars as pl

from tellwhy.datasets.synthetic import course, generate
from tellwhy.datasets.tables import Tables

# Maps an activity to its Moodle component and module. Videos are in a plug-in, as on most sites.
_MODULES = {
    "content": ("Page", "page"),
    "video": ("Kaltura Video Resource", "kalvidres"),
    "quiz": ("Quiz", "quiz"),
    "forum": ("Forum", "forum"),
    "assignment": ("Assignment", "assign"),
}
# A row of the log: its activity, then the component, event name and description that Moodle writes.
_LOG_ROW_TYPES = [
    ("homepage", "System", "Course viewed", "viewed the course with id '2'"),
    *(
        (activity, component, "Course module viewed", f"viewed the '{module}' activity")
        for activity, (component, module) in _MODULES.items()
    ),
    ("quiz submitted", "Quiz", "Quiz attempt submitted", "has submitted the attempt"),
    (
        "assignment submitted",
        "Assignment",
        "A submission has been submitted.",
        "has submitted the submission",
    ),
]
_REGISTRY_COLUMNS = ["student", "gender", "age_band", "disability", "first_generation"]


def generate_exports(today: date | None = None) -> dict[str, pl.DataFrame]:
    """Return the rows of each file by its name, for two finished courses and a running one."""
    tables = generate(150, finished=2, running=1, today=today)
    courses = tables["courses"]
    kind = pl.col("kind").str.to_titlecase()
    title = pl.format("{}: {}", kind, pl.col("assessment").str.to_titlecase())
    assessments = tables["assessments"].join(courses, "course").with_columns(title=title)
    files = {
        "courses.csv": courses.select(
            "course",
            "starts_on",
            ends_on=_to_date(pl.col("length_days") - 1),
            timezone="timezone",
            pass_mark=course.PASS_MARK,
        ),
        "due_dates.csv": assessments.select(
            "course", assessment="title", due_date=_to_date(pl.col("due_day")), weight="weight"
        ),
        "students.csv": tables["enrolments"].select(_REGISTRY_COLUMNS),
    }
    tables["submissions"] = tables["submissions"].join(assessments, ["course", "assessment"])
    for name in courses["course"]:
        course_tables = {
            t: tables[t].filter(course=name) for t in ("enrolments", "events", "submissions")
        }
        students = course_tables["enrolments"].join(
            tables["students"].select("student", "name"), "student"
        )
        files[f"logs_{name}.csv"] = _build_log(course_tables, students)
        files[f"{name} Grades.csv"] = _build_gradebook(course_tables["submissions"], students)
    return files


def _to_date(day: pl.Expr) -> pl.Expr:
    return pl.col("starts_on") + pl.duration(days=day)


def _build_log(tables: Tables, students: pl.DataFrame) -> pl.DataFrame:
    submission_events = tables["submissions"].select(
        "student",
        activity=pl.col("kind") + " submitted",
        time=_to_date(pl.col("submitted_day")).dt.combine(pl.time(18)).dt.replace_time_zone("UTC"),
        resource="assessment",
    )
    row_types = pl.DataFrame(
        _LOG_ROW_TYPES, ["activity", "Component", "Event name", "action"], orient="row"
    )
    context = pl.format("{}: {}", "Component", pl.col("resource").str.to_titlecase())
    moodle_id = pl.col("student").str.strip_prefix("s").cast(int) + 100
    return (
        pl.concat([tables["events"].select(submission_events.columns), submission_events])
        .join(row_types, "activity")
        .join(students.select("student", "name"), "student")
        .sort("time", "student", "activity", "resource", descending=True)
        .select(
            pl.col("time").dt.strftime("%d/%m/%y, %H:%M:%S").alias("Time"),
            pl.col("name").alias("User full name"),
            pl.lit("-").alias("Affected user"),
            context.replace("System: Homepage 1", "Course: Synthetic").alias("Event context"),
            "Component",
            "Event name",
            pl.format("The user with id '{}' {}.", moodle_id, "action").alias("Description"),
            pl.lit("web").alias("Origin"),
            pl.lit("192.0.2.1").alias("IP address"),
        )
    )


def _build_gradebook(submissions: pl.DataFrame, students: pl.DataFrame) -> pl.DataFrame:
    marks = submissions.sort("due_day").with_columns(pl.col("title") + " (Real)")
    marks = marks.pivot("title", index="student", values="score")
    items = marks.columns[1:]
    # Withdrawn students get 0. Until the course ends, the others get the mean of their marks.
    total = pl.coalesce(
        "score", pl.when(pl.col("left_day").is_not_null()).then(0), pl.mean_horizontal(items)
    )
    return (
        students.join(marks, "student", "left")
        .sort("student")
        .select(
            pl.lit("Synthetic").alias("First name"),
            pl.col("name").str.strip_prefix("Synthetic ").alias("Last name"),
            pl.col("student").alias("ID number"),
            (pl.col("student") + "@example.org").alias("Email address"),
            *items,
            total.round(2).alias("Course total (Real)"),
        )
    )
