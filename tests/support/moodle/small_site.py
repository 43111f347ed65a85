"""A Moodle site that a test fills row by row. Times are given as course days, in UTC."""

from collections import Counter
from datetime import UTC, datetime

import polars as pl

from tests.support.clock import set_clock
from tests.support.moodle import schema
from tests.support.moodle.database import MoodleDatabase, ignore_progress

START_TIME = int(datetime(2026, 2, 2, tzinfo=UTC).timestamp())
COURSE, LENGTH_DAYS = 2, 100
ROLE_IDS = {"editingteacher": 3, "teacher": 4, "student": 5}
MODULE_IDS = {"assign": 1, "quiz": 2}


def compute_time(day):
    """Return noon of a course day."""
    return START_TIME + day * 86_400 + 43_200


class SmallSite(MoodleDatabase):
    """Starts with one empty course, and the clock on its day 50."""

    def __init__(self, server_url, offset_file, prefix):
        super().__init__(server_url, prefix)
        self.offset_file, self.last_ids = offset_file, Counter()
        for table in schema.TABLES:
            self.execute(schema.build_create_statement(table, f"{{{table}}}"))
        self.create_account()
        self.reset()

    def reset(self):
        for table in schema.TABLES:
            self.execute(f"DELETE FROM {{{table}}}")
        self.last_ids.clear()
        self.set_day(50)
        for archetype, role_id in ROLE_IDS.items():
            self.insert("role", id=role_id, archetype=archetype)
        for name, module_id in MODULE_IDS.items():
            self.insert("modules", id=module_id, name=name)
        self.insert("course", format="site")
        self.add_course()

    def set_day(self, day):
        set_clock(self.offset_file, datetime.fromtimestamp(compute_time(day), UTC))

    def insert(self, table, **values):
        values = {"id": self.last_ids[table] + 1} | values
        self.last_ids[table] = max(self.last_ids[table], values["id"])
        placeholders = ", ".join(["%s"] * len(values))
        statement = f"INSERT INTO {{{table}}} ({', '.join(values)}) VALUES ({placeholders})"
        self.execute(statement, list(values.values()))
        return values["id"]

    def add_course(self):
        course = self.insert(
            "course",
            shortname=f"C{self.last_ids['course'] + 1}",
            startdate=START_TIME,
            enddate=START_TIME + LENGTH_DAYS * 86_400,
        )
        self.insert("context", id=course, contextlevel=50, instanceid=course)
        self.insert("enrol", id=course, courseid=course)
        return course

    def add_user(self, role="student", group_ids=(), course=COURSE, **enrolment):
        user = self.insert("user", firstname="Zoë", lastname='O\'Neil, "Z"')
        self.insert("role_assignments", roleid=ROLE_IDS[role], contextid=course, userid=user)
        defaults = {"enrolid": course, "userid": user, "timecreated": START_TIME}
        self.insert("user_enrolments", **defaults | enrolment)
        for group_id in group_ids:
            self.insert("groups_members", groupid=group_id, userid=user)
        return user

    def add_group(self, name="Group"):
        return self.insert("groups", courseid=COURSE, name=name)

    def add_activity(self, module="assign", module_values=None, **values):
        """Add an activity that is due on day 10, and return its instance id and its grade item."""
        due_column = "duedate" if module == "assign" else "timeclose"
        values = {"course": COURSE, "name": "Work", due_column: compute_time(10)} | values
        instance = self.insert(module, **values)
        module_values = {"module": MODULE_IDS[module], "instance": instance} | (module_values or {})
        self.insert("course_modules", course=COURSE, **module_values)
        return instance, self.add_item(
            "mod", itemmodule=module, iteminstance=instance, itemnumber=0, itemname=values["name"]
        )

    def add_item(self, item_type, **values):
        return self.insert("grade_items", courseid=COURSE, itemtype=item_type, **values)

    def add_grade(self, item, user, grade, day, table="grade_grades", **values):
        values |= {"finalgrade": grade, "timemodified": compute_time(day)}
        return self.insert(table, itemid=item, userid=user, **values)

    def add_submission(self, assignment, user, day, **values):
        values |= {"status": "submitted", "timemodified": compute_time(day)}
        self.insert("assign_submission", assignment=assignment, userid=user, **values)

    def add_log_row(self, **values):
        defaults = {"eventname": r"\core\event\course_viewed", "courseid": COURSE, "origin": "web"}
        defaults |= {"contextlevel": 50, "userid": 1, "timecreated": compute_time(1)}
        return self.insert(schema.LOG_TABLE, **defaults | values)

    def delete_enrolment(self, user, day, other="{}"):
        """Delete and log what Moodle does."""
        for table in ("user_enrolments", "role_assignments", "groups_members", "grade_grades"):
            self.execute(f"DELETE FROM {{{table}}} WHERE userid = {user}")
        values = {"relateduserid": user, "timecreated": compute_time(day), "userid": 0, "crud": "d"}
        role_id = ROLE_IDS["student"]
        self.add_log_row(eventname=r"\core\event\role_unassigned", objectid=role_id, **values)
        self.add_log_row(eventname=r"\core\event\user_enrolment_deleted", other=other, **values)

    def read_tables(self, **settings):
        with self.open_source(**settings) as source:
            return source.read_tables(source.list_courses(), ignore_progress)

    def read_rows(self, table, *columns, **settings):
        return self.read_tables(**settings).tables[table].select(columns).rows()

    def read_fingerprints(self):
        with self.open_source() as source:
            return source.compute_fingerprints(source.list_courses())

    def read_events(self, cursor=None, course_ids=None):
        """Return the events after `cursor`, and the next cursor."""
        with self.open_source() as source:
            courses = [c for c in source.list_courses() if not course_ids or c.id in course_ids]
            batches = list(source.read_events(courses, cursor, ignore_progress))
        return pl.concat(batch.events for batch in batches), batches[-1].cursor
