import math
import shutil
from datetime import timedelta
from urllib.parse import quote

import polars as pl
import pytest

from tellwhy.core.clock import get_utc_now
from tellwhy.core.errors import TellwhyError
from tellwhy.datasets.store import views
from tellwhy.models import artifacts
from tellwhy.models.matrices import matrix_of
from tellwhy.models.orm import Model
from tests.support.predictions.school import DAY, School, copy_course, generate_tables


@pytest.fixture(scope="module")
def mutable_school(api):
    """A dataset that tests may modify, with a model that was trained on its first course alone."""
    school = School(api, generate_tables())
    school.model = school.train_model(train_courses=["SYN-1"])
    return school


def test_every_student_enrolled_on_the_day_is_scored(school):
    enrolments = generate_tables()["enrolments"].filter(course="SYN-3")
    enrolled = enrolments.filter(pl.col("left_day").fill_null(DAY + 1) > DAY)["student"]
    rows = school.list_predictions(course="SYN-3")
    threshold = school.api.get(f"/v1/models/{school.model}")["threshold"]
    assert sorted(row["student"] for row in rows) == enrolled.to_list()
    assert [row["risk"] for row in rows] == sorted((row["risk"] for row in rows), reverse=True)
    assert all(row["at_risk"] == (row["risk"] >= threshold) for row in rows)
    assert {(row["as_of_day"], row["last_event_day"]) for row in rows} == {(DAY, DAY)}


@pytest.mark.parametrize(
    "recipe",
    [
        {"algorithm": "default"},
        {"algorithm": "random_forest", "max_features": 5},
        {"algorithm": "boosting", "max_features": 5, "target": "score"},
    ],
)
def test_contributions_add_up_to_the_output_of_the_model(server, school, recipe):
    name = school.train_model(train_courses=["SYN-1"], **recipe)
    school.score_courses(["SYN-2"], name, publish=False)
    with server.create_context().begin_transaction() as db:
        trained = artifacts.read_model_files(db.storage, db.get(Model, name).storage_prefix)
        snapshots = views.open_dataset_view(db, school.dataset).take_snapshots(["SYN-2"], DAY)
        outputs = trained.predict(matrix_of(snapshots, trained.features))
    for explanation, expected in zip(school.list_explanations("SYN-2", name), outputs, strict=True):
        total = explanation["base"] + sum(
            row["contribution"] for row in explanation["contributions"]
        )
        assert total == pytest.approx(explanation["output"], abs=1e-9)
        if explanation["units"] == "log-odds":
            assert explanation["risk"] == pytest.approx(1 / (1 + math.exp(-total))) == expected
        else:
            assert explanation["score"] == pytest.approx(total) == expected


def test_reasons_and_suggestions_are_true_to_the_records(school):
    events = generate_tables()["events"].filter(course="SYN-3")
    explanations = school.list_explanations("SYN-3")
    checked = 0
    for explanation in explanations:
        assert 1 <= len(explanation["reasons"]) <= 3 >= len(explanation["suggestions"])
        assert len({reason["topic"] for reason in explanation["reasons"]}) == len(
            explanation["reasons"]
        )
        for suggestion in explanation["suggestions"]:
            assert suggestion["estimate_after"] <= explanation["risk"] - 0.01
            assert f"an estimated risk of {suggestion['estimate_after']:.0%}" in suggestion["text"]
        for reason in explanation["reasons"]:
            kind, *modifiers = reason["name"].split("__")
            assert "rank" not in modifiers
            if kind in ("active_days", "clicks"):
                days = int(modifiers[0].removeprefix("last_")) if modifiers else DAY + 1
                event_days = events.filter(
                    pl.col("day") > DAY - days, student=explanation["student"]
                )["day"]
                assert reason["value"] == (
                    len(event_days) if kind == "clicks" else event_days.n_unique()
                )
                checked += 1
    assert checked
    assert all(
        explanation["suggestions"]
        for explanation in sorted(explanations, key=lambda explanation: -explanation["risk"])[:5]
    )


