import csv
import io
import json
from datetime import timedelta

import polars as pl
import pytest

from tellwhy.advising.orm import Contact
from tests.support.advising.college import ENDED, RUNNING, UNSAFE_NAME


def test_caseload_has_one_row_per_advisee_in_priority_order(college):
    advisor, _ = college.create_advisor()
    rows = advisor.get_items(f"{college.path}/caseload")
    assert sorted(row["student"] for row in rows) == college.advisees

    withdrawn = set(college.tables["enrolments"].drop_nulls("left_day")["student"])
    risks = {
        (p["student"], p["as_of_day"]): p["risk"] for p in college.list_predictions(history=True)
    }
    current_risks = {
        s: risk for (s, day), risk in risks.items() if day == 55 and s not in withdrawn
    }
    running = rows[: len(current_risks)]
    assert [row["risk"] for row in running] == sorted(current_risks.values(), reverse=True)
    for row in running:
        assert (row["course"], row["status"]) == (RUNNING, "running")
        assert row["change"] == pytest.approx(row["risk"] - risks[row["student"], 48])
    assert {row["course"] for row in rows[len(current_risks) :]} <= {ENDED, None}


def test_a_flagged_student_is_uncontacted_without_a_recent_contact(college, server):
    advisor, _ = college.create_advisor()

    def list_students(only, **parameters):
        return [
            r["student"]
            for r in advisor.get_items(f"{college.path}/caseload", only=only, **parameters)
        ]

    assert set(list_students("flagged")) <= {
        p["student"] for p in college.list_predictions() if p["at_risk"]
    }
    assert list_students("flagged", blind=True) == []
    student = list_students("uncontacted")[0]
    contact = advisor.post(f"{college.path}/students/{student}/contacts", {"action": "call"})
    assert student not in list_students("uncontacted")
    with server.create_context().begin_transaction() as db:
        db.get(Contact, contact["id"]).contacted_at -= timedelta(days=15)
    assert student in list_students("uncontacted")
    advisor.delete(f"{college.path}/contacts/{contact['id']}")


def test_search_ignores_case_and_accents_and_the_export_has_every_row(college):
    advisor, _ = college.create_advisor()
    result = advisor.get_items(f"{college.path}/caseload", q="ZOE")
    assert [row["name"] for row in result] == [UNSAFE_NAME]
    sheet = advisor.http.get(f"{college.path}/caseload", params={"format": "csv", "limit": 1})
    rows = list(csv.DictReader(io.StringIO(sheet.content.decode("utf-8-sig"))))
    assert sorted(row["student"] for row in rows) == college.advisees


def test_a_story_gives_the_reasons_of_the_prediction(college):
    advisor, _ = college.create_advisor()
    prediction = college.list_predictions()[0]
    url = f"{college.path}/students/{prediction['student']}/story"
    story = advisor.get(url)
    story_items = [fact for sentence in story["sentences"] for fact in sentence["facts"]]
    reasons = college.api.get(f"/v1/predictions/{prediction['id']}")["reasons"]
    actual = {(fact["feature"], fact["value"]) for fact in story_items if fact["fact"] == "reason"}
    assert actual == {(reason["name"], reason["value"]) for reason in reasons} != set()
    assert f"chance of not passing {RUNNING}" in story["text"]
    assert story["text"] == " ".join(sentence["text"] for sentence in story["sentences"])
    assert " your " not in story["text"]
    assert "model" not in advisor.get(url, blind=True)["text"]
    assert advisor.get(url, features="active_days")["course"] == RUNNING


