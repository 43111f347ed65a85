"""What an advisor can learn, directly or by subtraction, about data that is hidden from them."""

import html
import re

import polars as pl
import pytest

from tests.support.advising.college import ENDED, RUNNING


def test_an_advisors_scorings_cover_only_their_advisees(college):
    predictions = college.list_predictions(ENDED)[:7]
    rows = [{"advisor": "of-ended", "student": row["student"]} for row in predictions]
    college.api.post(f"{college.path}/tables/advisees", {"rows": rows})
    advisor = college.api.with_role("advisor", college.name, advisor="of-ended")
    (scoring,) = advisor.get_items(f"{college.path}/scorings")
    assert (scoring["course"], scoring["students"]) == (ENDED, 7)
    assert advisor.get(f"/v1/scorings/{scoring['id']}") == scoring
    page = advisor.request("GET", f"/datasets/{college.name}/predictions").text
    assert (ENDED in page, RUNNING in page) == (True, False)


@pytest.mark.parametrize("key_type", ["advisor", "teacher"])
def test_scoring_counts_disclose_no_flag_to_an_advisor(college, key_type):
    student = next(row["student"] for row in college.list_predictions() if row["at_risk"])
    rows = [{"advisor": "of-one", "student": student}]
    college.api.post(f"{college.path}/tables/advisees", {"rows": rows})
    scope = {"advisor": "of-one"} if key_type == "advisor" else {"courses": [RUNNING]}
    client = college.api.with_role("advisor", college.name, **scope)
    url, filters = f"{college.path}/scorings", {"course": RUNNING, "as_of_day": 55}
    (full_scoring,) = college.api.get_items(url, **filters)
    assert full_scoring["students_at_risk"] > 0

    (scoring,) = client.get_items(url, **filters)
    assert scoring["students_at_risk"] is None
    assert client.get(f"/v1/scorings/{scoring['id']}") == scoring
    assert client.get_items(url, students_at_risk=[1, full_scoring["students_at_risk"]]) == []
    export = client.request("GET", url, params={"format": "csv"}).content
    assert pl.read_csv(export)["students_at_risk"].count() == 0
    page_url = f"/datasets/{college.name}/predictions"
    assert "At risk" in college.api.request("GET", page_url).text
    assert "At risk" not in client.request("GET", page_url).text
    judgement = {"course": RUNNING, "answer": "pass"}
    assert client.post(f"{college.path}/students/{student}/judgements", judgement)["unaided"]


def test_the_caseload_export_omits_the_estimates_that_the_page_withholds(college):
    rows = [{"advisor": "exporter", "student": student} for student in college.advisees]
    college.api.post(f"{college.path}/tables/advisees", {"rows": rows})
    advisor = college.api.with_role("advisor", college.name, advisor="exporter")

    def export_from_page(query):
        page = advisor.request("GET", f"/datasets/{college.name}/caseload{query}").text
        link = html.unescape(re.search(r'href="([^"]*format=csv)"', page)[1])
        withheld = re.findall(r'class="button" href="[^"]*/students/([^"]+)"', page)
        return withheld, pl.read_csv(advisor.request("GET", link).content)

    withheld, export = export_from_page("")
    assert sorted(export["student"]) == college.advisees
    last_rows = export.tail(len(withheld))
    assert last_rows["student"].to_list() == withheld != []
    assert last_rows["risk"].count() == last_rows["at_risk"].count() == 0
    judgement = {"course": RUNNING, "answer": "pass"}
    for student, is_unaided in ((withheld[0], True), (export["student"][0], False)):
        reply = advisor.post(f"{college.path}/students/{student}/judgements", judgement)
        assert reply["unaided"] is is_unaided
    _, full_export = export_from_page("?everyone=true")
    assert full_export["risk"].count() == export["risk"].count() + len(withheld)


def test_a_token_limited_to_one_course_gets_no_metric_or_date_of_another(college):
    api, other = college.api, "OTHER-COURSE"
    students = {
        row["student"] for row in api.get_items(f"{college.path}/predictions", course=RUNNING)
    }
    student = max(students - set(college.advisees))
    api.post(f"{college.path}/tables/enrolments", {"rows": [{"course": other, "student": student}]})
    rows = [{"advisor": "limited", "student": student}]
    api.post(f"{college.path}/tables/advisees", {"rows": rows})
    advisor = api.with_role("advisor", college.name, advisor="limited")
    (prediction,) = advisor.get_items(f"{college.path}/predictions")
    body = {"decision": "agree", "action": "call"}
    decision = advisor.post(f"/v1/predictions/{prediction['id']}/decisions", body)
    lms = api.with_role("integration", college.name, courses=[other])
    token = api.with_key(lms.post("/v1/tokens", {"advisor": "limited"})["token"])
    for client, is_visible in ((advisor, True), (token, False)):
        metrics = client.get_items(f"/v1/analytics/datasets/{college.name}/metrics", by="none")
        (row,) = client.get_items(f"{college.path}/caseload")
        assert (bool(metrics), bool(row["last_contact"])) == (is_visible, is_visible)
    advisor.delete(f"{college.path}/decisions/{decision['id']}")
