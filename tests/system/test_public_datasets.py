"""Imports whole public datasets, and compares the counts with their publishers'."""

from pathlib import Path

import polars as pl
import pytest

from tellwhy.datasets.store import views
from tellwhy_api.cli.commands.imports import import_paths
from tests.support.server import make_unique_name

RECIPE = {"families": ["expert"], "algorithm": "linear"}


@pytest.fixture(scope="module")
def oulad_view(api, real_data, installation):
    name = api.create_dataset()
    import_paths(api, name, [real_data / "oulad"])
    with installation.begin_transaction() as db:
        return views.open_dataset_view(db, name)


def test_oulad(oulad_view):
    totals = oulad_view.scan("events").select(pl.len(), pl.sum("count")).collect()
    assert totals.row(0) == (10_655_280, 39_605_099)
    assert (len(oulad_view.read_outcomes()), len(oulad_view.read("students"))) == (32_593, 28_785)
    assert len(oulad_view.list_finished_courses()) == 22
    assert oulad_view.read("enrolments")["imd_band"].drop_nulls().n_unique() == 10


def test_an_oulad_course_replayed_week_by_week_gets_the_same_predictions(
    api, oulad_view, new_dataset
):
    past, current = "AAA-2013J", "AAA-2014J"
    names = ("courses", "enrolments", "assessments", "submissions", "events")
    tables = {name: oulad_view.read(name, [past, current]) for name in names}
    tables["events"] = tables["events"].filter(pl.col("day") <= 34)
    imported, replayed = new_dataset(), new_dataset()
    api.upload_tables(imported.name, tables)
    history = {name: tables[name].filter(course=past) for name in ("events", "submissions")}
    api.upload_tables(replayed.name, tables | history)
    events, submissions = (tables[name].filter(course=current) for name in history)
    for week in range(-4, 4):
        replayed.send_events(*events.filter(pl.col("day") // 7 == week).to_dicts())
        if rows := submissions.filter(pl.col("submitted_day") // 7 == week).to_dicts():
            replayed.upsert_rows("submissions", *rows)

    def predict_risks(dataset):
        recipe = {"dataset": dataset.name, "as_of_day": 27, "train_courses": [past]}
        api.run_job("/v1/models", recipe | RECIPE | {"name": (model := make_unique_name("model"))})
        api.run_job(f"/v1/models/{model}/scorings", {"courses": [current]})
        return {
            row["student"]: row["risk"] for row in api.get_items(f"/v1/models/{model}/predictions")
        }

    expected = predict_risks(imported)
    assert len(set(expected.values())) > 300
    assert predict_risks(replayed) == pytest.approx(expected)


def test_the_default_model_predicts_epms_grades(api, dataset, real_data):
    """The published R-squared is 0.443, and each lab's mean alone gives about as much."""
    import_paths(api, dataset.name, [real_data / "epm.zip"])
    recipe = {"name": dataset.name, "dataset": dataset.name, "as_of_day": 0, "families": ["expert"]}
    assert api.run_job("/v1/models", recipe)["metrics"]["r2"] > 0.6


def test_midfield(api, dataset, real_data):
    mapping = (Path(__file__).parents[2] / "docs" / "examples" / "midfield.yaml").read_text()
    import_paths(api, dataset.name, [real_data / "midfield"], mapping=mapping)
    assert (len(dataset.read_table("students")), len(dataset.read_table("terms"))) == (
        97_555,
        639_915,
    )
    assert dataset.read_table("grades").filter(grade="W")["points"].unique().to_list() == [None]
