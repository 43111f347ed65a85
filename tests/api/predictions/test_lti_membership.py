"""Course and group membership, and the connector, decide what a launch shows."""

import html
import re
from datetime import UTC, datetime

import httpx
import polars as pl
import pytest
from sqlalchemy import delete

from tellwhy.core.database.session import DatabaseSession
from tellwhy.integrations.connectors.credentials import encrypt_credentials
from tellwhy.integrations.connectors.orm import Connector
from tests.support.predictions.lti_platform import API_TOKEN, CLAIM_PREFIX
from tests.support.predictions.school import School, generate_tables
from tests.support.server import make_unique_name

SYNCED_COURSES = {"3": {"course": "SYN-3"}, "4": {"course": "SYN-4"}}
TEACHERS = [
    ("moodle:1", None),
    ("moodle:2", "g1"),
    ("moodle:3", "g1"),
    ("moodle:3", "g2"),
    ("moodle:4", "empty"),
    ("canvas:2", "g2"),
    ("tutor@example.org", "g2"),
]


def upload_membership(school, teachers, groups):
    tables = {
        "teachers": pl.DataFrame(teachers, ["teacher", "group"], orient="row"),
        "groups": pl.DataFrame(groups, ["group", "student"], orient="row"),
    }
    school.api.upload_tables(
        school.dataset,
        {name: rows.with_columns(course=pl.lit("SYN-3")) for name, rows in tables.items()},
    )


@pytest.fixture(scope="module")
def school(api):
    """SYN-3 has teachers and two groups of two students. SYN-4 has neither."""
    school = School(api, generate_tables())
    school.score_courses(["SYN-3", "SYN-4"], school.train_model(), publish=True)
    school.set_sharing(students=True)
    school.students = sorted(row["student"] for row in school.list_published(course="SYN-3"))
    school.groups = list(zip(["g1", "g1", "g2", "g2"], school.students, strict=False))
    upload_membership(school, TEACHERS, school.groups)
    aliases = {"student": school.students[:2], "kind": ["moodle", "canvas"], "value": ["50", "50"]}
    api.upload_tables(school.dataset, {"aliases": pl.DataFrame(aliases)})
    return school


@pytest.fixture
def add_connector(server, school):
    """Return a function that stores a connector as a sync leaves it."""
    with DatabaseSession(server.create_context()) as db:

        def store_connector(kind, url="", token=API_TOKEN):
            connector = Connector(
                dataset=school.dataset,
                name=kind,
                kind=kind,
                options={},
                encrypted_credentials=encrypt_credentials(db.settings, url, token),
                state={"courses": SYNCED_COURSES},
                due_at=datetime(9000, 1, 1, tzinfo=UTC),
                problems=[],
            )
            db.merge(connector)
            db.commit()

        yield store_connector
        db.execute(delete(Connector).filter_by(dataset=school.dataset))
        db.commit()


def register_dynamically(school, platform, **options):
    link = school.api.post("/v1/lti/registration-links", {"dataset": school.dataset, **options})
    return httpx.get(platform.build_initiation_url(link["url"]), verify=False, timeout=60)


def register_manually(school, platform, **options):
    body = platform.build_registration(dataset=school.dataset, **options)
    return school.api.http.put(f"/v1/lti/platforms/{make_unique_name('platform')}", json=body)


def list_shown_students(platform, user, context="3", **claims):
    """Return the students on an instructor's page, or the status of an error."""
    response = platform.launch_tool(user, "Instructor", context={"id": context}, **claims)
    numbers = re.findall(r"Synthetic student (\d+)", response.text)
    if response.is_error:
        assert not numbers
        return response.status_code
    assert f"<dt>Students</dt><dd>{len(numbers)}</dd>" in response.text
    return sorted(f"s{int(number):04}" for number in numbers)


def is_outlook_of(school, response, student):
    prediction = school.api.get(school.build_lookup_url("SYN-3", student))
    return all(reason["fact"] in html.unescape(response.text) for reason in prediction["reasons"])


def test_moodle_teachers_see_their_groups_without_any_mapping(
    school, add_connector, create_platform
):
    add_connector("moodle")
    platform = create_platform()
    register_dynamically(school, platform, whole_course_access=True).raise_for_status()
    assert list_shown_students(platform, "1") == school.students
    assert list_shown_students(platform, "2") == school.students[:2]
    assert list_shown_students(platform, "3") == school.students[:4]
    assert list_shown_students(platform, "4") == []
    assert list_shown_students(platform, "1", context="4") == 403
    assert list_shown_students(platform, "1", context="5") == 404
    unlisted = platform.launch_tool("9", "Instructor", context={"id": "3"})
    assert (unlisted.status_code, "do not list you as a teacher" in unlisted.text) == (403, True)
    outlook = platform.launch_tool("50", context={"id": "3"})
    assert is_outlook_of(school, outlook, school.students[0])
    assert platform.launch_tool("51", context={"id": "3"}).status_code == 404


