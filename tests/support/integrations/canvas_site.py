"""A loopback server that follows Canvas's API reference, for the resources that a sync reads."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlencode, urlsplit

from tellwhy.core.clock import get_utc_now

TOKEN = "7~synthetic-canvas-token"
MAX_PAGE_SIZE = 3


@dataclass
class CanvasCourse:
    """A synthetic course whose methods take times as days from `start`, at noon UTC."""

    id: int
    start: datetime
    fields: dict
    sections: dict = field(default_factory=lambda: {1: "Lab A", 2: "Lab B"})
    enrollments: list = field(default_factory=list)
    assignments: list = field(default_factory=list)
    assignment_groups: list = field(default_factory=list)
    overrides: dict = field(default_factory=dict)  # due day by assignment id and user id
    submissions: dict = field(default_factory=dict)
    page_views: dict = field(default_factory=dict)
    participations: dict = field(default_factory=dict)

    def format_time(self, day):
        return None if day is None else f"{self.start + timedelta(days=day):%Y-%m-%dT%H:%M:%SZ}"

    def enroll(self, user, state="active", section=1, type="StudentEnrollment", day=0, **fields):
        row = {
            "user_id": user,
            "type": type,
            "enrollment_state": state,
            "course_section_id": section,
            "limit_privileges_to_course_section": False,
            "sis_user_id": f"S{user}",
            "created_at": self.format_time(0),
            "updated_at": self.format_time(day),
            "last_activity_at": None,
            "user": {"id": user, "name": f"User {user}"},
        }
        self.enrollments.append(row | fields)
        return self.enrollments[-1]

    def add_assignment(self, id, name, due_day, **fields):
        row = {"id": id, "name": name, "due_at": self.format_time(due_day), "points_possible": 20}
        defaults = {"published": True, "submission_types": ["online_upload"]}
        self.assignments.append(row | defaults | fields)

    def submit(self, assignment, user, days=(), graded_day=None, posted_day=None, **fields):
        attempts = [{"submitted_at": self.format_time(day)} for day in days]
        self.submissions[assignment, user] = fields | {
            "submitted_at": attempts[-1]["submitted_at"] if attempts else None,
            "graded_at": self.format_time(graded_day),
            "posted_at": self.format_time(posted_day),
            "submission_history": attempts,
        }

    def view_pages(self, user, day, count):
        hours = self.page_views.setdefault(user, {})
        hours[self.format_time(day)] = hours.get(self.format_time(day), 0) + count
        for row in self.enrollments:
            if row["user_id"] == user:
                row["last_activity_at"] = self.format_time(day)

    def list_students(self, *states):
        rows = (row for row in self.enrollments if row["type"].startswith("Student"))
        return sorted({row["user_id"] for row in rows if row["enrollment_state"] in states})

    def compute_due_dates(self):
        due_dates = {}
        for row in self.assignments:
            is_restricted = row.get("only_visible_to_overrides")
            students = [] if is_restricted else self.list_students("active", "completed")
            times = dict.fromkeys(students, row["due_at"])
            times |= {u: self.format_time(d) for u, d in self.overrides.get(row["id"], {}).items()}
            due_dates[row["id"]] = {user: {"due_at": due_at} for user, due_at in times.items()}
        return due_dates

    def get_resource(self, name, query):
        """Return the resource at `name` under the course's path, or None if there is none."""
        includes = query.get("include[]", [])
        if match := re.fullmatch(r"analytics/users/(\d+)/activity", name):
            if (user := int(match[1])) not in self.list_students("active", "completed"):
                return None
            participations = self.participations.get(user, [])
            return {"page_views": self.page_views.get(user, {}), "participations": participations}
        match name:
            case "enrollments":
                states = query.get("state[]", ["active", "invited"])
                rows = [row for row in self.enrollments if row["enrollment_state"] in states]
                return [row for row in rows if row["type"] in query.get("type[]", [row["type"]])]
            case "users":
                users = self.list_students(*query.get("enrollment_state[]", ["active"]))
                has_email = "email" in includes
                return [
                    {"id": u} | ({"email": f"u{u}@example.org"} if has_email else {}) for u in users
                ]
            case "sections":
                return [{"id": id, "name": name} for id, name in self.sections.items()]
            case "assignments" | "assignment_groups":
                return getattr(self, name)
            case "effective_due_dates":
                return self.compute_due_dates()
            case "students/submissions" if query.get("student_ids[]") == ["all"]:
                omitted = {} if "submission_history" in includes else {"submission_history": []}
                return [
                    {"assignment_id": id, "user_id": user, **self.submissions.get((id, user), {})}
                    | omitted
                    for id, users in self.compute_due_dates().items()
                    for user in users
                ]
        return None


class CanvasSite:
    def __init__(self):
        self.url, self.courses, self.requests = None, {}, []
        self.denied_permissions = set()
        # Takes a request's path and query, and returns None or (status, headers, body).
        self.intercept = lambda path: None

    def add_course(self, id, age_days=30, length_days=100, **fields):
        today = datetime.combine(get_utc_now().date(), time(12), UTC)
        course = self.courses[id] = CanvasCourse(id, today - timedelta(days=age_days), {})
        term = {"start_at": course.format_time(0), "end_at": course.format_time(length_days - 1)}
        defaults = {"id": id, "workflow_state": "available", "time_zone": "UTC", "term": term}
        course.fields = defaults | fields
        return course

    def count_requests(self, text):
        return sum(text in path for path in self.requests)

    def handle_request(self, target, headers):
        self.requests.append(target)
        if response := self.intercept(target):
            return response
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"WWW-Authenticate": 'Bearer realm="canvas-lms"'}, {"errors": []}
        url = urlsplit(target)
        query = parse_qs(url.query)
        resource = self._get_resource(url.path.removeprefix("/api/v1/"), query)
        if resource is None:
            return 404, {}, {"errors": [{"message": "The specified resource does not exist."}]}
        response_headers = {"X-Rate-Limit-Remaining": "599.5"}
        if isinstance(resource, list):
            size = min(int(query.get("per_page", [10])[0]), MAX_PAGE_SIZE)
            start = int(query.get("page", ["bookmark:0"])[0].removeprefix("bookmark:"))
            links = [f'<{self.url}{target}>; rel="current"']
            if start + size < len(resource):
                next_query = urlencode(query | {"page": f"bookmark:{start + size}"}, doseq=True)
                links.append(f'<{self.url}{url.path}?{next_query}>; rel="next"')
            response_headers["link"], resource = ",".join(links), resource[start : start + size]
        return 200, response_headers, resource

    def _get_resource(self, path, query):
        if re.fullmatch(r"accounts/(self|1)/permissions", path):
            return {name: name not in self.denied_permissions for name in query["permissions[]"]}
        if re.fullmatch(r"accounts/(self|1)/courses", path):
            omitted = {} if "term" in query.get("include[]", []) else {"term": None}
            return [course.fields | omitted for course in self.courses.values()]
        match = re.fullmatch(r"courses/(\d+)/(.+)", path)
        course = match and self.courses.get(int(match[1]))
        return course.get_resource(match[2], query) if course else None


@contextmanager
def run_canvas_site():
    site = CanvasSite()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = site.handle_request(self.path, self.headers)
            if status is None:
                return  # closes the connection without a response
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            """Suppress the request log."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        site.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()
