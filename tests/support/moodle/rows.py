"""Builds the rows that a simulated site's tables, other than the log, hold at a given time."""

import polars as pl

from tests.support.moodle.simulation import (
    ADMIN_USER_ID,
    ASSESSMENT_MODULES,
    COURSE_MODULES,
    DAY,
    GROUP_OVERRIDE_INDEX,
    GROUP_OVERRIDE_SECONDS,
    GROUPS_PER_COURSE,
    NEVER,
    PASS_MARK,
    SITE_COURSE_ID,
    compute_module_context_id,
    compute_module_id,
)

ROLE_IDS = {"manager": 1, "coursecreator": 2, "editingteacher": 3, "teacher": 4, "student": 5}
MODULE_IDS = {name: number for number, name in enumerate(sorted(set(COURSE_MODULES)), 1)}
ROW_ID = pl.int_range(1, pl.len() + 1)
ENROLMENT_TIME = pl.col("start_time") - 7 * DAY
IS_QUIZ = pl.col("module") == "quiz"


def build_rows(simulation, timestamp):
    """Return a frame for each table name. A row has the same `id` at every `timestamp`."""
    return (
        build_course_rows(simulation.courses)
        | build_user_rows(simulation, timestamp)
        | build_assessment_rows(simulation)
        | build_coursework_rows(simulation, timestamp)
        | build_grade_rows(simulation.coursework, timestamp)
    )


def select_past_rows(rows, time_column, timestamp):
    """Number `rows` in the order of `time_column`, and keep those up to `timestamp`."""
    past_rows = rows.filter(pl.col(time_column) <= timestamp)
    return past_rows.sort(time_column, maintain_order=True).with_columns(id=ROW_ID)


def concatenate_rows(*frames):
    return pl.concat(frames, how="diagonal_relaxed")


def build_course_rows(courses):
    module_types = pl.DataFrame(
        {
            "module_index": range(len(COURSE_MODULES)),
            "module": [MODULE_IDS[name] for name in COURSE_MODULES],
        }
    )
    module_id = compute_module_id(pl.col("course_index"), pl.col("module_index"))
    modules = courses.join(module_types, how="cross").select(
        "module", id=module_id, course="course_id", instance=module_id, added=ENROLMENT_TIME
    )
    context_id = compute_module_context_id(courses.height, pl.col("id"))
    site_course = {"id": SITE_COURSE_ID, "shortname": "site", "format": "site"}
    return {
        "course": concatenate_rows(
            pl.DataFrame(site_course | {"fullname": "Synthetic site"}),
            courses.select(
                "shortname",
                id="course_id",
                fullname=pl.format("Synthetic course {}", "shortname"),
                format=pl.lit("topics"),
                startdate="start_time",
                enddate="end_time",
                groupmode=1,
                timecreated=ENROLMENT_TIME,
                timemodified=ENROLMENT_TIME,
            ),
        ).fill_null(0),
        "course_modules": modules,
        "modules": pl.DataFrame({"id": list(MODULE_IDS.values()), "name": list(MODULE_IDS)}),
        "context": concatenate_rows(
            pl.DataFrame({"id": 1, "contextlevel": 10, "instanceid": 0, "path": "/1", "depth": 1}),
            courses.select(
                id="course_id",
                contextlevel=50,
                instanceid="course_id",
                path=pl.format("/1/{}", "course_id"),
                depth=2,
            ),
            modules.select(
                id=context_id,
                contextlevel=70,
                instanceid="id",
                path=pl.format("/1/{}/{}", "course", context_id),
                depth=3,
            ),
        ),
        "enrol": courses.select(id="course_id", courseid="course_id", enrol=pl.lit("manual")),
        "groups": courses.join(pl.DataFrame({"offset": range(GROUPS_PER_COURSE)}), how="cross")
        .with_columns(id=pl.col("first_group_id") + pl.col("offset"))
        .select("id", courseid="course_id", name=pl.format("Group {}", pl.col("offset") + 1)),
    }


def build_user_rows(simulation, timestamp):
    """Give each course an editing teacher, and a non-editing one who is in its first group."""
    courses, course_columns = simulation.courses, ("course_id", "start_time")
    members = concatenate_rows(
        simulation.enrolments.select(
            *course_columns, "user_id", "group_id", "leave_time", roleid=ROLE_IDS["student"]
        ),
        courses.select(*course_columns, user_id="teacher_id", roleid=ROLE_IDS["editingteacher"]),
        courses.select(
            *course_columns,
            user_id="assistant_id",
            group_id="first_group_id",
            roleid=ROLE_IDS["teacher"],
        ),
    ).with_columns(pl.col("leave_time").fill_null(NEVER), id=ROW_ID, userid="user_id")
    has_left = pl.col("leave_time") <= timestamp
    return {
        "role": pl.DataFrame({"id": list(ROLE_IDS.values()), "shortname": list(ROLE_IDS)})
        .with_columns(archetype="shortname")
        .with_columns(sortorder="id"),
        "user": pl.DataFrame({"id": range(1, members["user_id"].max() + 1)}).with_columns(
            mnethostid=1,
            username=pl.format("user{}", "id"),
            idnumber=pl.format("S{}", pl.col("id") + 1_000_000),
            firstname=pl.lit("Synthetic"),
            lastname=pl.format("Person{}", "id"),
            email=pl.format("user{}@example.edu", "id"),
        ),
        "role_assignments": members.select(
            "id", "roleid", "userid", contextid="course_id", timemodified=ENROLMENT_TIME
        ),
        "user_enrolments": members.select(
            "id",
            "userid",
            enrolid="course_id",
            status=has_left.cast(pl.Int64),
            modifierid=ADMIN_USER_ID,
            timestart=ENROLMENT_TIME,
            timecreated=ENROLMENT_TIME,
            timemodified=pl.when(has_left).then("leave_time").otherwise(ENROLMENT_TIME),
        ),
        "groups_members": members.drop_nulls("group_id").select(
            "id", "userid", groupid="group_id", timeadded=ENROLMENT_TIME
        ),
    }


