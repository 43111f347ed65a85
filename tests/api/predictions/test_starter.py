"""The starter model on a dataset with no finished course, as each role sees it."""

import io
import re

import polars as pl
import pytest

from tests.support.predictions.school import (
    COURSE_TABLES,
    DAY,
    STUDENT,
    School,
    copy_course,
    generate_tables,
)
from tests.support.server import make_unique_name

PERCENTAGE = re.compile(r"\d\s?%|[Cc]hance of|estimated risk")
CLASS_SIZE = 80


def get_running_tables():
    is_running = pl.col("course").is_in(["SYN-3", "SYN-4"])
    return {
        name: table.filter(is_running) if name in COURSE_TABLES else table
        for name, table in generate_tables().items()
    }


def read_page_text(client, path):
    html = client.http.get(path).raise_for_status().text
    alternatives = re.findall(r'alt="([^"]*)"', html)
    return " ".join([*re.sub(r"<[^>]*>", " ", html).split(), *alternatives])


@pytest.fixture(scope="module")
def new_school(api):
    school = School(api, get_running_tables())
    school.score_courses(["SYN-3"], school.train_model(algorithm="starter", as_of_day=DAY - 7))
    school.model = school.train_model(algorithm="starter")
    school.score_courses(["SYN-3"], publish=True)
    school.set_sharing(students=True)
    school.top = school.list_published(course="SYN-3")[0]
    return school


def test_the_card_is_untested_and_uncalibrated(server, api, new_school):
    url = f"/v1/models/{new_school.model}"
    card = api.get(url)
    assert (card["calibrated"], card["metrics"]["auc"]) == (False, None)
    assert card["evaluation"]["method"] == "none"
    assert api.get_items("/v1/models", name=new_school.model)[0]["calibrated"] is False
    assert "untested" in read_page_text(api, f"/models/{new_school.model}")
    assert "untested" in read_page_text(api, "/")
    assert "untested" in server.run_cli("models", "show", new_school.model).stdout
    assert "cannot be audited" in read_page_text(api, f"/models/{new_school.model}/fairness")
    for chart, status in {"roc": 404, "calibration": 404, "importance": 200}.items():
        assert api.http.get(f"{url}/charts/{chart}?format=vega-lite").status_code == status
    api.run_job(f"{url}/retrainings", {"name": f"{new_school.model}-again"})


def test_priorities_follow_the_risk_and_have_explanations(api, new_school):
    rows = new_school.list_published(course="SYN-3")
    assert {(row["calibrated"], row["class_size"]) for row in rows} == {(False, CLASS_SIZE)}
    expected = [1 + sum(other["risk"] > row["risk"] for other in rows) for row in rows]
    assert [row["priority"] for row in rows] == expected
    explanation = api.get(f"/v1/predictions/{rows[0]['id']}/explanation")
    assert explanation["reasons"][0]["text"].endswith("This raises the priority for support.")
    assert {suggestion["estimate_after"] for suggestion in explanation["suggestions"]} == {None}
    total = explanation["base"] + sum(row["contribution"] for row in explanation["contributions"])
    assert total == pytest.approx(rows[0]["risk"])


def test_staff_see_a_priority_and_no_percentage(server, api, new_school):
    top, dataset = new_school.top, new_school.dataset
    student, root = top["student"], f"/datasets/{dataset}"
    (scoring,) = api.get_items(f"{new_school.url}/scorings", current=True)
    pages = [
        f"/scorings/{scoring['id']}",
        f"/predictions/{top['id']}",
        f"{root}/caseload",
        f"{root}/students/{student}?course=SYN-3",
    ]
    commands = [
        ("predictions", new_school.model),
        ("predict", new_school.model, "SYN-3"),
        ("explain", top["id"]),
        ("caseload", dataset),
    ]
    story = api.get(f"{new_school.url}/students/{student}/story", course="SYN-3")
    texts = [
        *(read_page_text(api, page) for page in pages),
        *(server.run_cli(*command).stdout for command in commands),
        " ".join(sentence["text"] for sentence in story["sentences"]),
    ]
    for text in texts:
        assert f"1 of {CLASS_SIZE}" in text
        assert not re.search(
            rf"[Cc]hance of|estimated risk|{top['risk']:.0%}|{top['risk']:.3f}", text
        )

    charts = [
        api.get(new_school.build_lookup_url("SYN-3", student, "history"), format="vega-lite"),
        api.get(f"/v1/predictions/{top['id']}/explanation", level=1, format="vega-lite"),
    ]
    for chart in charts:
        assert "Priority" in str(chart["title"]) and "%" not in str(chart)
    for resource in ("predictions", "caseload"):
        content = api.http.get(f"{new_school.url}/{resource}?format=csv").content
        table = pl.read_csv(io.BytesIO(content))
        assert (table["risk"].count(), table["priority"].count()) == (0, CLASS_SIZE)
    assert {row["change"] for row in api.get_items(f"{new_school.url}/caseload")} == {None}