@pytest.mark.parametrize("families", [["expert"], ["featuretools", "tsfresh", "ngrams"]])
def test_nothing_after_the_day_and_no_outcome_changes_a_prediction(mutable_school, families):
    school, copy = mutable_school, f"copy-{families[0]}"
    model = school.train_model(train_courses=["SYN-1"], families=families, as_of_day=27)
    school.score_courses(["SYN-2"], model, publish=False)
    expected = school.list_explanations("SYN-2", model)

    # The same course under another name, with its future deleted or rewritten.
    tables = copy_course(generate_tables(), "SYN-2", copy)
    tables["events"] = tables["events"].filter((pl.col("day") <= 27) | (pl.col("day") % 2 == 0))
    tables["submissions"] = (
        tables["submissions"]
        .filter(pl.col("submitted_day") <= 27)
        .with_columns(score=pl.when(pl.col("graded_day") <= 27).then("score").otherwise(1))
    )
    tables["enrolments"] = tables["enrolments"].with_columns(
        outcome=pl.col("outcome").replace({"pass": "fail", "fail": "pass"}),
        score=100 - pl.col("score"),
        left_day=pl.when(pl.col("left_day") <= 27).then("left_day").otherwise(28),
    )
    school.api.upload_tables(school.dataset, tables)
    school.score_courses([copy, "SYN-3"], model, publish=False)
    actual = school.list_explanations(copy, model)
    assert [explanation | {"course": "SYN-2"} for explanation in actual] == expected


def test_students_who_were_in_training_are_scored_out_of_fold(mutable_school):
    mutable_school.score_courses(["SYN-1", "SYN-2"], publish=False)
    assert {
        (row["course"], row["out_of_fold"])
        for row in mutable_school.list_predictions(course=["SYN-1", "SYN-2"])
    } == {
        ("SYN-1", True),
        ("SYN-2", False),
    }


def test_a_course_has_the_same_predictions_alone_or_in_a_batch(school):
    name = school.train_model(algorithm="default", max_features=12)
    school.score_courses(["SYN-4"], name, publish=False)
    alone = school.list_predictions(name, with_reasons=True)
    school.score_courses(["SYN-3", "SYN-4"], name, publish=False)
    assert school.list_predictions(name, course="SYN-4", with_reasons=True) == alone
    assert [row["rank"] for row in alone] == [
        1 + sum(other["risk"] > row["risk"] for other in alone) for row in alone
    ]


def test_a_training_course_with_a_holiday_is_eligible(api):
    holiday = pl.col("day").is_between(DAY - 6, DAY)
    school = School(
        api, generate_tables() | {"events": generate_tables()["events"].filter(~holiday)}
    )
    assert school.score_courses(["SYN-1"], school.train_model())["predictions"]


def test_scoring_unchanged_data_again_keeps_the_ids(school):
    before = school.list_published()
    school.score_courses(["SYN-3", "SYN-4"])
    assert school.list_published() == before


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda events: events.with_columns(activity="odd " + pl.col("activity")), "not seen"),
        (lambda events: events.filter(pl.col("day") < 30), "no recent events"),
    ],
)
def test_an_ineligible_course_fails_the_whole_job(mutable_school, change, reason):
    name = reason.replace(" ", "-")
    changed_tables = copy_course(generate_tables(), "SYN-3", name)
    mutable_school.api.upload_tables(
        mutable_school.dataset, changed_tables | {"events": change(changed_tables["events"])}
    )
    with pytest.raises(TellwhyError, match=reason):
        mutable_school.score_courses(["SYN-4", name], publish=True)
    assert (
        mutable_school.list_predictions(course=["SYN-4", name])
        == mutable_school.list_published(course="SYN-4")
        == []
    )


def test_a_day_not_reached_or_an_unknown_course_is_rejected(mutable_school):
    # Relative to now, since the cached tables may have been generated before midnight.
    starts_on = get_utc_now().date() - timedelta(DAY)
    course = generate_tables()["courses"].filter(course="SYN-3")
    course = course.with_columns(starts_on=starts_on, course=pl.lit("recent"))
    mutable_school.api.upload_tables(mutable_school.dataset, {"courses": course})
    with pytest.raises(TellwhyError, match=f"last complete day is {DAY - 1}"):
        mutable_school.score_courses(["recent"])
    with pytest.raises(TellwhyError, match="no course 'SYN-9'"):
        mutable_school.score_courses(["SYN-9"])


def test_a_small_class_is_never_compared_and_its_ids_stay_text(mutable_school):
    course, is_included = "a/b <i>", pl.col("student") <= "s0166"
    small = copy_course(generate_tables(), "SYN-3", course)
    for name in ("enrolments", "events", "submissions"):
        small[name] = (
            small[name].filter(is_included).with_columns(student="<b>/" + pl.col("student"))
        )
    mutable_school.api.upload_tables(mutable_school.dataset, small)
    (scoring,) = mutable_school.score_courses([course], publish=True)["scorings"]
    prediction = mutable_school.api.get(
        mutable_school.build_lookup_url(quote(course, ""), quote("<b>/s0161", ""))
    )
    assert prediction["reasons"] and not prediction["suggestions"]
    assert all(
        reason["typical"] is None and "typical" not in reason["text"]
        for reason in prediction["reasons"]
    )
    for url in (f"/scorings/{scoring['id']}", f"/predictions/{prediction['id']}"):
        page = mutable_school.api.request("GET", url).text
        assert "&lt;b&gt;/s0161" in page and "<b>" not in page and "<i>" not in page


