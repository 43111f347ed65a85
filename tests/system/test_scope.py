"""Embeds markers in the data, and checks which ones each route returns to each credential."""

import io
import random
import re
import zipfile
from dataclasses import dataclass, replace
from itertools import product
from types import SimpleNamespace
from urllib.parse import quote

import polars as pl
import pytest
from fastapi.routing import APIRoute
from pydantic import TypeAdapter

from tellwhy.datasets.synthetic import generate
from tellwhy_api.app import create_app
from tests.support.predictions.lti_platform import MockPlatform
from tests.support.server import run_server
from tests.support.studies import helpers
from tests.support.tutoring.applet import create_tutor_with_hint

MARKER_PATTERN = re.compile(r"mk[0-9a-f]{8}|\b[0-9a-f]{24}\b")
DATASET, BASE = "marked", "/v1/datasets/marked"
ATTRIBUTE = "diagnosis"
# Two running courses, and a student who is in both, in A only, and in B only.
A, B = "mk0000000a", "mk0000000b"
IN_BOTH, IN_A, IN_B = "mk000000ab", "mk000000a0", "mk000000b0"
ENROLMENTS = [(A, IN_BOTH), (B, IN_BOTH), (A, IN_A), (B, IN_B)]
# Both courses have a group named g1.
GROUPS = [(A, "g1", IN_A), (A, "g2", IN_BOTH), (B, "g1", IN_BOTH), (B, "g1", IN_B)]
TEACHERS = [(A, "moodle:1", None), (A, "moodle:2", "g1"), (B, "moodle:3", "g1")]


@dataclass(frozen=True)
class Marker:
    """The kind of data that a marker string stands for, and its subject."""

    kind: str
    course: str | None = None
    student: str | None = None
    author: str | None = None


@dataclass(frozen=True)
class Permissions:
    """The expected scope of a credential, written independently of the server's rule."""

    kinds: frozenset = frozenset()
    courses: frozenset = frozenset()
    students: frozenset = frozenset()
    author: str | None = None

    def allows(self, marker):
        return (
            marker.kind in self.kinds
            and marker.course in {None, *self.courses}
            and marker.student in {None, *self.students}
            and marker.author in {None, self.author}
        )


def build_tables(create_marker):
    tables = generate(60, finished=2, running=2, seed=0)
    retained = tables["enrolments"].filter(
        pl.col("course") >= "SYN-3", pl.col("left_day").is_null()
    )
    in_both = retained.filter(pl.len().over("student") == 2)["student"].unique().sort()
    new_ids = {
        "course": {"SYN-3": A, "SYN-4": B},
        "student": dict(zip(in_both[:3], (IN_BOTH, IN_A, IN_B), strict=True)),
    }
    for name, table in tables.items():
        table = table.with_columns(pl.col(c).replace(new_ids[c]) for c in new_ids if c in table)
        if {"course", "student"} <= set(table.columns):
            enrolment = pl.col("course") + pl.col("student")
            table = table.filter(~enrolment.is_in([B + IN_A, A + IN_B]))
        tables[name] = table

    def create_student_markers(kind):
        return pl.col("student").replace_strict(
            {s: create_marker(kind, student=s) for s in students}
        )

    students = tables["students"]["student"]
    tables["students"] = tables["students"].with_columns(
        create_student_markers("name").alias("name"),
        create_student_markers("sensitive").alias(ATTRIBUTE),
    )
    tables["terms"] = tables["terms"].with_columns(programme=create_student_markers("degree"))
    # The training courses get no marker: their activities name the model's public features.
    markers = {course: create_marker("activity", course) for course in (A, B)}
    activity = pl.col("course").replace_strict(markers, default="video")
    tables["events"] = tables["events"].with_columns(
        activity=pl.when(activity="video").then(activity).otherwise("activity")
    )
    advisees = [("a1", s) for s in (IN_BOTH, IN_B, *in_both[3:23])]
    advisees += [("a2", IN_BOTH), ("a3", IN_A)]
    tables["advisees"] = pl.DataFrame(advisees, ["advisor", "student"], orient="row")
    tables["groups"] = pl.DataFrame(GROUPS, ["course", "group", "student"], orient="row")
    tables["teachers"] = pl.DataFrame(TEACHERS, ["course", "teacher", "group"], orient="row")
    return tables


