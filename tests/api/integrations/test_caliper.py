import uuid

import pytest

VERSION = "http://purl.imsglobal.org/ctx/caliper/v1p1"
SITE = "https://lms.example.org"
SHARD = 2107 * 10**13
CANVAS = "com.instructure.canvas"


def build_event(**fields):
    return {
        "id": uuid.uuid4().urn,
        "type": "ViewEvent",
        "actor": f"{SITE}/users/s001",
        "action": "Viewed",
        "object": {"id": f"{SITE}/pages/4", "type": "WebPage", "name": "Week 1"},
        "eventTime": "2024-09-04T22:30:00.000Z",
        "group": f"{SITE}/courses/565",
    } | fields


def build_canvas_actor(user_id=SHARD + 17, **extension):
    return {
        "id": f"urn:instructure:canvas:user:{user_id}",
        "type": "Person",
        "extensions": {CANVAS: {"root_account_id": str(SHARD + 1), **extension}},
    }


def build_canvas_event(course_id=565, **fields):
    asset = {"asset_type": "wiki_page", "asset_name": "Week 1"}
    defaults = {
        "type": "NavigationEvent",
        "action": "NavigatedTo",
        "actor": build_canvas_actor(),
        "object": {"id": "urn:instructure:canvas:wikiPage:1", "extensions": {CANVAS: asset}},
        "group": {"id": f"urn:instructure:canvas:course:{SHARD + course_id}"},
        "extensions": {CANVAS: {"hostname": "uni.example.com", "client_ip": "192.0.2.1"}},
    }
    return build_event(**defaults | fields)


def post_envelope(dataset, *data, **fields):
    envelope = {"sensor": SITE, "sendTime": "2024-09-05T00:00:00Z", "dataVersion": VERSION}
    return dataset.api.http.post(f"{dataset.path}/caliper", json=envelope | {"data": data} | fields)


@pytest.fixture
def sensor(course):
    course.upsert_rows("courses", {"course": "c1", "url": f"{SITE}/courses/565"})
    course.upsert_rows("aliases", {"student": "s001", "kind": "canvas", "value": "17"})
    return course.with_role("integration")


def test_a_repeated_event_counts_once(course, sensor):
    first, second = build_event(), build_event()
    description = {"id": f"{SITE}/users/s001", "type": "Person"}
    response = post_envelope(sensor, first, description, first)
    assert response.json() == {"accepted": 1, "repeated": 1, "held": 0, "erased": 0}
    response = post_envelope(sensor, first, second, dataVersion=VERSION.replace("v1p1", "v1p2"))
    assert (response.json()["accepted"], response.json()["repeated"]) == (1, 1)
    # 22:30 UTC is the next day in Rome.
    expected = [("s001", 3, "content", "Week 1")] * 2
    assert course.read_rows("events", "student", "day", "activity", "resource") == expected
    assert post_envelope(sensor, first | {"action": "Used"}).status_code == 409


def test_canvas_global_ids_match_rest_ids(course, sensor):
    other_shard = build_canvas_actor(SHARD + 10**13 + 17)
    quiz = {"id": "urn:instructure:canvas:submission:9", "assignable": "urn:canvas:quiz:2"}
    response = post_envelope(
        sensor,
        build_canvas_event(),
        build_canvas_event(actor=build_canvas_actor(SHARD + 18, user_sis_id="s002")),
        build_canvas_event(actor=other_shard),
        build_canvas_event(type="AssessmentEvent", action="Submitted", object=quiz),
    )
    assert response.json()["held"] == 1
    assert course.read_rows("events", "student", "activity", "resource") == [
        ("s001", "content", "Week 1"),
        ("s001", "quiz_submitted", None),
        ("s002", "content", "Week 1"),
    ]
    assert course.read_table("assessments").is_empty()


