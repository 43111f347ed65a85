"""Generates a simulated site's log. Each day has its own seed, so any interval can be generated."""

import numpy as np
import polars as pl

from tests.support.moodle.simulation import (
    ADMIN_USER_ID,
    COURSE_DAYS,
    COURSE_MODULES,
    DAY,
    HOUR,
    NEVER,
    compute_module_context_id,
    compute_module_id,
)

BATCH_ROW_COUNT = 500_000
HOURLY_SHARES = np.repeat([1, 0.3, 2, 8, 9, 8, 7, 4], 3) / (39.3 * 3)
GRADED_DETAILS = '{"itemid":"1024","overridden":false,"finalgrade":64.5}'
# Events of weight 0 follow the coursework. The context is "system", "course" or a module's name.
EVENT_TYPES = pl.DataFrame(
    [
        (22, "core", "course", "viewed", "r", "course", "student", "null"),
        (19, "mod_page", "course_module", "viewed", "r", "page", "student", "null"),
        (12, "mod_resource", "course_module", "viewed", "r", "resource", "student", "null"),
        (4, "mod_url", "course_module", "viewed", "r", "url", "student", "null"),
        (5, "mod_forum", "course_module", "viewed", "r", "forum", "student", "null"),
        (5, "mod_forum", "discussion", "viewed", "r", "forum", "student", "null"),
        (1, "mod_forum", "post", "created", "c", "forum", "student", '{"forumtype":"general"}'),
        (5, "mod_assign", "course_module", "viewed", "r", "assign", "student", "null"),
        (5, "mod_assign", "submission_status", "viewed", "r", "assign", "student", '{"id":"9"}'),
        (3, "mod_quiz", "course_module", "viewed", "r", "quiz", "student", "null"),
        (4, "mod_quiz", "attempt", "viewed", "r", "quiz", "student", '{"quizid":"4","page":"0"}'),
        (2, "gradereport_user", "grade_report", "viewed", "r", "course", "student", "null"),
        (9, "core", "user", "loggedin", "r", "system", "student", '{"extrauserinfo":[]}'),
        (4, "core", "user_profile", "viewed", "r", "course", "teacher", '{"courseid":"3"}'),
        (0, "mod_assign", "assessable", "submitted", "u", "assign", "student", '{"editable":0}'),
        (0, "mod_quiz", "attempt", "submitted", "u", "quiz", "student", '{"quizid":"4"}'),
        (0, "core", "user", "graded", "u", "course", "system", GRADED_DETAILS),
        (0, "core", "user_enrolment", "updated", "u", "course", "teacher", '{"enrol":"manual"}'),
    ],
    schema=["weight", "component", "target", "action", "crud", "context", "actor", "other"],
    orient="row",
).with_columns(eventname=pl.format("\\{}\\event\\{}_{}", "component", "target", "action"))
ASSIGNMENT_SUBMITTED, QUIZ_SUBMITTED, GRADED, SUSPENDED = range(
    EVENT_TYPES.height - 4, EVENT_TYPES.height
)
# Each pair of an event type and a module that it can occur in, with its probability.
EVENT_TARGETS = (
    EVENT_TYPES.with_row_index("type_index")
    .join(
        pl.DataFrame({"context": COURSE_MODULES, "module_index": range(len(COURSE_MODULES))}),
        on="context",
        how="left",
    )
    .select(
        pl.col("type_index").cast(pl.Int64),
        pl.col("module_index").fill_null(0),
        share=pl.col("weight") / pl.len().over("type_index") / EVENT_TYPES["weight"].sum(),
    )
    .sort("type_index", "module_index")
)