def build_assessment_rows(simulation):
    assessments = simulation.assessments.with_columns(id="instance_id", course="course_id")
    weight = 1 / len(ASSESSMENT_MODULES)
    return {
        "assign": assessments.filter(~IS_QUIZ).select(
            "id", "course", "name", duedate="due_time", grade=100, timemodified=ENROLMENT_TIME
        ),
        "quiz": assessments.filter(IS_QUIZ).select("id", "course", "name", timeclose="due_time"),
        "grade_items": concatenate_rows(
            simulation.courses.select(
                id=pl.col("course_index") + 1,
                courseid="course_id",
                itemtype=pl.lit("course"),
                iteminstance="course_id",
                gradepass=PASS_MARK,
                aggregationcoef2=0.0,
                timecreated=ENROLMENT_TIME,
            ),
            assessments.select(
                id="item_id",
                courseid="course_id",
                categoryid="course_id",
                itemname="name",
                itemtype=pl.lit("mod"),
                itemmodule="module",
                iteminstance="instance_id",
                itemnumber=0,
                gradepass=0,
                aggregationcoef2=round(weight, 5),
                timecreated=ENROLMENT_TIME,
            ),
        ).with_columns(timemodified="timecreated"),
    }


def build_coursework_rows(simulation, timestamp):
    coursework = simulation.coursework.with_columns(userid="user_id")
    submissions = select_past_rows(coursework, "submit_time", timestamp).with_columns(
        started_time=pl.col("submit_time") - 900, timemodified="submit_time"
    )
    extensions = select_past_rows(coursework, "extension_time", timestamp)
    is_user_override = pl.col("id") % 2 == 0
    group_overrides = simulation.assessments.filter(module_index=GROUP_OVERRIDE_INDEX).select(
        id=ROW_ID,
        assignid="instance_id",
        groupid=pl.col("first_group_id") + 1,
        sortorder=1,
        duedate=pl.col("due_time") + GROUP_OVERRIDE_SECONDS,
    )
    return {
        "assign_overrides": concatenate_rows(
            group_overrides,
            extensions.filter(~IS_QUIZ, is_user_override).select(
                pl.col("id") + group_overrides.height,
                "userid",
                assignid="instance_id",
                duedate="own_due_time",
            ),
        ),
        "assign_user_flags": extensions.filter(~IS_QUIZ, ~is_user_override).select(
            "id", "userid", assignment="instance_id", extensionduedate="own_due_time"
        ),
        "quiz_overrides": extensions.filter(IS_QUIZ).select(
            "id", "userid", quiz="instance_id", timeclose="own_due_time"
        ),
        "assign_submission": submissions.filter(~IS_QUIZ).select(
            "id",
            "userid",
            "timemodified",
            assignment="instance_id",
            timecreated="started_time",
            status=pl.lit("submitted"),
            latest=1,
        ),
        "quiz_attempts": submissions.filter(IS_QUIZ).select(
            "id",
            "userid",
            "timemodified",
            quiz="instance_id",
            attempt=1,
            uniqueid="id",
            layout=pl.lit("1,2,3,4,5,6,7,8,9,10,0"),
            state=pl.lit("finished"),
            timestart="started_time",
            timefinish="submit_time",
            sumgrades=pl.col("score") / 10,
        ),
    }


def build_grade_rows(coursework, timestamp):
    """Follow each mark with a new course total, the mean in which an unmarked item counts as 0."""
    marks = select_past_rows(coursework, "grade_time", timestamp).with_columns(
        userid="user_id",
        timemodified="grade_time",
        loggeduser=pl.when(IS_QUIZ).then("user_id").otherwise("teacher_id"),
    )
    common_columns = ("userid", "timemodified", "loggeduser")
    total = pl.col("score").cum_sum().over("enrolment_index") / len(ASSESSMENT_MODULES)
    first_mark_id = pl.col("id").min().over("enrolment_index")
    history = concatenate_rows(
        marks.select(
            *common_columns,
            id=2 * pl.col("id") - 1,
            oldid=2 * pl.col("id") - 1,
            action=1,
            source=pl.format("mod/{}", "module"),
            itemid="item_id",
            rawgrade="score",
            finalgrade="score",
            usermodified="loggeduser",
        ),
        marks.select(
            *common_columns,
            id=2 * pl.col("id"),
            oldid=2 * first_mark_id,
            action=pl.when(pl.col("id") == first_mark_id).then(1).otherwise(2),
            source=pl.lit("aggregation"),
            itemid=pl.col("course_index") + 1,
            finalgrade=total.round(5),
        ),
    ).sort("id")
    grades = (
        history.unique("oldid", keep="last")
        .drop("id", "action", "source", "loggeduser")
        .rename({"oldid": "id"})
        .sort("id")
    )
    return {"grade_grades": grades, "grade_grades_history": history}
