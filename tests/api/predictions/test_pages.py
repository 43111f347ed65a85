import re
from datetime import timedelta

import polars as pl

from tests.support.predictions.school import STUDENT, School, generate_tables


def list_links(client, url="/"):
    main = client.request("GET", url).text.partition("<main")[2]
    return {label: href for href, label in re.findall(r'<a href="([^"]+)">([^<]+)</a>', main)}


def test_only_a_student_has_an_outlook_and_only_staff_a_preview(api, sharing_school):
    in_scope, out_of_scope = (
        sharing_school.list_published(course=c, student=STUDENT)[0]["id"]
        for c in ("SYN-3", "SYN-4")
    )
    student = sharing_school.create_token_client(student=STUDENT)
    advisor = api.with_role("advisor", sharing_school.dataset, courses=["SYN-3"])
    assert [client.http.get("/outlook/mine").status_code for client in (api, advisor)] == [403, 403]
    assert student.http.get(f"/predictions/{out_of_scope}/outlook").is_client_error
    assert advisor.http.get(f"/predictions/{out_of_scope}/outlook").status_code == 404
    assert (
        "Your outlook in SYN-3" in advisor.request("GET", f"/predictions/{in_scope}/outlook").text
    )
    history = sharing_school.build_lookup_url("SYN-3", STUDENT, "history")
    assert student.get(history, format="vega-lite")["title"] == "Estimated chance of passing"


def test_a_model_of_scores_gives_a_trend_too(api):
    school = School(api, generate_tables())
    for day in (27, 41):
        school.score_courses(
            ["SYN-3"], school.train_model(target="score", as_of_day=day), publish=True
        )
    scores = [
        row["score"]
        for row in school.list_published(student=STUDENT, history=True, sort="as_of_day")
    ]
    chart = api.get(school.build_lookup_url("SYN-3", STUDENT, "history"), format="vega-lite")
    assert [point["estimate"] for point in chart["data"]["values"]] == scores
    page = api.request(
        "GET", f"/predictions/{school.list_published(student=STUDENT)[0]['id']}/outlook"
    )
    assert 'alt="Estimated score: week 4,' in page.text


def test_the_home_page_links_only_what_a_dataset_has(api):
    shifted_courses = generate_tables()["courses"].with_columns(pl.col("starts_on") - timedelta(21))
    changed = generate_tables() | {
        "courses": shifted_courses,
        "events": generate_tables()["events"].drop("time"),
    }
    school = School(api, {name: changed[name] for name in changed.keys() - {"terms", "grades"}})
    analyst = api.with_role("researcher", school.dataset)
    assert list_links(analyst).keys() == {"API reference"}

    school.model = school.train_model()
    school.score_courses(["SYN-3"], publish=True)
    links = list_links(analyst)
    assert links.keys() >= {"Caseload", "Predictions", "A student&#39;s view", school.model}
    assert all(analyst.http.get(url).is_success for url in links.values())
    assert "3 weeks ago" in analyst.request("GET", links["A student&#39;s view"]).text


def test_the_reference_shows_the_routes_of_one_role(api):
    def list_operation_ids(**params):
        return set(re.findall(r'<details id="(\w+)"', api.http.get("/docs", params=params).text))

    operations = [
        operation
        for path in api.get("/openapi.json")["paths"].values()
        for operation in path.values()
    ]
    assert list_operation_ids() == {operation["operationId"] for operation in operations}
    assert {"get_published_prediction", "buy_token"} & list_operation_ids(role="student") == {
        "get_published_prediction"
    }