class LogGenerator:
    """Scales the click rates so that about `log_row_count` rows precede `current_timestamp`."""

    def __init__(self, simulation, options, current_timestamp):
        enrolments = simulation.enrolments
        self.options = options
        self.enrolments = enrolments.select("course_index", "course_id", "user_id", "teacher_id")
        self.start_days = enrolments["start_time"].to_numpy() // DAY
        self.leave_times = enrolments["leave_time"].to_numpy()
        self.engagement = enrolments["engagement"].to_numpy()
        self.coursework_events = list_coursework_events(simulation)
        self.first_day = int(self.start_days.min())
        current_day, elapsed_seconds = divmod(current_timestamp, DAY)
        total_rate = sum(
            self.compute_rates(day).sum() for day in range(self.first_day, current_day)
        )
        elapsed_share = np.interp(elapsed_seconds / HOUR, range(25), [0, *HOURLY_SHARES.cumsum()])
        total_rate += elapsed_share * self.compute_rates(current_day).sum()
        coursework_count = (self.coursework_events["time"] <= current_timestamp).sum()
        self.rate_scale = max(options.log_row_count - coursework_count, 0) / total_rate

    def compute_rates(self, day):
        """Return each enrolment's relative click rate. Engagement matters more as days pass."""
        course_days = day - self.start_days
        is_open = (course_days >= 0) & (course_days < COURSE_DAYS)
        return is_open * np.exp(self.engagement * (0.5 + 0.4 * course_days / COURSE_DAYS))

    def draw_clicks(self, day):
        generator = np.random.default_rng([self.options.seed, day])
        # A suspended student's rate goes to the others, so that the total is as requested.
        rates = self.compute_rates(day)
        enrolled_rates = rates * (self.leave_times >= (day + 1) * DAY)
        scale = self.rate_scale * rates.sum() / (enrolled_rates.sum() or 1)
        indices = np.repeat(np.arange(rates.size), generator.poisson(scale * enrolled_rates))
        session_hours = generator.choice(24, (rates.size, 2), p=HOURLY_SHARES)
        hours = session_hours[indices, generator.integers(2, size=indices.size)]
        targets = generator.choice(
            EVENT_TARGETS.height, indices.size, p=EVENT_TARGETS["share"].to_numpy()
        )
        return pl.DataFrame(
            {
                "time": day * DAY + hours * HOUR + generator.integers(HOUR, size=indices.size),
                "enrolment_index": indices,
                "type_index": EVENT_TARGETS["type_index"].to_numpy()[targets],
                "module_index": EVENT_TARGETS["module_index"].to_numpy()[targets],
            }
        )

    def generate_batches(self, after_timestamp, until_timestamp, first_id):
        """Yield frames of the rows with `after_timestamp < timecreated <= until_timestamp`."""
        last_day, pending_frames = until_timestamp // DAY, []
        for day in range(max(self.first_day, after_timestamp // DAY), last_day + 1):
            pending_frames.append(self.draw_clicks(day))
            if day < last_day and sum(map(len, pending_frames)) < BATCH_ROW_COUNT:
                continue
            batch_end = min(until_timestamp, (day + 1) * DAY - 1)
            events = (
                pl.concat([*pending_frames, self.coursework_events])
                .filter(pl.col("time").is_between(after_timestamp, batch_end, closed="right"))
                .sort("time", maintain_order=True)
            )
            yield self.build_log_rows(events, first_id)
            after_timestamp, first_id, pending_frames = batch_end, first_id + events.height, []

    def build_log_rows(self, events, first_id):
        rows = events.hstack(self.enrolments[events["enrolment_index"]]).hstack(
            EVENT_TYPES[events["type_index"]]
        )
        is_system, is_course = pl.col("context") == "system", pl.col("context") == "course"
        is_module, is_student = ~is_system & ~is_course, pl.col("actor") == "student"
        module_id = compute_module_id(pl.col("course_index"), pl.col("module_index"))
        context_id = compute_module_context_id(self.options.course_count, module_id)
        time, user_id = pl.col("time"), pl.col("user_id")

        def select_by_context(system_value, course_value, module_value):
            other_value = pl.when(is_course).then(course_value).otherwise(module_value)
            return pl.when(is_system).then(system_value).otherwise(other_value)

        return rows.select(
            "eventname",
            "component",
            "action",
            "target",
            "crud",
            "other",
            id=pl.int_range(first_id, first_id + pl.len()),
            objecttable=pl.when(is_module).then("context"),
            objectid=pl.when(is_module).then(module_id),
            edulevel=pl.when(is_student & ~is_system).then(2).otherwise(0),
            contextid=select_by_context(1, "course_id", context_id),
            contextlevel=select_by_context(10, 50, 70),
            contextinstanceid=select_by_context(0, "course_id", module_id),
            courseid=select_by_context(0, "course_id", "course_id"),
            userid=pl.when(is_student)
            .then(user_id)
            .when(actor="teacher")
            .then("teacher_id")
            .otherwise(-1),
            relateduserid=pl.when(~is_student).then(user_id),
            realuserid=pl.when(is_student & (time % 499 == 0)).then(ADMIN_USER_ID),
            timecreated=time,
            origin=pl.when(user_id % 8 == 0).then(pl.lit("ws")).otherwise(pl.lit("web")),
            ip=pl.format("198.51.100.{}", user_id % 250),
        )


def list_coursework_events(simulation):
    submitted = pl.when(module="quiz").then(QUIZ_SUBMITTED).otherwise(ASSIGNMENT_SUBMITTED)
    sources = [
        (simulation.coursework, "submit_time", submitted, "module_index"),
        (simulation.coursework, "grade_time", GRADED, "module_index"),
        (simulation.enrolments, "leave_time", SUSPENDED, 0),
    ]
    return pl.concat(
        rows.select(
            time=time_column,
            enrolment_index="enrolment_index",
            type_index=type_index,
            module_index=module_index,
        ).cast(pl.Int64)
        for rows, time_column, type_index, module_index in sources
    ).filter(pl.col("time") < NEVER)