def test_a_weekly_timeline_adds_up_to_the_events(college):
    student = college.list_predictions()[0]["student"]
    timeline = college.api.get(f"{college.path}/students/{student}/timeline", course=RUNNING)
    events = college.tables["events"].filter(course=RUNNING, student=student)
    weeks = {node["period"]: node["values"]["actions"] for node in timeline["nodes"][1:-1]}
    assert weeks == {str(w + 1): events.filter(pl.col("day") // 7 == w).height for w in range(8)}


def test_an_advisor_sees_only_their_own_advisees(college):
    advisor, _ = college.create_advisor()
    all_predictions = college.api.get_items(f"{college.path}/predictions")
    other = next(row for row in all_predictions if row["student"] not in college.advisees)
    student = f"{college.path}/students/{other['student']}"
    replies = [
        *(
            advisor.http.get(f"{student}/{part}")
            for part in ("story", "timeline", "timeline/chart")
        ),
        advisor.http.get(student.removeprefix("/v1")),
        advisor.http.get(f"{college.path}/caseload", params={"advisor": "someone-else"}),
        advisor.http.post(f"{student}/contacts", json={"action": "call"}),
        advisor.http.post(f"{student}/judgements", json={"course": RUNNING, "answer": "pass"}),
        advisor.http.post(f"/v1/predictions/{other['id']}/decisions", json={"decision": "agree"}),
    ]
    assert [reply.status_code for reply in replies] == [404] * len(replies)
    college.api.get(f"{college.path}/clusters", max_k=3)
    members = advisor.get_items(f"{college.path}/clusters/members", max_k=3)
    assert {member["student"] for member in members} == set(college.advisees)


def test_a_teacher_sees_their_course_and_no_degree_record(college):
    teacher = college.api.with_role("advisor", college.name, courses=[RUNNING])
    enrolled = college.tables["enrolments"].filter(course=RUNNING)["student"]
    assert {row["student"] for row in teacher.get_items(f"{college.path}/caseload")} == set(
        enrolled
    )
    story = f"{college.path}/students/{enrolled[0]}/story"
    assert teacher.get(story)["course"] == RUNNING
    assert teacher.http.get(story, params={"features": "gpa"}).status_code == 422
    assert teacher.get(f"{college.path}/clusters")["course"] == RUNNING
    assert teacher.http.get(f"{college.path}/clusters?features=gpa").status_code == 422
    assert teacher.http.get(f"{college.path}/clusters", params={"course": ENDED}).status_code == 404


def test_each_access_to_a_student_is_in_the_audit_log(college):
    advisor, name = college.create_advisor()
    student = college.list_predictions()[0]["student"]
    advisor.get(f"{college.path}/students/{student}/timeline")
    advisor.get(f"{college.path}/students/{student}/story")
    page = advisor.get(f"{college.path}/caseload", limit=2)["items"]
    log = college.api.get_items("/v1/audit-log", actor=name, dataset=college.name)
    assert [(entry["action"], entry["student"]) for entry in reversed(log)] == [
        ("student.timeline", student),
        ("risk.story", student),
        *(("risk.caseload", row["student"]) for row in page),
    ]


def test_clusters_have_members_charts_and_stories(college):
    url, parameters = f"{college.path}/clusters", {"features": "gpa", "k": 3, "max_k": 4}
    result = college.api.get(url, **parameters)
    for cluster in result["clusters"]:
        number = cluster["cluster"]
        members = college.api.get_items(f"{url}/members", cluster=number, **parameters)
        assert len(members) == cluster["size"]
        assert college.api.get(f"{url}/{number}/story", **parameters) == cluster["story"]
    assert [point["k"] for point in result["elbow"]] == [1, 2, 3, 4]
    assert "Cluster 3" in college.api.http.get(f"{url}/trends", params=parameters).text


def test_command_output_matches_the_api_responses(college, server):
    student = college.advisees[0]
    story = college.api.get(f"{college.path}/students/{student}/story", features="credits")
    printed = server.run_cli("story", college.name, student, "--feature", "credits").stdout
    assert printed.strip().split("\n\n") == story["paragraphs"]
    rows = json.loads(server.run_cli("caseload", college.name, "--advisor", "a00", "--json").stdout)
    assert rows == college.api.get(f"{college.path}/caseload", advisor="a00", limit=25)["items"]
    first = server.run_cli("caseload", college.name, "--advisor", "a00").stdout.splitlines()[2]
    assert f" {min(rows[0]['risk'], 0.99):.0%} " in first
    assert "Cluster 2 holds" in server.run_cli("clusters", college.name, "--k", "2").stdout


def test_imports_and_erasure_invalidate_the_caches(api):
    dataset = api.create_dataset()
    url, students = f"/v1/datasets/{dataset}", [f"s{n:02}" for n in range(12)]
    terms = pl.DataFrame(
        {"student": students, "term": "2024-fall", "gpa": 3.0, "credits": range(12)}
    )
    api.upload_tables(dataset, {"terms": terms})
    api.post(f"{url}/students/s00/contacts", {"action": "call"})
    assert "has 1 term on record" in api.get(f"{url}/students/s00/story")["text"]
    api.upload_tables(dataset, {"terms": terms.with_columns(term=pl.lit("2025-spring"))})
    assert "has 2 terms on record" in api.get(f"{url}/students/s00/story")["text"]
    assert api.get(f"{url}/clusters")["students"] == 12

    api.wait_for_job(api.request("DELETE", f"{url}/students/s00").json())
    assert api.http.get(f"{url}/students/s00/story").status_code == 404
    assert [m["student"] for m in api.get_items(f"{url}/clusters/members")] == students[1:]
    assert api.get_items(f"{url}/contacts") == []


def test_cluster_stories_treat_codes_and_spelling_variants_as_categories(api):
    dataset, students = api.create_dataset(), [f"s{index:02}" for index in range(12)]
    attributes = {"gender": ["F", "F", "f", "M"] * 3, "ethnicity_code": [7, 7, 2] * 4}
    terms = {"term": "2024-fall", "gpa": 3.0, "credits": range(12)}
    tables = {"students": attributes, "terms": terms}
    api.upload_tables(
        dataset, {n: pl.DataFrame({"student": students} | c) for n, c in tables.items()}
    )
    url = f"/v1/datasets/{dataset}/clusters/1/story"
    text = api.get(url, k=1, features="gender,ethnicity_code")["text"]
    assert "“F” for 75%" in text
    assert "“7” for 67%" in text
