import json
from io import BytesIO
from zipfile import ZipFile

import polars as pl
import pytest

from tellwhy.studies.sessions.simulation import SimulatedBehaviour
from tellwhy_api.cli import participant_simulation
from tests.support.decisions.simulation import CONDITIONS
from tests.support.server import make_unique_name
from tests.support.studies import helpers
from tests.support.studies.analysis import (
    LOG,
    create_external_study,
    create_native_study,
    download_file,
    get_results,
    import_study,
    upload_logs,
)


@pytest.fixture(scope="module")
def study(api):
    return import_study(api, LOG)


@pytest.mark.parametrize("name", ["zhang-2023.csv", "simulated-within.csv"])
def test_counts_and_models_equal_the_results_from_r(api, real_data, name):
    directory = real_data / "decisions"
    study = import_study(api, (directory / name).read_bytes())

    def read_expected(kind):
        return (
            pl.read_csv(directory / f"expected-{kind}.csv")
            .filter(file=name)
            .drop("file")
            .to_dicts()
        )

    metrics = {row["condition"]: row for row in get_results(api, study, "metrics")["items"]}
    for row in read_expected("metrics"):
        assert {key: metrics[row["condition"]][key] for key in row} == pytest.approx(row, abs=1e-6)
    tests = {
        (t["outcome"], t["model"], t["term"]): t for t in get_results(api, study, "tests")["items"]
    }
    for row in read_expected("models"):
        actual = tests[row["outcome"], row["model"], row["term"]]
        assert actual["estimate"] == pytest.approx(row["estimate"], abs=1e-4)
        assert actual["se"] == pytest.approx(row["se"], rel=0.002)
        assert actual["singular"] == row["singular"]


def test_reference_parameter_sets_the_contrast(api, study):
    def get_contrast(term, **params):
        query = {"outcome": "trust", "model": "linear", "term": term, **params}
        return get_results(api, study, "tests", **query)["items"][0]["estimate"]

    assert get_contrast("expert", reference="tsfresh") == pytest.approx(-get_contrast("tsfresh"))
    response = api.http.get(f"/v1/analytics/studies/{study}/tests?reference=other")
    assert response.status_code == 422
    assert ", ".join(CONDITIONS) in response.json()["detail"]


def test_a_logs_conditions_are_tested_even_if_the_design_names_others(api):
    study = import_study(api, LOG, conditions=[{"name": "a"}])
    tests = get_results(api, study, "tests", outcome="trust", model="linear")["items"]
    assert [row["term"] for row in tests if row["p_holm"] is not None] == CONDITIONS[1:]


def test_results_group_by_level_and_by_participant(api, study):
    for by, count, decisions in (("level", 9, 48), ("participant", 36, 12)):
        rows = get_results(api, study, "metrics", by=by)["items"]
        assert len({(row["condition"], row[by]) for row in rows}) == count
        assert {row["decisions"] for row in rows} == {decisions}
    tests = get_results(api, study, "tests", by="level", outcome="trust")["items"]
    assert {(row["factor"], row["level"]) for row in tests} == {
        ("level", None),
        *(("condition", level) for level in (1, 2, 3)),
    }


def test_import_is_idempotent_and_atomic(api):
    study = create_external_study(api)
    assert upload_logs(api, study, LOG.head(100), LOG.head(150)).json()["added"] == 150
    response = upload_logs(api, study, LOG).json()
    assert (response["read"], response["added"], response["skipped"]) == (432, 282, 150)

    changed = LOG.head(3).with_columns(seconds=1.0)
    assert upload_logs(api, study, changed).status_code == 409
    assert upload_logs(api, study, changed, LOG.drop("truth"), replace=True).status_code == 422
    too_many = LOG.with_columns(condition=pl.int_range(pl.len()))
    assert upload_logs(api, study, too_many, replace=True).status_code == 413
    assert api.get(f"/v1/studies/{study}/decisions")["total"] == 432
    assert upload_logs(api, study, changed, replace=True).json()["added"] == 3
    assert api.get(f"/v1/studies/{study}/decisions")["total"] == 3


def test_empty_study_returns_reasons(api):
    study = create_external_study(api)
    assert get_results(api, study, "metrics")["items"] == []
    assert all(row["reason"] for row in get_results(api, study, "tests", by="level")["items"])
    assert all(row["reason"] for row in get_results(api, study, "tests")["items"])
    assert "too little data" in download_file(api, study, "report").text
    assert (
        "codebook.csv" in ZipFile(BytesIO(download_file(api, study, "export").content)).namelist()
    )
    assert api.http.get(f"/v1/analytics/studies/{study}/charts/trust").status_code == 404


def test_researcher_of_another_dataset_gets_404(api, study):
    other_researcher = api.with_role("researcher", api.create_dataset())
    for route in ("metrics", "tests", "report", "export", "codebook"):
        assert (
            other_researcher.http.get(f"/v1/analytics/studies/{study}/{route}").status_code == 404
        )
    assert other_researcher.http.get(f"/v1/studies/{study}/decisions").status_code == 404
    assert upload_logs(other_researcher, study, LOG).status_code == 404


