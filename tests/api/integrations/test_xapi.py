import json
import uuid

import pytest

SITE = "https://moodle.example.org"
SHORT_NAME = "https://w3id.org/learning-analytics/learning-management-system/short-id"
COURSE = {
    "id": f"{SITE}/course/view.php?id=8",
    "definition": {
        "type": "http://id.tincanapi.com/activitytype/lms/course",
        "extensions": {SHORT_NAME: "c1"},
    },
}
VIEWED = {
    "actor": {"name": "Student One", "account": {"homePage": SITE, "name": "17"}},
    "verb": {"id": "http://id.tincanapi.com/verb/viewed", "display": {"en": "viewed"}},
    "object": {"id": f"{SITE}/mod/assign/view.php?id=5", "definition": {"name": {"en": "Essay"}}},
    "timestamp": "2024-09-04T10:00:00+02:00",
    "context": {"contextActivities": {"grouping": [{"id": SITE}, COURSE]}},
}


def post_statements(dataset, body, version="1.0.3"):
    return dataset.api.http.post(
        f"{dataset.path}/xapi/statements",
        json=body,
        auth=("moodle", dataset.api.key),
        headers={"X-Experience-API-Version": version},
    )


@pytest.fixture
def lms(course):
    course.upsert_rows("aliases", {"student": "s001", "kind": "moodle", "value": "17"})
    return course.with_role("integration")


def test_a_resent_batch_counts_once(course, lms):
    with_id = VIEWED | {"id": str(uuid.uuid4()), "verb": {"id": "https://example.org/pondered"}}
    submitted = VIEWED | {"verb": {"id": "http://activitystrea.ms/schema/1.0/submit"}}
    first = post_statements(lms, [VIEWED, with_id, VIEWED, submitted])
    assert (first.status_code, first.headers["X-Experience-API-Version"]) == (200, "1.0.3")
    assert first.json()[1] == with_id["id"]
    assert len(set(map(uuid.UUID, first.json()))) == 4
    assert post_statements(lms, [VIEWED, with_id, VIEWED, submitted]).json() == first.json()
    assert (
        post_statements(lms, VIEWED | {"timestamp": "2024-09-04T08:00:00Z"}).json()
        == first.json()[:1]
    )
    assert post_statements(lms, []).json() == []
    assert course.read_rows("events", "student", "day", "resource") == [("s001", 2, "Essay")] * 4
    assert course.read_rows("submissions", "assessment", "submitted_day") == [("Essay", 2)]
    assert post_statements(lms, VIEWED | {"id": with_id["id"]}).status_code == 409


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"actor": {"name": "Student One"}},
        {"actor": {"mbox": "s001@example.org"}},
        {"verb": {"id": "viewed"}},
        {"verb": {"id": "http://adlnet.gov/expapi/verbs/voided"}},
        {"object": None},
        {"timestamp": "yesterday"},
        {"id": "7"},
        {"result": {"score": {"scaled": 2}}},
    ],
)
def test_one_invalid_statement_rejects_the_batch(dataset, invalid_fields):
    response = post_statements(dataset, [VIEWED, VIEWED | invalid_fields])
    assert (response.status_code, response.json()["detail"][:11]) == (400, "Statement 2")
    assert dataset.list_pending() == []


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("1.0", (200, "1.0.3")),
        ("2.0.0", (200, "2.0.0")),
        ("0.95", (400, "1.0.3")),
        ("2.1.0", (400, "1.0.3")),
    ],
)
def test_the_response_has_the_negotiated_version(dataset, version, expected):
    response = post_statements(dataset, VIEWED, version)
    assert (response.status_code, response.headers["X-Experience-API-Version"]) == expected