def build_callers(api, tables):
    """Return each kind of credential by name, with its expected permissions."""
    enrolments = tables["enrolments"]
    all_courses, all_students = frozenset(enrolments["course"]), frozenset(enrolments["student"])
    in_a = frozenset(enrolments.filter(course=A)["student"])
    of_a1 = frozenset(tables["advisees"].filter(advisor="a1")["student"])
    weekly = frozenset({"course", "student", "name", "activity"})
    private = {"course note", "general note"}

    def create_key(role, **scope):
        body = {"name": "same name", "role": role, "dataset": DATASET, **scope}
        return api.with_key(api.post("/v1/keys", body)["key"])

    def issue_token(issuer, **scope):
        return api.with_key(issuer.post("/v1/tokens", {"dataset": DATASET, **scope})["token"])

    def sign_in(client):
        secret = client.post("/v1/sign-in-links")["link"].partition("#")[2]
        reply = api.with_key(None).http.post("/sign-in", data={"key": secret})
        return api.with_key(reply.cookies["tellwhy_session"])

    lms, lms_of_a = create_key("integration"), create_key("integration", courses=[A])
    advisor = Permissions(weekly | private | {"degree", "sensitive"}, all_courses, of_a1, "a1")
    advisor_of_a = Permissions(weekly | {"course note"}, frozenset({A}), of_a1 & in_a, "a1")
    teacher = Permissions(weekly | {"course note", "sensitive"}, frozenset({A}), in_a, "teacher")
    student = Permissions(frozenset({"course", "student"}), frozenset({A, B}), frozenset({IN_BOTH}))
    study, join_code = helpers.create_open_study(api)
    return {
        "anonymous": (api.with_key(None), Permissions()),
        "participant": (helpers.join_study(api, study, join_code), Permissions()),
        "other researcher": (api.with_role("researcher", api.create_dataset()), Permissions()),
        "integration": (lms, Permissions(weekly | {"degree", "hint"}, all_courses, all_students)),
        "integration of A": (lms_of_a, Permissions(weekly, frozenset({A}), in_a)),
        "a1": (create_key("advisor", advisor="a1"), advisor),
        "a2": (
            issue_token(api, advisor="a2"),
            replace(advisor, courses=frozenset({A, B}), students={IN_BOTH}, author="a2"),
        ),
        "a3": (
            create_key("advisor", advisor="a3"),
            replace(advisor, courses=frozenset({A}), students={IN_A}, author="a3"),
        ),
        "a1 by integration": (
            issue_token(lms, advisor="a1"),
            replace(advisor, kinds=advisor.kinds - {"sensitive"}),
        ),
        "a1 by integration of A": (issue_token(lms_of_a, advisor="a1"), advisor_of_a),
        "session of that token": (sign_in(issue_token(lms_of_a, advisor="a1")), advisor_of_a),
        "teacher": (create_key("advisor", courses=[A]), teacher),
        "namesake": (create_key("advisor", courses=[A]), replace(teacher, author="namesake")),
        "student": (issue_token(lms, student=IN_BOTH), student),
        "student with hint": (
            issue_token(lms, student=IN_B),
            Permissions(student.kinds | {"hint"}, frozenset({B}), frozenset({IN_B})),
        ),
        "student outside A": (issue_token(lms_of_a, student=IN_B), Permissions()),
    }


def record_notes(api, callers, create_marker):
    """Post a private note by each author for each enrolment in scope. Return the row ids."""
    ids = {"predictions": [], "contacts": [], "decisions": [], "judgements": []}
    for course, student in ENROLMENTS:
        prediction = api.get(f"{BASE}/courses/{course}/students/{student}/prediction")["id"]
        ids["predictions"].append(prediction)
        for author in ("a1", "a2", "a3", "teacher", "namesake"):
            client, permissions = callers[author]
            if not permissions.allows(Marker("course", course, student)):
                continue
            notes = [create_marker("course note", course, student, author) for _ in range(2)]
            general = Marker("general note", None, student, author)
            if "general note" not in permissions.kinds:
                general = Marker("course note", course, student, author)
            url = f"{BASE}/students/{student}"
            for kind, path, body in (
                ("judgements", url, {"course": course, "answer": "pass"}),
                ("contacts", url, {"action": "call", "course": course, "note": notes[0]}),
                ("contacts", url, {"action": "call", "note": create_marker(**vars(general))}),
                ("decisions", f"/v1/predictions/{prediction}", {"decision": "agree"}),
            ):
                body |= {"note": notes[1]} if kind == "decisions" else {}
                ids[kind].append(client.post(f"{path}/{kind}", body)["id"])
    return ids


