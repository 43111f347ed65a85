"""A watch changes from the starter to a trained model only when that is better."""

import polars as pl

from tests.support.predictions.school import COURSE_TABLES, School, generate_tables


def select_courses(*courses):
    tables = generate_tables()
    return {name: tables[name].filter(pl.col("course").is_in(courses)) for name in COURSE_TABLES}


def test_a_watch_uses_the_starter_until_a_trained_model_beats_it(api):
    school = School(api, select_courses("SYN-3"))

    def check_watch():
        url = f"{school.url}/courses/SYN-3/watch"
        result = api.run_job(url, {"first_week": 6, "families": ["expert"]})
        assert (result["published_weeks"], result["problems"]) == ([6], [])
        (model,) = {(row["model"], row["calibrated"]) for row in school.list_published()}
        return model

    assert check_watch() == check_watch() == (f"{school.dataset}-starter-week-6", False)

    # Outcomes that are independent of the records cannot be learnt.
    is_even = pl.col("student").str.slice(1).cast(pl.Int32) % 2 == 0
    outcome = pl.when(is_even).then(pl.lit("fail")).otherwise(pl.lit("pass"))
    tables = select_courses("SYN-1", "SYN-2")
    tables["enrolments"] = tables["enrolments"].with_columns(outcome=outcome)
    api.upload_tables(school.dataset, {n: t.filter(course="SYN-1") for n, t in tables.items()})
    assert check_watch()[1] is False
    card = api.get(f"/v1/models/{school.dataset}-week-6")
    assert "does not clearly beat the starter" in card["verdict"]

    # The starter does not read `joined_day`, which now determines the outcome.
    enrolments = tables["enrolments"].with_columns(
        joined_day=pl.when(is_even).then(-1).otherwise(-30)
    )
    api.upload_tables(school.dataset, tables | {"enrolments": enrolments})
    name, is_calibrated = check_watch()
    assert is_calibrated and api.get(f"/v1/models/{name}")["starter"]["beats_starter"]