def test_blackboard_events_match_by_batch_uid(course, sensor):
    actor = {"id": f"{SITE}/users/47fe", "extensions": {"bb:user.externalId": "s002"}}
    offering = {"id": f"{SITE}/courses/9c1", "type": "CourseOffering", "courseNumber": "c1"}
    event = build_event(
        type="AssignableEvent",
        action="Submitted",
        actor=actor,
        object={"id": f"{SITE}/gradableItems/_1_1", "name": "Essay", "creators": []},
        group={"id": f"{SITE}/groups/3", "type": "Group", "subOrganizationOf": offering},
        membership={"id": f"{SITE}/members/1", "roles": ["Learner"]},
    )
    assert post_envelope(sensor, event).json()["held"] == 0
    assert course.read_rows("submissions", "student", "assessment") == [("s002", "Essay")]


def test_only_a_students_own_actions_count(course, sensor):
    attempt = {"id": "urn:attempt:1", "assignee": {"id": f"{SITE}/users/s002", "type": "Person"}}
    events = [
        build_canvas_event(actor=build_canvas_actor(real_user_id="5")),
        build_canvas_event(action="Created", object="urn:instructure:canvas:enrollment:3"),
        build_event(actor={"id": f"{SITE}/s001", "type": "SoftwareApplication"}),
        build_event(type="GradeEvent", action="Graded"),
        build_event(membership={"id": "urn:membership:1", "roles": ["Instructor"]}),
        build_event(action="Modified", object=attempt),
        build_event(type="SessionEvent", action="LoggedIn", group=None),
    ]
    assert post_envelope(sensor, *events).json()["accepted"] == len(events)
    assert course.read_table("events").is_empty()
    assert course.list_pending() == []


def test_pending_events_count_once_they_match(course, sensor):
    events = build_event(actor=f"{SITE}/people/77"), build_canvas_event(course_id=600)
    assert post_envelope(sensor, *events).json()["held"] == 2
    course.upsert_rows("aliases", {"student": "s002", "kind": "lms", "value": f"{SITE}/people/77"})
    url = "https://uni.example.com/courses/600"
    course.upsert_rows("courses", {"course": "c2", "starts_on": "2024-09-02", "url": url})
    course.upsert_rows("enrolments", {"course": "c2", "student": "s001"})
    assert post_envelope(sensor, *events).json()["repeated"] == 2
    assert course.read_rows("events", "course", "student") == [("c1", "s002"), ("c2", "s001")]


def test_an_erased_student_stays_erased(course, sensor):
    course.api.wait_for_job(course.api.request("DELETE", f"{course.path}/students/s001").json())
    by_sis_id = build_canvas_event(actor=build_canvas_actor(SHARD + 99, user_sis_id="s001"))
    response = post_envelope(sensor, build_event(), build_canvas_event(), by_sis_id)
    assert response.json() == {"accepted": 0, "repeated": 0, "held": 0, "erased": 3}


def test_a_key_sends_only_to_its_courses(course, sensor, new_dataset):
    course.upsert_rows("courses", {"course": "c2", "url": f"{SITE}/courses/600"})
    limited = course.with_role("integration", courses=["c1"])
    response = post_envelope(limited, build_event(), build_canvas_event(course_id=600))
    assert response.status_code == 404
    assert "'c2'" not in response.text
    assert course.read_table("events").is_empty()
    assert post_envelope(limited, build_canvas_event()).status_code == 200
    sensor.path = new_dataset().path
    assert post_envelope(sensor, build_event()).status_code == 404


def test_invalid_requests_have_the_specified_status(course, sensor):
    for fields in ({"eventTime": "yesterday"}, {"eventTime": 5}, {"actor": None}, {"id": ""}):
        response = post_envelope(sensor, build_event(), build_event(**fields))
        assert response.status_code == 400
        assert f"Item 2 of `data` is not valid: `{next(iter(fields))}`" in response.json()["detail"]
    assert post_envelope(sensor, sensor=None).status_code == 400
    assert post_envelope(sensor, dataVersion=VERSION.replace("v1p1", "v1")).status_code == 422
    for media_type, status in (("application/json", 400), ("application/jwt", 415)):
        response = sensor.api.http.post(
            f"{sensor.path}/caliper", content="a.b.c", headers={"Content-Type": media_type}
        )
        assert response.status_code == status
    assert course.read_table("events").is_empty()