def test_ralph_forwards_without_a_version_or_statement_id(course, lms):
    def send_statement(method, body, **query):
        url, auth = f"{lms.path}/xapi/statements", ("ralph", lms.api.key)
        return lms.api.http.request(method, url, json=body, auth=auth, params=query).status_code

    first, second = (VIEWED | {"id": str(uuid.uuid4())} for _ in range(2))
    assert send_statement("POST", [first]) == 200
    assert send_statement("PUT", second) == 204
    assert send_statement("PUT", VIEWED, statementId=second["id"]) == 204
    assert send_statement("PUT", first, statementId=second["id"]) == 400
    assert send_statement("PUT", VIEWED) == 400
    assert len(course.read_table("events")) == 2


def test_a_version_2_statement_is_a_click(course, lms):
    agent = {"mbox": "mailto:tutor@example.org"}
    context = VIEWED["context"] | {
        "contextAgents": [{"objectType": "contextAgent", "agent": agent}],
        "contextGroups": [
            {"objectType": "contextGroup", "group": {"objectType": "Group", "member": [agent]}}
        ],
    }
    assert (
        post_statements(lms, VIEWED | {"version": "2.0.0", "context": context}, "2.0.0").status_code
        == 200
    )
    assert course.read_rows("events", "student", "day") == [("s001", 2)]


def test_a_batch_rebuilt_in_another_moodle_session_counts_once(course, lms):
    def build_batch(name):
        statement = VIEWED | {
            "actor": VIEWED["actor"] | {"name": name},
            "context": VIEWED["context"] | {"registration": str(uuid.uuid4())},
        }
        return [statement, statement, statement | {"timestamp": "2024-09-05T10:00:00Z"}]

    ids = post_statements(lms, build_batch("Student One")).json()
    assert post_statements(lms, build_batch("Student Renamed")).json() == ids
    assert len(course.read_table("events")) == 3


@pytest.mark.parametrize("order", [1, -1])
def test_a_voided_statement_no_longer_counts(course, lms, order):
    target = VIEWED | {"id": str(uuid.uuid4())}
    voiding = {
        "actor": {"mbox": "mailto:admin@example.org"},
        "verb": {"id": "http://adlnet.gov/expapi/verbs/voided"},
        "object": {"objectType": "StatementRef", "id": target["id"]},
    }
    for statement in [target, VIEWED, voiding][::order]:
        assert post_statements(lms, statement).status_code == 200
    assert len(course.read_table("events")) == 1


def test_statements_of_an_unknown_course_are_pending_until_it_has_the_url(course, lms):
    course_url = f"{SITE}/course/view.php?id=9"
    statement = VIEWED | {"context": {"contextActivities": {"parent": {"id": course_url}}}}
    assert post_statements(lms, statement).headers["X-Tellwhy-Held"] == "1"
    assert [row["course"] for row in course.list_items("held")] == [course_url]
    course.upsert_rows("courses", {"course": "c1", "url": course_url})
    assert course.read_rows("events", "course", "student") == [("c1", "s001")]


def test_the_specifications_examples(dataset, real_data):
    files = sorted((real_data / "xapi").glob("*.json"))
    statuses = [
        post_statements(dataset, json.loads(file.read_text())).status_code for file in files
    ]
    # The seventh is a bare SubStatement, and the ninth lacks its attachment's content.
    assert statuses == [200] * 6 + [400, 200, 400]
    assert sum(events for _, events in dataset.list_pending()) == 6


def test_malformed_json_is_400_with_the_version(lms):
    headers = {"X-Experience-API-Version": "1.0.3", "Content-Type": "application/json"}
    response = lms.api.http.post(f"{lms.path}/xapi/statements", content="[{", headers=headers)
    assert (response.status_code, response.headers["X-Experience-API-Version"]) == (400, "1.0.3")


def test_an_extension_may_hold_an_integer_of_any_size(course, lms):
    statement = VIEWED | {"result": {"extensions": {f"{SITE}/serial": 10**30}}}
    assert post_statements(lms, statement).json() == post_statements(lms, statement).json()
    assert len(course.read_table("events")) == 1
