"""Imports real exports, and compares the counts with those that their publishers give."""

import json
import zipfile

import polars as pl
import pytest

from tellwhy_api.cli.commands.imports import import_paths


def test_epm(api, dataset, real_data):
    report = import_paths(api, dataset.name, [real_data / "epm.zip"])
    events, enrolments = dataset.read_table("events"), dataset.read_table("enrolments")
    assert (len(events), events["idle_time"].null_count()) == (230_318, 158)
    assert 158 in [note["rows"] for note in report["notes"]]
    assert ("Deeds", "Es_2_1") in events.select("activity", "resource").unique().rows()
    assert enrolments["score"].count() == 443
    assert enrolments.filter(course="lab-1")["score"].count() == 0
    with zipfile.ZipFile(real_data / "epm.zip") as download:
        gradebook = pl.read_excel(download.read("EPM Dataset 2/Data/intermediate_grades.xlsx"))
    grades = {str(row["Student Id"]): row for row in gradebook.iter_rows(named=True)}
    for course, student, score in enrolments.drop_nulls("score")[
        "course", "student", "score"
    ].rows():
        assert score == grades[student][course.replace("lab-", "Session ")]


def test_moodle(api, dataset, real_data):
    options = {"course": "c1", "starts_on": "2018-01-22", "outcome_column": "Overall"}
    import_paths(api, dataset.name, [real_data / "moodle"], **options, pass_mark=40)
    events = dataset.read_table("events")
    assert (len(events), events["student"].n_unique()) == (19_296, 113)
    assert dataset.read_table("enrolments")["outcome"].count() == 113


@pytest.mark.parametrize(
    "rosters", [["grades.csv"], ["participants.csv"], ["participants.csv", "grades.csv"]]
)
def test_moodle_site_exports(api, dataset, real_data, rosters):
    directory = real_data / "moodle-site"
    students = json.loads((directory / "expected.json").read_text())["courses"]["2"]["students"]
    paths = [directory / "exports" / name for name in ("log.csv.gz", *rosters)]
    options = {"course": "c1", "starts_on": "2026-02-02", "timezone": "Europe/Dublin"}
    report = import_paths(api, dataset.name, paths, **options)
    names = dict(dataset.read_rows("students", "student", "name"))
    click_counts = dict.fromkeys(names.values(), 0)
    for student, count in dataset.read_rows("events", "student", "count"):
        click_counts[names[student]] += count
    # The grade export omits inactive enrolments, and both rosters omit former ones.
    statuses = ["active", *(["suspended", "expired"] if "participants.csv" in rosters else [])]
    listed = [student for student in students.values() if student["status"] in statuses]
    expected = {student["name"]: student["own_click_count"] for student in listed}
    assert report["namesakes"] == ["Omar Nakamura"]
    assert click_counts == expected | {"Omar Nakamura": 0}
    assert len(dataset.read_table("enrolments")) == len(listed)
    assert {s["name"] for s in students.values()} - expected.keys() <= {*report["not_enrolled"]}


def test_canvas(api, dataset, real_data):
    import_paths(api, dataset.name, [real_data / "canvas" / "gradebook.csv"], course="c1")
    assert len(dataset.read_table("enrolments")) == 34
