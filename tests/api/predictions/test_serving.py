import io
import json

import polars as pl
import pytest

from tellwhy.predictions.schemas import ExplainedPrediction, Explanation
from tests.support.predictions.school import STUDENT

OTHER_STUDENT = "s0239"  # a02 advises this student, and a01 advises STUDENT


def get_status(client, path, **params):
    return client.http.get(path, params=params).status_code


def test_one_call_gives_the_published_prediction_with_its_reasons(school):
    lms = school.api.with_role("integration", school.dataset)
    prediction = lms.get(school.build_lookup_url("SYN-3", STUDENT))
    (row,) = school.list_predictions(course="SYN-3", student=STUDENT, with_reasons=True)
    assert prediction.keys() == ExplainedPrediction.model_validate(prediction).model_dump().keys()
    assert {key: row[key] for key in prediction} == prediction
    assert prediction == lms.get(f"/v1/predictions/{prediction['id']}")
    assert "your class" in prediction["reasons"][0]["text"]
    assert "you" not in json.dumps(lms.get(school.build_lookup_url("SYN-3", STUDENT), voice="they"))


def test_a_platform_may_name_a_student_by_its_own_alias(api, school):
    alias = {"student": [STUDENT], "kind": ["moodle"], "value": ["17"]}
    api.upload_tables(school.dataset, {"aliases": pl.DataFrame(alias)})
    lms = api.with_role("integration", school.dataset, courses=["SYN-3"])
    for name in ("moodle:17", f"{STUDENT.upper()}@example.org"):
        assert lms.get(school.build_lookup_url("SYN-3", name)) == lms.get(
            school.build_lookup_url("SYN-3", STUDENT)
        )
        assert lms.post("/v1/tokens", {"student": name})["student"] == STUDENT
    assert get_status(lms, school.build_lookup_url("SYN-3", "moodle:18")) == 404
    assert get_status(lms, school.build_lookup_url("SYN-4", "moodle:17")) == 404
    out_of_scope = "s0001@example.org"  # only in SYN-1
    assert lms.post("/v1/tokens", {"student": out_of_scope})["student"] == out_of_scope
    unauthorized_client = api.with_role("advisor", school.dataset, advisor="a02")
    assert get_status(unauthorized_client, school.build_lookup_url("SYN-3", "moodle:17")) == 404


def test_each_level_adds_to_the_one_before(school):
    url = f"/v1/predictions/{school.list_published(student=STUDENT)[0]['id']}/explanation"
    first, second, third = (school.api.get(url, level=level) for level in (1, 2, 3))
    assert second.keys() - first.keys() == {"importances"}
    assert third.keys() - second.keys() >= {"base", "output", "units", "contributions", "reasons"}
    assert third.keys() == Explanation.model_validate(third).model_dump().keys()
    for level in (1, 2, 3):
        chart = school.api.request("GET", url, params={"level": level, "format": "svg"})
        assert chart.text.startswith("<svg")
    assert get_status(school.api, url, level=4) == 422


@pytest.mark.parametrize("path", ["predictions", "predictions?format=csv", None])
def test_a_matching_etag_returns_304(school, path):
    url = f"{school.url}/{path}" if path else school.build_lookup_url("SYN-3", STUDENT)
    tag = school.api.http.get(url).headers["etag"]
    cached = school.api.http.get(url, headers={"If-None-Match": f"W/{tag}"})
    assert (cached.status_code, cached.content) == (304, b"")
    other = school.api.http.get(
        school.build_lookup_url("SYN-4", STUDENT), headers={"If-None-Match": tag}
    )
    assert other.status_code == 200


def test_lists_filter_and_export(school):
    all_rows = school.list_published()
    expected = [row["id"] for row in all_rows if row["risk"] >= 0.6 and row["course"] == "SYN-4"]
    params = {"min_risk": 0.6, "course": "SYN-4", "with_reasons": True, "format": "csv"}
    file = school.api.request("GET", f"{school.url}/predictions", params=params)
    rows = pl.read_csv(io.BytesIO(file.content))
    assert 0 < len(expected) < len(all_rows)
    assert rows["id"].to_list() == expected
    assert rows["reasons"].str.contains("the estimated risk").all()
    assert school.list_published(at_risk=True) == [row for row in all_rows if row["at_risk"]]


def test_a_key_sees_only_its_courses_and_only_what_is_published(api, school):
    school.score_courses(["SYN-2"], publish=False)
    (trial, *_), (other, *_) = (
        school.list_predictions(course=course) for course in ("SYN-2", "SYN-4")
    )
    lms = api.with_role("integration", school.dataset, courses=["SYN-2", "SYN-3"])
    assert {row["course"] for row in lms.get_items(f"{school.url}/predictions")} == {"SYN-3"}
    assert [row["course"] for row in lms.get_items(f"{school.url}/scorings")] == ["SYN-3"]
    unauthorized_client = api.with_role("researcher", api.create_dataset())
    for client, row in ((lms, trial), (lms, other), (unauthorized_client, other)):
        lookup = school.build_lookup_url(row["course"], row["student"])
        assert get_status(client, lookup) == 404
        assert get_status(client, lookup.replace("/prediction", "/history")) == 404
        assert get_status(client, f"/v1/predictions/{row['id']}/explanation") == 404
        assert get_status(client, f"/predictions/{row['id']}") == 404
    assert get_status(lms, f"/v1/models/{school.model}/predictions") == 403


