"""Derives who studies and teaches in each course, when they joined and left, and their groups."""

import polars as pl

from tellwhy.integrations.connectors.moodle.queries import USER_COLUMNS, Rows

ENROLMENT_KEY = ["course", "user"]
_SEPARATE_GROUPS = 1


def build_unique_name(id_column: str) -> pl.Expr:
    """Return `name`. Of a course's equal names, all but the first get `id_column` as a suffix."""
    name = pl.col("name").fill_null("").str.replace_all(r"\s+", " ").str.strip_chars()
    is_unique = pl.struct("course", name).is_first_distinct() & (name != "")
    suffixed = pl.format("{} ({})", name, id_column).str.strip_chars()
    return pl.when(is_unique).then(name).otherwise(suffixed)


def derive_participants(rows: Rows, now: int) -> pl.DataFrame:
    """Return one row per course and user, from their current and deleted enrolments.

    `leave_time` is null while any enrolment is active or has yet to start.
    """
    enrolments = pl.concat([rows["enrolments"], rows["unenrolments"]], how="diagonal")
    # Moodle dates neither a suspended account nor a disabled method, and an edit moves
    # `timemodified`.
    is_blocked = (pl.col("suspended") + pl.col("deleted") > 0) | (pl.col("method_status") != 0)
    estimated_end = pl.min_horizontal(
        pl.when(pl.col("status") != 0).then("timemodified"), pl.when(is_blocked).then(now)
    )
    expiry = pl.when(pl.col("timeend").is_between(1, now)).then("timeend")
    enrolments = enrolments.with_columns(
        end_time=pl.min_horizontal(estimated_end, expiry, "time"), estimated_end=estimated_end
    )
    is_open = pl.col("end_time").is_null()
    return enrolments.group_by(ENROLMENT_KEY).agg(
        pl.col(name for name in USER_COLUMNS if name != "user").first(),
        join_time=pl.max_horizontal("timestart", "timecreated").min(),
        leave_time=pl.when(~is_open.any()).then(pl.max("end_time")),
        is_left_day_estimated=~is_open.any() & (pl.max("estimated_end") == pl.max("end_time")),
        first_start_time=pl.min("timestart"),
        is_active=(is_open & (pl.col("timestart") <= now)).any(),
        is_unenrolled=pl.col("time").is_not_null().all(),
    )


def select_students(rows: Rows, participants: pl.DataFrame) -> pl.DataFrame:
    """Return the participants who have a student role, or who had one and have left."""
    current = rows["roles"].filter(archetype="student").select(ENROLMENT_KEY)
    departed = participants.filter(pl.col("leave_time").is_not_null())
    former = rows["former_students"].join(departed, ENROLMENT_KEY, "semi")
    return participants.join(pl.concat([current, former]), ENROLMENT_KEY, "semi")


def derive_student_details(students: pl.DataFrame) -> pl.DataFrame:
    def read_text(expression: pl.Expr) -> pl.Expr:
        return expression.str.strip_chars().replace("", None)

    return students.unique("user").select(
        student="user",
        name=read_text(pl.concat_str("first_name", "last_name", separator=" ")),
        # Moodle replaces a deleted user's address with a hash.
        email=pl.when(pl.col("deleted") == 0).then(read_text(pl.col("email"))),
        institution_id=read_text(pl.col("institution_id")),
    )


def derive_memberships(rows: Rows) -> pl.DataFrame:
    """Return `course`, `group` and `user`, for students and teachers."""
    groups = rows["groups"].sort("group_id")
    names = groups.select("group_id", group=build_unique_name("group_id"))
    return rows["members"].join(names, "group_id").select("course", "group", "user").unique()


def derive_teachers(rows: Rows, participants: pl.DataFrame) -> pl.DataFrame:
    """Return active teachers. With separate groups, a non-editing one has only their groups."""
    is_limited = (pl.col("archetype") == "teacher") & (pl.col("group_mode") == _SEPARATE_GROUPS)
    teachers = (
        rows["roles"]
        .filter(pl.col("archetype") != "student")
        .join(participants.filter("is_active"), ENROLMENT_KEY, "semi")
        .join(rows["courses"], "course")
        .group_by(ENROLMENT_KEY)
        .agg(is_limited=is_limited.all())
    )
    limited = teachers.filter("is_limited").join(derive_memberships(rows), ENROLMENT_KEY)
    return pl.concat([limited, teachers.filter(~pl.col("is_limited"))], how="diagonal").select(
        "course", teacher=pl.format("moodle:{}", "user"), group="group"
    )
