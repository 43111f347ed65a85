"""A real course gives the same predictions whether it arrives live or is imported whole."""

import polars as pl
import pytest

from tests.support.predictions.school import COURSE_TABLES, School

TRAINING_COURSE, COURSE = "AAA-2013J", "AAA-2014J"
FAMILIES = {13: ["featuretools", "tsfresh"], 27: ["expert"]}


@pytest.fixture(scope="module")
def oulad(api, real_data):
    """One module of OULAD, imported whole."""
    files = []
    for file in sorted((real_data / "oulad").glob("*.csv*")):
        rows = pl.scan_csv(file, infer_schema=False)
        if "code_module" in rows.collect_schema():
            rows = rows.filter(code_module="AAA")
        else:
            assessments = pl.read_csv(real_data / "oulad/assessments.csv", infer_schema=False)
            rows = rows.join(assessments.filter(code_module="AAA").lazy(), "id_assessment", "semi")
        files.append(("files", (file.name.removesuffix(".gz"), rows.collect().write_csv())))
    school = School(api, {})
    api.run_job(f"{school.url}/imports", files=files)
    return school


def test_replaying_a_course_week_by_week_gives_the_same_predictions(api, oulad):
    def fetch_table(name):
        params = {"format": "parquet", "course": COURSE}
        file = api.request("GET", f"{oulad.url}/tables/{name}", params=params)
        return pl.read_parquet(file.content).with_columns(course=pl.lit("live"))

    def upsert_rows(name, rows):
        if rows.height:
            api.post(f"{oulad.url}/tables/{name}", {"rows": rows.to_dicts()})

    tables = {name: fetch_table(name) for name in COURSE_TABLES}
    roster = tables["enrolments"].drop("outcome", "score")
    api.upload_tables(oulad.dataset, {name: tables[name] for name in ("courses", "assessments")})
    sent_until = -1000
    for day in range(6, max(FAMILIES) + 1, 7):
        joined = roster.filter(pl.col("joined_day").fill_null(0) <= day)
        upsert_rows(
            "enrolments", joined.with_columns(pl.when(pl.col("left_day") <= day).then("left_day"))
        )
        events = tables["events"].filter(pl.col("day").is_between(sent_until + 1, day))
        api.post(f"{oulad.url}/events", {"events": events.to_dicts()})
        upsert_rows(
            "submissions",
            tables["submissions"].filter(pl.col("submitted_day").is_between(sent_until + 1, day)),
        )
        sent_until = day
        if day in FAMILIES:
            model = oulad.train_model(
                train_courses=[TRAINING_COURSE], as_of_day=day, families=FAMILIES[day]
            )
            oulad.score_courses([COURSE, "live"], model)
            live, imported = (
                [
                    (row["student"], row["risk"], row["reasons"])
                    for row in oulad.list_predictions(
                        model, course=course, sort="student", with_reasons=True
                    )
                ]
                for course in ("live", COURSE)
            )
            assert len(live) > 300
            assert live == imported