@pytest.fixture(scope="module")
def marked_site(tmp_path_factory):
    rng = random.Random(0)
    markers = {course: Marker("course", course=course) for course in (A, B)}
    markers |= {student: Marker("student", student=student) for student in (IN_BOTH, IN_A, IN_B)}

    def create_marker(*fields, **named_fields):
        text = f"mk{rng.getrandbits(32):08x}"
        markers[text] = Marker(*fields, **named_fields)
        return text

    with run_server(tmp_path_factory.mktemp("scope"), person_requests_per_second=10_000) as server:
        api, tables = server.api, build_tables(create_marker)
        api.post("/v1/datasets", {"name": DATASET})
        api.upload_tables(DATASET, tables)
        training = {"as_of_day": 48, "families": ["expert"], "algorithm": "linear"}
        api.run_job("/v1/models", {"name": "model", "dataset": DATASET, **training})
        api.run_job("/v1/models/model/scorings", {"courses": [A, B], "publish": True})
        api.request("PUT", f"{BASE}/sharing", json={"students": True, "courses": [A, B]})
        tutor = create_tutor_with_hint(api, student=IN_B, dataset=DATASET)
        markers[tutor.hint] = Marker("hint", student=IN_B)
        callers = build_callers(api, tables)
        path_values = record_notes(api, callers, create_marker) | {
            "dataset": [DATASET],
            "course": [A, B],
            "student": [IN_BOTH, IN_A, IN_B],
            "model": ["model"],
            "scoring": [row["id"] for row in api.get_items(f"{BASE}/scorings")],
            "jobs": [row["id"] for row in api.get_items("/v1/jobs", dataset=DATASET)],
            "tutor": [tutor.name],
            "hints": [tutor.hint],
            "table": ["enrolments", "students"],
            "cluster": [1],
        }
        app = create_app(server.create_context())
        routes = [route for route in app.routes if isinstance(route, APIRoute)]
        yield SimpleNamespace(
            api=api,
            markers=markers,
            callers=callers,
            path_values=path_values,
            routes=routes,
            schemas=app.openapi()["components"]["schemas"],
        )


def list_paths(marked_site, route):
    """Return the route's path with each combination of ids, which are in and out of scope."""
    segments = route.path.split("/")
    choices = []
    for index, segment in enumerate(segments):
        name = segments[index - 1] if segment == "{id}" else segment.strip("{}")
        choices.append(marked_site.path_values.get(name, [0]) if "{" in segment else [segment])
    return ["/".join(quote(str(part)) for part in parts) for parts in product(*choices)]


def list_queries(dependant):
    """Yield each declared query parameter with each value that can change what is returned."""
    values_by_name = {
        "course": [A, B],
        "advisor": ["a1", "a2"],
        "features": [ATTRIBUTE],
        "where": [f"{ATTRIBUTE}!=none"],
    }
    for parameter in dependant.query_params:
        schema = TypeAdapter(parameter.field_info.annotation).json_schema()
        values = schema.get("items", schema).get("enum", [True] * (schema.get("type") == "boolean"))
        for value in values_by_name.get(parameter.alias, values):
            if value not in ("png", parameter.default):
                yield parameter.alias, value
    for dependency in dependant.dependencies:
        yield from list_queries(dependency)


def list_bodies(marked_site, route):
    """Return the documented example body, once for each course and student that it can name."""
    annotation = route.body_field and route.body_field.field_info.annotation
    schema = marked_site.schemas.get(getattr(annotation, "__name__", ""), {})
    example = schema.get("examples", [None])[0]
    if not isinstance(example, dict):
        return [example]

    def substitute_ids(value, ids):
        if isinstance(value, dict):
            return {
                name: ids.get(name) or substitute_ids(item, ids) for name, item in value.items()
            }
        return [substitute_ids(item, ids) for item in value] if isinstance(value, list) else value

    bodies = [substitute_ids(example, {"course": c, "student": s}) for c, s in ENROLMENTS]
    return list({str(body): body for body in bodies}.values())


def decode_body(reply):
    if reply.content.startswith(b"PAR1"):
        return pl.read_parquet(reply.content).write_json()
    if reply.content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(reply.content)) as archive:
            return b" ".join(map(archive.read, archive.namelist())).decode(errors="replace")
    return reply.text


def send_requests(marked_site, client, route, method):
    variants = dict.fromkeys(list_queries(route.dependant))
    # Request a chart as its specification, which holds all of its data and needs no rendering.
    default = {"format": "vega-lite"} if ("format", "vega-lite") in variants else {}
    queries = [default, *({name: value} | default for name, value in variants)]
    for path, query, body in product(
        list_paths(marked_site, route), queries, list_bodies(marked_site, route)
    ):
        reply = client.http.request(method, path, params=query, json=body)
        assert reply.status_code < 500, (method, path, query)
        yield reply
        if reply.status_code == 401 or "may not do this" in reply.text:
            return  # the role is rejected before any parameter is read


