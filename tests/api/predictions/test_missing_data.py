"""Missing data gives approximately the estimates of the complete data, or an error."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tellwhy.datasets.missing_data.completeness import complete_snapshot
from tellwhy.datasets.store import views
from tellwhy.models import artifacts
from tellwhy.models.matrices import matrix_of
from tellwhy.models.orm import Model
from tellwhy.predictions.scoring import eligibility
from tests.support.predictions.school import (
    DAY,
    School,
    copy_course,
    generate_large_tables,
    take_large_snapshot,
)

COURSE = "SYN-3"
EVENT_DAY = pl.col("day")


@pytest.fixture(scope="module")
def complete_school(api):
    school = School(api, generate_large_tables())
    school.model = school.train_model()
    return school


@pytest.fixture(scope="module")
def predict_risks(server, complete_school):
    """Return a function from a raw snapshot to its risks, or to why it is ineligible."""
    with server.create_context().begin_transaction() as db:
        model = db.get(Model, complete_school.model)
        trained = artifacts.read_model_files(db.storage, model.storage_prefix)
        card, train_courses = model.card, model.recipe["train_courses"]

    def predict_snapshot(snapshot):
        snapshot = complete_snapshot(snapshot)
        if reason := eligibility.check_eligibility(trained, snapshot, train_courses):
            return reason
        risks = trained.predict(matrix_of([snapshot], trained.features))
        return eligibility.check_mean_risk(card, snapshot, risks.tolist()) or risks

    return predict_snapshot


@pytest.fixture(scope="module")
def complete_risks(predict_risks):
    return predict_risks(take_large_snapshot())


def remove_rows(rows, day_column, days, kept_share, by_student, seed=0):
    """Keep a random `kept_share` of the rows, or of the students, within `days`."""
    keys = rows["student"].rank("dense").to_numpy() - 1 if by_student else np.arange(rows.height)
    is_kept = np.random.default_rng(seed).random(keys.max() + 1)[keys] < kept_share
    return rows.filter(~pl.col(day_column).is_in(days) | pl.Series(is_kept))


@settings(max_examples=25)
@given(
    first_day=st.integers(0, DAY),
    day_count=st.integers(1, DAY + 1),
    kept_share=st.sampled_from([0, 1 / 6, 1 / 3, 1 / 2]),
    by_student=st.booleans(),
    tables=st.sampled_from([("events",), ("events", "submissions"), ("submissions",)]),
)
@example(DAY - 7, 7, 0, True, ("events",))
@example(DAY - 6, 7, 1 / 6, True, ("events",))
@example(0, DAY + 1, 1 / 3, False, ("events",))
def test_removing_days_raises_no_risk_beyond_noise(
    predict_risks, complete_risks, first_day, day_count, kept_share, by_student, tables
):
    snapshot, days = take_large_snapshot(), range(first_day, first_day + day_count)
    day_columns = {"events": "day", "submissions": "submitted_day"}
    reduced = {
        table: remove_rows(
            getattr(snapshot, table), day_columns[table], days, kept_share, by_student
        )
        for table in tables
    }
    risks = predict_risks(replace(snapshot, **reduced))
    if not isinstance(risks, str):
        increases = risks - complete_risks
        assert increases.mean() < 0.05
        assert np.quantile(increases, 0.95) < 0.25


@pytest.mark.parametrize("days", [range(7), range(14, 21), range(21, 35), range(DAY - 1, DAY + 1)])
def test_a_past_or_short_gap_is_imputed_without_bias(predict_risks, complete_risks, days):
    snapshot = take_large_snapshot()
    risks = predict_risks(replace(snapshot, events=snapshot.events.filter(~EVENT_DAY.is_in(days))))
    assert abs((risks - complete_risks).mean()) < 0.02


@pytest.mark.parametrize(
    ("condition", "expected_reason"),
    [
        (EVENT_DAY <= DAY - 4, "no recent events"),
        (~EVENT_DAY.is_between(DAY - 7, DAY - 1), "few recent events"),
        ((EVENT_DAY <= DAY - 7) | (pl.col("student").rank("dense") % 6 == 0), "few recent events"),
        (~EVENT_DAY.is_between(7, 27), "activity so far is missing"),
        (EVENT_DAY < 0, "no events"),
    ],
)
def test_a_recent_or_long_gap_is_rejected(predict_risks, condition, expected_reason):
    snapshot = take_large_snapshot()
    reason = predict_risks(replace(snapshot, events=snapshot.events.filter(condition)))
    assert expected_reason in reason


def test_missing_submissions_and_marks_are_rejected(predict_risks):
    snapshot, is_kept = take_large_snapshot(), pl.col("assessment") != "assignment 1"
    submissions = snapshot.submissions
    assert "submissions" in predict_risks(
        replace(snapshot, submissions=submissions.filter(is_kept))
    )
    unmarked = submissions.with_columns(score=pl.when(is_kept).then("score"))
    assert "marks" in predict_risks(replace(snapshot, submissions=unmarked))


def test_unlinked_students_get_no_risk_and_an_idle_one_is_flagged(api, complete_school):
    school = complete_school
    school.score_courses([COURSE], publish=False)
    expected = {row["student"]: row["risk"] for row in school.list_predictions(course=COURSE)}
    unlinked = np.random.default_rng(0).choice(list(expected)[20:], 3, replace=False).tolist()
    idle = next(student for student in reversed(expected) if student not in unlinked)
    tables = copy_course(generate_large_tables(), COURSE, "copy")
    for name in ("events", "submissions"):
        tables[name] = tables[name].filter(pl.col("student") != idle)
    accounts = {student: f"account-{index}" for index, student in enumerate(unlinked)}
    tables["events"] = tables["events"].with_columns(pl.col("student").replace(accounts))
    api.upload_tables(school.dataset, tables)

    (summary,) = school.score_courses(["copy"], publish=True)["scorings"]
    published = {row["student"]: row for row in school.list_published(course="copy")}
    assert published.keys() == expected.keys() - set(unlinked)
    assert published.pop(idle)["at_risk"]
    assert all(row["risk"] < expected[student] + 0.05 for student, row in published.items())
    assert "no estimate" in api.get(f"/v1/scorings/{summary['id']}")["data_note"]
    assert "no estimate" in api.request("GET", f"/scorings/{summary['id']}").text


def test_moodle_students_with_one_name_are_excluded(server, api):
    users = {11: "Ann Lee", 12: "Ann Lee", 13: "Bo Chen", 2: "Tess Teacher"}
    log = "Time,User full name,Affected user,Event context,Component,Event name,Description\n"
    log += "".join(
        f'"{day}/09/24, 10:00",{name},-,Course: C,System,Course viewed,'
        f"The user with id '{user_id}' viewed the course with id '2'.\n"
        for day in range(13, 20)
        for user_id, name in users.items()
    )
    grades = "First name,Last name,ID number,Email address,Course total (Real)\n" + "".join(
        f"{name},s{index},s{index}@example.org,-\n"
        for index, name in enumerate(["Ann,Lee", "Ann,Lee", "Bo,Chen", "Ida,Idle"])
    )
    dataset = api.create_dataset()
    api.run_job(
        f"/v1/datasets/{dataset}/imports",
        files=[("files", ("log.csv", log)), ("files", ("grades.csv", grades))],
        data={"course": "c1", "starts_on": "2024-09-13"},
    )
    with server.create_context().begin_transaction() as db:
        (snapshot,) = views.open_dataset_view(db, dataset).take_snapshots(["c1"], 6)
    assert snapshot.students["student"].to_list() == ["s2", "s3"]


def test_every_publication_is_audited_once(api, complete_school):
    school = complete_school

    def list_entries():
        entries = api.get_items("/v1/audit-log", dataset=school.dataset, action="scoring.publish")
        return [entry["role"] for entry in entries if entry["course"] == COURSE]

    researcher = api.with_role("researcher", school.dataset)
    (trial,) = school.score_courses([COURSE], publish=False)["scorings"]
    assert list_entries() == []
    api.post(f"/v1/scorings/{trial['id']}/publish")
    researcher.run_job(f"/v1/models/{school.model}/scorings", {"courses": [COURSE]})
    assert list_entries() == ["researcher", "admin"]
    watch = f"{school.url}/courses/{COURSE}/watch"
    for _ in range(2):  # the second check finds the week unchanged
        researcher.run_job(watch, {"like": school.model, "first_week": 6})
    api.delete(watch)
    assert list_entries() == ["researcher", "researcher", "admin"]