def test_exclusions_are_counted_and_cohorts_never_mix(server, api):
    participants = {
        "p1": {},
        "p2": {"simulated": True},
        "p3": {"pilot": True},
        "p4": {"failed_checks": 1, "finished_at": None},
        "p5": {"finished_at": None},
        "p6": {},
        "p7": {"withdrawn": True},
        "p8": {},
    }
    study = create_native_study(server, participants)
    metrics = get_results(api, study, "metrics")
    sample = metrics["sample"]
    assert (sample["joined"], sample["analysed"], sample["simulated"]) == (8, 2, False)
    reasons = ["pilot", "simulated", "withdrawn", "failed_checks", "unfinished", "too_fast"]
    assert [item["reason"] for item in sample["exclusions"] if item["participants"] == 1] == reasons
    assert {row["decisions"] for row in metrics["items"]} == {24}
    assert get_results(api, study, "mean-ratings")["items"][0]["mean"] == (1 + 8) / 2
    assert get_results(api, study, "sample", exclusions=False)["analysed"] == 5
    assert get_results(api, study, "sample", cohort="pilot")["analysed"] == 1
    assert upload_logs(api, study, LOG).status_code == 409

    log = api.http.get(f"/v1/studies/{study}/decisions?format=csv").content
    assert set(pl.read_csv(log)["participant"]) == {"p1", "p4", "p5", "p6", "p8"}
    assert get_results(api, import_study(api, log), "metrics")["items"] == [
        pytest.approx(row) for row in metrics["items"]
    ]

    archive = ZipFile(BytesIO(download_file(api, study, "export").content))
    assert json.loads(archive.read("sample.json")) == sample
    documented = set(pl.read_csv(archive.read("codebook.csv"))["table", "column"].rows())
    for name in set(archive.namelist()) - {"sample.json", "codebook.csv"}:
        table = name.removesuffix(".csv").split("_by_")[0]
        assert {(table, column) for column in pl.read_csv(archive.read(name)).columns} <= documented
        assert b"prolific-" not in archive.read(name)


def test_results_of_simulated_cohort_are_labelled(server, api):
    study = create_native_study(server, {"p1": {"simulated": True}, "p2": {"simulated": True}})
    assert get_results(api, study, "tests")["sample"]["simulated"]
    assert "simulated participants" in download_file(api, study, "charts/compliance").text
    assert get_results(api, study, "metrics", cohort="real")["items"] == []
    tables = ("metrics", "tests", "answers", "mean-ratings")
    files = [download_file(api, study, table, format="csv") for table in tables]
    for item in (*files, api.http.get(f"/v1/studies/{study}/decisions?format=csv")):
        assert set(pl.read_csv(item.content)["cohort"]) == {"simulated"}
    assert api.get(f"/v1/studies/{study}/decisions")["sample"]["cohort"] == "simulated"
    archive = ZipFile(BytesIO(download_file(api, study, "export").content))
    assert set(pl.read_csv(archive.read("metrics.csv"))["cohort"]) == {"simulated"}


def test_min_seconds_does_not_exclude_simulated_participants(server, api):
    study = create_native_study(server, {"p6": {"simulated": True}})
    assert get_results(api, study, "sample")["analysed"] == 1


def test_analysis_recovers_simulated_effects(api):
    conditions = [{"name": "a"}, {"name": "b"}]
    study = helpers.create_study(api, protocol="interpretability", conditions=conditions)
    behaviour = SimulatedBehaviour(follow={"a": 0.9, "b": 0.3})
    participant_simulation.simulate_participants(api, study, 12, behaviour)
    tests = get_results(api, study, "tests")["items"]
    effect = next(row for row in tests if (row["outcome"], row["term"]) == ("agreement", "b"))
    assert effect["low"] < 0.3 - 0.9 < effect["high"] < 0
    # Custom tasks have no feature attributes to group by.
    assert all(row["reason"] for row in tests if row["outcome"] == "rating")
    assert get_results(api, study, "ratings")["total"] == 12 * 8 * 2
    means = get_results(api, study, "mean-ratings", factor="feature")["items"]
    assert [(row["group"], row["answers"]) for row in means] == [("Clicks", 96), ("Quizzes", 96)]
    assert "Each feature" in download_file(api, study, "report").text


def test_commands_import_analyse_and_export_a_log(server, tmp_path):
    study, log = make_unique_name("log"), tmp_path / "log.csv"
    LOG.write_csv(log)
    (tmp_path / "bad.csv").write_text("participant,task\np1,1\n")
    assert server.run_cli("analysis", "import", study, tmp_path / "bad.csv", check=False).returncode
    assert server.api.get_items("/v1/studies", name=study) == []
    assert "432 added" in server.run_cli("analysis", "import", study, log).stdout
    assert "12 of 12 analysed" in server.run_cli("analysis", "metrics", study).stdout
    tests = server.run_cli("analysis", "tests", study).stdout
    assert "logistic_by_task" in tests and "<0.001" in tests
    server.run_cli("analysis", "export", study, "-o", tmp_path / "tables.zip")
    assert pl.read_csv(ZipFile(tmp_path / "tables.zip").read("decisions.csv")).height == 432