def test_a_student_sees_only_what_could_help(new_school):
    top = new_school.top
    student = new_school.create_token_client(student=top["student"])
    list_url, url = f"{new_school.url}/predictions", f"/v1/predictions/{top['id']}"
    responses = [
        student.get(new_school.build_lookup_url("SYN-3", top["student"])),
        student.get(url),
        student.get(f"{url}/explanation"),
        *student.get_items(list_url, with_reasons=True),
    ]
    for response in responses:
        assert response["suggestions"] and response["reasons"] == []
        hidden = ("risk", "at_risk", "priority", "rank", "output", "contributions")
        assert [response.get(field) for field in hidden] == [None] * len(hidden)
        assert not re.search("flag|priority", response.get("text", ""))
    for filters in ({"at_risk": True}, {"min_risk": 0.5}, {"priority": 1}, {"risk": top["risk"]}):
        assert student.get_items(list_url, **filters) == []
    history_url = new_school.build_lookup_url("SYN-3", top["student"], "history")
    for chart_url in (history_url, f"{url}/explanation?format=svg"):
        assert student.http.get(chart_url).status_code == 404

    text = read_page_text(student, "/outlook/mine")
    assert "What could help" in text and not PERCENTAGE.search(text)
    assert not re.search("on track|good time|[Pp]riority|Worth a look", text)


def test_features_that_a_course_lacks_are_omitted(api, new_school):
    tables = copy_course(generate_tables(), "SYN-3", "no-work")
    api.upload_tables(new_school.dataset, {name: tables[name] for name in COURSE_TABLES[:3]})
    new_school.score_courses(["no-work"], publish=False)
    rows = new_school.list_predictions(course="no-work")
    assert sum(row["risk"] for row in rows) / len(rows) == pytest.approx(0.5)
    contributions = api.get(f"/v1/predictions/{rows[0]['id']}/explanation")["contributions"]
    assert {row["topic"] for row in contributions} == {"activity", "breadth"}


@pytest.mark.parametrize(
    ("table", "condition", "reason"),
    [
        ("events", pl.col("day") < DAY - 10, "no recent events"),
        ("events", ~pl.col("day").is_between(14, 34), "missing"),
        ("enrolments", pl.col("student") < "s0166", "at least 10 students"),
    ],
)
def test_an_incomplete_or_small_class_is_rejected(api, new_school, table, condition, reason):
    course = make_unique_name("course")
    tables = copy_course(generate_tables(), "SYN-3", course)
    tables[table] = tables[table].filter(condition)
    for name in ("events", "submissions"):
        tables[name] = tables[name].join(tables["enrolments"], "student", "semi")
    api.upload_tables(
        new_school.dataset, {name: rows for name, rows in tables.items() if len(rows)}
    )
    with pytest.raises(Exception, match=reason):
        new_school.score_courses([course])


@pytest.mark.parametrize(
    "option", [{"max_features": 3}, {"target": "score"}, {"families": ["ngrams"]}]
)
def test_training_options_are_rejected(api, new_school, option):
    body = {"name": "m", "dataset": new_school.dataset, "as_of_day": DAY, "algorithm": "starter"}
    response = api.http.post("/v1/models", json=body | option)
    assert response.status_code == 422 and next(iter(option)) in response.text


def test_a_trained_models_card_has_the_starters_auc_on_the_same_rows(api, school):
    for split in ({}, {"test_courses": ["SYN-2"]}):
        trained, starter = (
            api.get(f"/v1/models/{school.train_model(algorithm=algorithm, **split)}")
            for algorithm in ("linear", "starter")
        )
        assert trained["calibrated"] and starter["starter"] is None
        assert trained["starter"]["auc"] == pytest.approx(starter["metrics"]["auc"])
        assert "calibration_error" not in starter["metrics"] and starter["metrics"]["auc"] > 0.6
        groups = [g for attribute in starter["audit"]["attributes"] for g in attribute["groups"]]
        assert any(g["auc"] for g in groups) and not any(g["calibration"] for g in groups)
    assert "the starter model" in read_page_text(api, f"/models/{trained['name']}")
    assert "The rule" in read_page_text(api, f"/models/{starter['name']}")

    school.score_courses(["SYN-3"], starter["name"], publish=False)
    url = f"/v1/models/{starter['name']}/differences/{school.model}"
    (pair,) = api.get_items(url, student=STUDENT)
    (row,) = school.list_predictions(starter["name"], student=STUDENT)
    assert pair["estimate"] == row["priority"]
