from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from tests.support.advising.college import ENDED, RUNNING

# Every route that discloses a student's risk or rank to an advisor.
DISCLOSING_ROUTES = {
    "caseload": "/v1/datasets/{dataset}/caseload",
    "export": "/v1/datasets/{dataset}/caseload?format=csv&limit=1",
    "story": "/v1/datasets/{dataset}/students/{student}/story",
    "page": "/datasets/{dataset}/students/{student}?show=true",
    "prediction": "/v1/datasets/{dataset}/courses/{course}/students/{student}/prediction",
    "history": "/v1/datasets/{dataset}/courses/{course}/students/{student}/history",
    "list": "/v1/datasets/{dataset}/predictions?student={student}",
    "explanation": "/v1/predictions/{id}/explanation",
    "by id": "/v1/predictions/{id}",
    "prediction page": "/predictions/{id}",
    "class list": "/scorings/{scoring}",
    "caseload page": "/datasets/{dataset}/caseload?everyone=true",
}
BLIND_ROUTES = [
    "/v1/datasets/{dataset}/caseload?blind=true",
    "/v1/datasets/{dataset}/students/{student}/story?blind=true",
    "/v1/datasets/{dataset}/students/{student}/timeline",
    "/datasets/{dataset}/caseload?blind=true",
    "/datasets/{dataset}/students/{student}",
]


def post_decision(advisor, prediction, decision="agree", **fields):
    return advisor.post(
        f"/v1/predictions/{prediction['id']}/decisions", {"decision": decision, **fields}
    )


def post_judgement(college, advisor, prediction, answer):
    url = f"{college.path}/students/{prediction['student']}/judgements"
    return advisor.post(url, {"course": prediction["course"], "answer": answer})


@pytest.mark.parametrize("route", DISCLOSING_ROUTES)
def test_a_judgement_after_any_disclosure_of_the_risk_is_not_unaided(college, route):
    advisor, name = college.create_advisor()
    prediction = college.list_predictions()[5]
    scorings = college.api.get_items(f"{college.path}/scorings", course=RUNNING, as_of_day=55)
    names = prediction | {"dataset": college.name, "scoring": scorings[0]["id"]}
    advisor.request("GET", DISCLOSING_ROUTES[route].format(**names))
    with_token = advisor.with_key(
        college.api.post("/v1/tokens", {"dataset": college.name, "advisor": name})["token"]
    )
    assert post_judgement(college, with_token, prediction, "pass")["unaided"] is False
    assert post_decision(with_token, prediction, initial="pass")["initial"] is None


def test_a_judgement_before_disclosure_is_the_decisions_unaided_answer(college):
    advisor, _ = college.create_advisor()
    prediction = college.list_predictions()[5]
    for route in BLIND_ROUTES:
        text = advisor.request("GET", route.format(**prediction | {"dataset": college.name})).text
        assert "not passing" not in text
        assert str(prediction["risk"]) not in text
    assert post_judgement(college, advisor, prediction, "pass")["unaided"] is True
    advisor.get(f"/v1/predictions/{prediction['id']}")
    assert post_decision(advisor, prediction, initial="fail")["initial"] == "pass"
    week_before = next(
        p
        for p in college.list_predictions(history=True)
        if (p["student"], p["as_of_day"]) == (prediction["student"], 48)
    )
    assert post_decision(advisor, week_before)["initial"] is None


def test_an_advisor_decides_once_on_a_prediction(college):
    advisor, _ = college.create_advisor()
    prediction = college.list_predictions()[0]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: post_decision(advisor, prediction, "overrule"), range(4)))
    (first,) = advisor.get_items(f"{college.path}/decisions")
    assert replies == [first] * 4
    assert first["final"] != first["advice"]
    url = f"/v1/predictions/{prediction['id']}/decisions"
    assert advisor.http.post(url, json={"decision": "agree"}).status_code == 409
    advisor.delete(f"{college.path}/decisions/{first['id']}")
    assert post_decision(advisor, prediction)["decision"] == "agree"