def test_canvas_ids_come_from_its_api_and_never_from_custom_parameters(
    school, add_connector, create_platform
):
    platform = create_platform("canvas")
    platform.rest_ids = {
        "courses/lti_context_id:4dde05e8": 3,
        "users/lti_1_3_id:535fa085-a81a": 2,
        "users/lti_1_3_id:77c0e1b2-09fd": 50,
    }
    add_connector("moodle")
    add_connector("canvas", f"{platform.url}/api/v1/")
    register_dynamically(school, platform).raise_for_status()
    assert list_shown_students(platform, "535fa085-a81a", "4dde05e8") == school.students[2:4]
    outlook = platform.launch_tool("77c0e1b2-09fd", context={"id": "4dde05e8"})
    assert is_outlook_of(school, outlook, school.students[1])
    custom = {CLAIM_PREFIX + "custom": {"canvas_user_id": "2", "canvas_course_id": "3"}}
    assert list_shown_students(platform, "2", "4dde05e8", **custom) == 403
    assert list_shown_students(platform, "535fa085-a81a", "3", **custom) == 404
    assert list_shown_students(platform, "535fa085-a81a", "4dde05e8#") == 404
    add_connector("canvas", platform.url, token="revoked")
    assert list_shown_students(platform, "535fa085-a81a", "4dde05e8") == 503


def test_a_second_site_with_the_same_ids_resolves_no_user(school, add_connector, create_platform):
    add_connector("moodle")
    first, second, third = (create_platform() for _ in range(3))
    assert register_manually(school, first).json()["connector"] == "moodle"
    assert list_shown_students(first, "1") == school.students
    assert register_dynamically(school, second, connector="moodle").status_code == 409
    assert second.clients == []
    register_dynamically(school, second).raise_for_status()
    assert list_shown_students(second, "1") == 404
    register_manually(school, third, courses={"3": "SYN-3"}, identify_by=["moodle"])
    assert list_shown_students(third, "1") == 403
    assert third.launch_tool("50", context={"id": "3"}).status_code == 404


def test_a_connector_must_exist_and_be_unambiguous(school, add_connector, create_platform):
    platform = create_platform()
    assert register_manually(school, platform, connector="moodle").status_code == 422
    add_connector("moodle")
    add_connector("canvas")
    assert "one of: canvas, moodle" in register_manually(school, platform).text
    assert register_dynamically(school, platform, connector="canvas").status_code == 409


def test_without_a_connector_a_whole_course_needs_the_option(server, school, create_platform):
    platform, email = create_platform(), "Tutor@example.org"
    name = register_manually(school, platform, courses={"3": "SYN-3", "4": "SYN-4"}).json()["name"]
    response = platform.launch_tool("1", "Instructor", context={"id": "4"})
    assert (response.status_code, "--whole-course-access" in response.text) == (403, True)
    server.run_cli("lti", "update", name, "--whole-course-access")
    assert len(list_shown_students(platform, "1", "4")) == len(
        school.list_published(course="SYN-4")
    )
    assert list_shown_students(platform, "1", email=email) == 403
    server.run_cli("lti", "update", name, "--identify-by", "email")
    assert list_shown_students(platform, "1", email=email) == school.students[2:4]
    assert list_shown_students(platform, "1", email="moodle:1") == 403


def test_a_removal_applies_to_the_next_launch(api, school, create_platform):
    platform = create_platform()
    register_manually(school, platform, courses={"3": "SYN-3"}, identify_by=["moodle"])
    previous_imports = {row["id"] for row in api.get_items(f"{school.url}/imports")}
    upload_membership(school, [("moodle:8", "g1")], [("g1", school.students[5])])
    assert list_shown_students(platform, "8") == [*school.students[:2], school.students[5]]
    (import_id,) = {row["id"] for row in api.get_items(f"{school.url}/imports")} - previous_imports
    api.delete(f"{school.url}/imports/{import_id}")
    assert list_shown_students(platform, "8") == 403
    assert list_shown_students(platform, "2") == school.students[:2]