def test_publishing_is_never_a_side_effect_of_a_trial(mutable_school):
    def list_published_keys():
        return {
            (row["model"], row["as_of_day"])
            for row in mutable_school.list_published(course="SYN-3")
        }

    mutable_school.score_courses(["SYN-3"], publish=False)
    assert list_published_keys() == set()
    mutable_school.score_courses(["SYN-3"])
    assert list_published_keys() == {(mutable_school.model, DAY)}

    earlier = mutable_school.train_model(train_courses=["SYN-1", "SYN-2"], as_of_day=27)
    (result,) = mutable_school.score_courses(["SYN-3"], earlier)["scorings"]
    assert "would replace" in result["note"]
    assert list_published_keys() == {(mutable_school.model, DAY)}
    mutable_school.api.post(f"/v1/scorings/{result['id']}/publish")
    assert list_published_keys() == {(earlier, 27)}

    mutable_school.score_courses(["SYN-3"], publish=True)
    assert list_published_keys() == {(mutable_school.model, DAY)}
    assert [
        row["as_of_day"] for row in mutable_school.list_published(student="s0161", history=True)
    ] == [DAY, 27]
    mutable_school.api.delete(f"{mutable_school.url}/courses/SYN-3/publication")
    assert list_published_keys() == set()


def test_a_model_no_better_than_its_baseline_is_published_only_on_request(api):
    shuffled = generate_tables()["enrolments"].with_columns(
        pl.col("outcome").shuffle(0).over("course")
    )
    school = School(api, generate_tables() | {"enrolments": shuffled})
    school.model = school.train_model()
    assert "baseline" in school.score_courses(["SYN-3"])["scorings"][0]["note"]
    assert school.list_published() == []
    school.score_courses(["SYN-3"], publish=True)
    assert school.list_published()


def test_predictions_are_readable_without_the_model_file(server, school):
    name = school.train_model()
    school.score_courses(["SYN-3"], name, publish=False)
    with server.create_context().begin_transaction() as db:
        shutil.rmtree(db.storage.get_url(db.get(Model, name).storage_prefix))
    assert school.list_explanations("SYN-3", name) == school.list_explanations("SYN-3")
    (agreement,) = school.api.get_items(f"/v1/models/{name}/agreement/{school.model}")
    assert (agreement["kappa"], agreement["mean_absolute_difference"]) == (1, 0)


def test_predictions_are_withdrawn_when_their_data_is_removed(api):
    def list_published_keys():
        return {row["course"] for row in school.list_published()}

    school = School(api, generate_tables())
    school.model = school.train_model()
    school.score_courses(["SYN-2"], publish=True)
    left = [{"course": course, "student": "s0161", "left_day": 3} for course in ("SYN-2", "SYN-3")]
    wrong_import = api.post(f"{school.url}/tables/enrolments", {"rows": left})
    school.score_courses(["SYN-3", "SYN-4"], publish=True)
    api.delete(f"{school.url}/imports/{wrong_import['id']}")
    assert list_published_keys() == {"SYN-2", "SYN-4"}
    api.delete(f"{school.url}/courses/SYN-4")
    assert list_published_keys() == {"SYN-2"}


def test_withdrawing_and_deleting_a_publication_are_audited(api, mutable_school):
    school = mutable_school
    researcher = api.with_role("researcher", school.dataset)

    def list_entries(action):
        entries = api.get_items("/v1/audit-log", dataset=school.dataset, action=action)
        return [(entry["role"], entry["course"], entry["subject"]) for entry in entries]

    earlier_entries = list_entries("scoring.withdraw")
    (scoring,) = school.score_courses(["SYN-2"], publish=True)["scorings"]
    researcher.delete(f"{school.url}/courses/SYN-2/publication")
    assert school.list_published(course="SYN-2") == []
    assert list_entries("scoring.withdraw") == [("researcher", "SYN-2", None), *earlier_entries]
    assert list_entries("scoring.delete") == []

    api.post(f"/v1/scorings/{scoring['id']}/publish")
    researcher.delete(f"/v1/scorings/{scoring['id']}")
    assert school.list_published(course="SYN-2") == []
    assert list_entries("scoring.delete") == [("researcher", "SYN-2", scoring["id"])]