def test_metrics_exclude_running_courses_and_helped_students(college):
    advisor, _ = college.create_advisor()
    outcomes = dict(college.tables["enrolments"].filter(course=ENDED)["student", "outcome"].rows())
    ended = college.list_predictions(ENDED)
    correct = [p for p in ended if p["at_risk"] == (outcomes[p["student"]] == "fail")]
    incorrect = [p for p in ended if p not in correct]
    post_decision(advisor, correct[0])
    post_decision(advisor, correct[1], "overrule")
    post_decision(advisor, incorrect[0])
    post_decision(advisor, incorrect[1], action="meeting")
    post_decision(advisor, incorrect[2])
    contact = {"action": "call", "course": ENDED}
    advisor.post(f"{college.path}/students/{incorrect[2]['student']}/contacts", contact)
    post_decision(advisor, college.list_predictions()[20])

    metrics = advisor.get_items(f"/v1/analytics/datasets/{college.name}/metrics")
    names = ["decisions", "appropriate_compliance", "overcompliance", "undercompliance", "pending"]
    assert {m["course"]: [m[n] for n in [*names, "helped_students"]] for m in metrics} == {
        ENDED: [3, 1, 1, 1, 0, 2],
        RUNNING: [1, 0, 0, 0, 1, 0],
    }
    assert {m["model"] for m in metrics} == {correct[0]["model"]}
    contacted = {
        r["student"] for r in advisor.get_items(f"{college.path}/caseload") if r["last_contact"]
    }
    assert contacted >= {incorrect[1]["student"], incorrect[2]["student"]}
    assert incorrect[0]["student"] not in contacted


def test_simulated_help_excludes_no_real_decision(college):
    (script, _), (advisor, _) = college.create_advisor(), college.create_advisor()
    prediction = college.list_predictions()[30]
    post_decision(script, prediction, action="meeting", simulated=True)
    post_decision(advisor, prediction)
    url = f"/v1/analytics/datasets/{college.name}/metrics"
    rows = [row for client in (script, advisor) for row in client.get_items(url)]
    assert [(row["decisions"], row["helped_decisions"]) for row in rows] == [(0, 1), (1, 0)]
    (row,) = advisor.get_items(f"{college.path}/caseload", student=prediction["student"])
    assert row["last_contact"] is None


def test_concurrent_duplicate_contacts_are_stored_once(college):
    advisor, _ = college.create_advisor()
    url = f"{college.path}/students/{college.list_predictions(ENDED)[-1]['student']}/contacts"
    bodies = [{"action": "call", "note": note} for note in ["No answer"] * 5 + ["Spoke"]]
    with ThreadPoolExecutor(6) as pool:
        ids = {reply["id"] for reply in pool.map(lambda body: advisor.post(url, body), bodies)}
    stored = advisor.get_items(f"{college.path}/contacts")
    assert sorted(contact["note"] for contact in stored) == ["No answer", "Spoke"]
    assert ids == {contact["id"] for contact in stored}
    for id in ids:
        advisor.delete(f"{college.path}/contacts/{id}")


def test_a_decision_on_a_student_who_has_withdrawn_is_hindsight(college):
    teacher = college.api.with_role("advisor", college.name, courses=[RUNNING])
    enrolments = college.tables["enrolments"].filter(course=RUNNING)
    student = teacher.get_items(f"{college.path}/caseload", status="running")[-1]["student"]
    withdrawal = enrolments.filter(student=student).with_columns(
        left_day=57, outcome=pl.lit("fail")
    )
    college.api.upload_tables(college.name, {"enrolments": withdrawal})
    (row,) = teacher.get_items(f"{college.path}/caseload", student=student)
    post_decision(teacher, {"id": row["prediction"]})
    (metrics,) = teacher.get_items(f"/v1/analytics/datasets/{college.name}/metrics")
    assert (row["status"], metrics["hindsight"], metrics["pending"]) == ("withdrew", 1, 1)
    latest = max(
        college.api.get_items(f"{college.path}/imports"), key=lambda row: row["created_at"]
    )
    college.api.delete(f"{college.path}/imports/{latest['id']}")