def collect_markers(marked_site, client, methods):
    """Return each marker that any route returns, with one request that returned it."""
    sources = {}
    for method, route in product(methods, marked_site.routes):
        if method in route.methods and route.path not in ("/sign-out", "/v1/participation"):
            for reply in send_requests(marked_site, client, route, method):
                returned = set(MARKER_PATTERN.findall(decode_body(reply).lower()))
                request = f"{method} {reply.url} {reply.request.content.decode()}"
                if reply.is_error or method != "GET":
                    returned -= set(MARKER_PATTERN.findall(request))  # an echo discloses nothing
                if route.path == "/v1/me":
                    returned -= {reply.json().get("student"), *(reply.json().get("courses") or ())}
                sources |= dict.fromkeys(returned & marked_site.markers.keys(), request)
    return sources


def list_leaks(marked_site, permissions, sources):
    markers = ((marked_site.markers[text], request) for text, request in sources.items())
    return [f"{marker}: {request}" for marker, request in markers if not permissions.allows(marker)]


def test_reads_return_the_markers_in_scope_and_no_others(marked_site, subtests):
    for name, (client, permissions) in marked_site.callers.items():
        with subtests.test(name):
            sources = collect_markers(marked_site, client, ["GET"])
            assert not (leaks := list_leaks(marked_site, permissions, sources)), "\n".join(leaks)
            requested_ids = {None, A, B, IN_BOTH, IN_A, IN_B}
            missing = [
                marker
                for text, marker in marked_site.markers.items()
                if permissions.allows(marker) and {marker.course, marker.student} <= requested_ids
                if text not in sources
            ]
            assert not missing, str(missing)


def test_lti_launches_return_the_markers_in_scope_and_no_others(marked_site, subtests):
    api = marked_site.api
    scored_in_a = {row["student"] for row in api.get_items(f"{BASE}/predictions", course=A)}
    launches = [
        ("1", "Instructor", A, scored_in_a),
        ("1", "Instructor", B, set()),
        ("2", "Instructor", A, {IN_A}),
        ("2", "Instructor", B, set()),
        ("3", "Instructor", B, {IN_BOTH, IN_B}),
        ("4", "Instructor", A, set()),
        (IN_BOTH, "Learner", A, {IN_BOTH}),
        (IN_B, "Learner", A, set()),
    ]
    with MockPlatform(api.url) as platform:
        options = {"courses": {"a": A, "b": B}, "identify_by": ["moodle", "subject"]}
        registration = platform.build_registration(dataset=DATASET, **options)
        api.request("PUT", "/v1/lti/platforms/marked", json=registration)
        for user, role, course, students in launches:
            with subtests.test(user=user, course=course):
                reply = platform.launch_tool(user, role, context={"id": course[-1]})
                returned = set(MARKER_PATTERN.findall(reply.text)) & marked_site.markers.keys()
                kinds = frozenset({"course", "student", "name", "activity"} if students else ())
                permissions = Permissions(kinds, frozenset({course}), frozenset(students))
                assert not list_leaks(marked_site, permissions, dict.fromkeys(returned, user))
                named = {marked_site.markers[text].student for text in returned} - {None}
                assert named == students or role == "Learner"
                assert (course in returned) == bool(students)
                # A launch issues no credential, so its page is all that it can read.
                assert "tw_" not in reply.text
                assert "set-cookie" not in reply.headers


def test_writes_return_no_marker_from_outside_the_scope(marked_site, subtests):
    for name, (client, permissions) in marked_site.callers.items():
        with subtests.test(name):
            sources = collect_markers(marked_site, client, ["POST", "PUT", "PATCH"])
            assert not (leaks := list_leaks(marked_site, permissions, sources)), "\n".join(leaks)


def test_deletes_remove_only_the_notes_in_scope(marked_site):
    def read_notes():
        authors = [
            marked_site.callers[name][0] for name in ("a1", "a2", "a3", "teacher", "namesake")
        ]
        lists = product(authors, ("contacts", "decisions"))
        notes = {
            row["note"] for client, kind in lists for row in client.get_items(f"{BASE}/{kind}")
        }
        return notes & marked_site.markers.keys()

    for name, (client, permissions) in reversed(marked_site.callers.items()):
        expected = {
            note for note in read_notes() if not permissions.allows(marked_site.markers[note])
        }
        assert (
            list_leaks(marked_site, permissions, collect_markers(marked_site, client, ["DELETE"]))
            == []
        ), name
        assert read_notes() == expected, name