def test_an_advisor_sees_their_advisees_and_each_access_is_audited(api, school):
    advisor = api.with_role("advisor", school.dataset, advisor="a01")
    assert get_status(advisor, school.build_lookup_url("SYN-3", OTHER_STUDENT)) == 404
    assert (
        "their class"
        in advisor.get(school.build_lookup_url("SYN-3", STUDENT))["reasons"][0]["text"]
    )
    entries = api.get_items("/v1/audit-log", dataset=school.dataset, actor="a01")
    assert [(entry["action"], entry["student"]) for entry in entries] == [
        ("risk.prediction", STUDENT)
    ]
    students = {row["student"] for row in advisor.get_items(f"{school.url}/predictions")}
    assert STUDENT in students <= {f"s{number:04}" for number in range(161, 201)}


def test_a_student_sees_only_their_own_and_only_where_that_is_turned_on(school):
    student = school.create_token_client(student=STUDENT)
    assert get_status(student, school.build_lookup_url("SYN-3", STUDENT)) == 403
    school.set_sharing(students=True, courses=["SYN-3"])
    assert get_status(student, school.build_lookup_url("SYN-3", STUDENT)) == 200
    assert get_status(student, school.build_lookup_url("SYN-4", STUDENT)) == 404
    assert get_status(student, school.build_lookup_url("SYN-3", OTHER_STUDENT)) == 404
    other = school.list_published(course="SYN-3", student=OTHER_STUDENT)[0]["id"]
    assert get_status(student, f"/v1/predictions/{other}/explanation") == 404
    (row,) = student.get_items(f"{school.url}/predictions", history=True)
    assert (row["course"], row["student"], "rank" in row) == ("SYN-3", STUDENT, False)
    school.set_sharing(students=False)
    assert get_status(student, school.build_lookup_url("SYN-3", STUDENT)) == 403


def test_cors_exposes_the_etag(school):
    response = school.api.http.get(
        school.build_lookup_url("SYN-3", STUDENT), headers={"Origin": "https://lms.test"}
    )
    assert response.headers["access-control-allow-origin"] == "*"
    assert "ETag" in response.headers["access-control-expose-headers"]


def test_the_commands_score_list_and_explain(server, school):
    top = school.list_predictions(course="SYN-3", with_reasons=True, voice="they")[0]
    assert top["student"] in server.run_cli("predict", school.model, "SYN-3").stdout
    assert top["student"] in server.run_cli("predictions", "--dataset", school.dataset).stdout
    output = server.run_cli("explain", school.model, top["student"], "--course", "SYN-3").stdout
    assert top["reasons"][0]["text"] in output


def test_a_student_token_stays_revoked_when_sharing_is_turned_on_again(school):
    def list_readable_courses(token):
        courses = [
            c
            for c in ("SYN-3", "SYN-4")
            if get_status(token, school.build_lookup_url(c, STUDENT)) == 200
        ]
        outlook = token.http.get("/outlook/mine").text
        assert courses == [course for course in ("SYN-3", "SYN-4") if course in outlook]
        return courses

    school.set_sharing(students=True, courses=["SYN-3"])
    old_token = school.create_token_client(student=STUDENT)
    school.set_sharing(students=True)
    assert list_readable_courses(old_token) == ["SYN-3", "SYN-4"]
    school.set_sharing(students=True, courses=["SYN-4"])
    school.set_sharing(students=True)
    assert list_readable_courses(old_token) == ["SYN-4"]
    school.set_sharing(students=False)
    school.set_sharing(students=True)
    assert list_readable_courses(old_token) == []
    assert list_readable_courses(school.create_token_client(student=STUDENT)) == ["SYN-3", "SYN-4"]
    school.set_sharing(students=False)


@pytest.mark.parametrize("scope", [{"advisor": "a02"}, {"courses": ["SYN-3"]}])
def test_an_advisor_gets_no_count_of_flags(api, school, scope):
    advisor, url = api.with_role("advisor", school.dataset, **scope), f"{school.url}/scorings"
    (scoring,) = advisor.get_items(url, course="SYN-3")
    rows = advisor.get_items(f"{school.url}/predictions", course="SYN-3")
    assert (scoring["students"], scoring["students_at_risk"]) == (len(rows), None)
    assert advisor.get_items(url, students_at_risk=sum(row["at_risk"] for row in rows)) == []
    assert "At risk" not in advisor.request("GET", f"/datasets/{school.dataset}/predictions").text
