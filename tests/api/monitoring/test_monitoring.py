import json
from functools import cache

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import roc_auc_score

from tellwhy.datasets.synthetic import generate
from tellwhy.jobs.orm import JobRow
from tellwhy.jobs.runner import run_next_job
from tellwhy.models.service import get_model
from tellwhy.monitoring import service
from tellwhy.monitoring.prometheus import render_monitoring_metrics
from tellwhy.monitoring.schedule import submit_monitoring_checks
from tellwhy_worker.handlers import load_handler
from tests.support.monitoring.simulation import drop_tool_events
from tests.support.predictions.school import DAY, School, copy_course
from tests.support.processes import wait_until

TRAINING = {"train_courses": ["SYN-1", "SYN-2"]}


@cache
def build_tables():
    """SYN-3 has finished and SYN-4 is running. NO-FORUM and SMALL are altered copies of SYN-4."""
    tables = generate(120, finished=3, running=1, length_days=56, running_day=DAY, seed=4)
    no_forum, small = (copy_course(tables, "SYN-4", name) for name in ("NO-FORUM", "SMALL"))
    no_forum["events"] = drop_tool_events(no_forum["events"], "forum", 21)
    students = small["enrolments"]["student"].head(9).to_list()
    small |= {
        name: small[name].filter(pl.col("student").is_in(students))
        for name in ("enrolments", "events", "submissions")
    }
    return {name: pl.concat([tables[name], no_forum[name], small[name]]) for name in small}


@pytest.fixture(scope="module")
def monitored_school(api):
    school = School(api, build_tables())
    school.model = school.train_model(**TRAINING, test_courses=["SYN-3"])
    school.score_courses(["SYN-3", "SYN-4", "NO-FORUM", "SMALL"], publish=True)
    school.monitoring_url = f"/v1/models/{school.model}/monitoring"
    return school


def get_reports(api, model):
    return {row["course"]: row for row in api.get_items(f"/v1/models/{model}/monitoring")}


def test_only_the_course_whose_forum_stopped_logging_has_drifted(api, monitored_school):
    reports = get_reports(api, monitored_school.model)
    statuses = {course: report["status"] for course, report in reports.items()}
    assert statuses == {"NO-FORUM": "drifted", "SMALL": "ok", "SYN-3": "ok", "SYN-4": "ok"}
    assert "forum" in reports["NO-FORUM"]["drifted_features"][0]["text"]
    assert reports["SMALL"]["drift_score"] is None
    # A running course's withdrawals are not its outcomes.
    assert reports["SYN-4"]["auc"] is reports["SYN-4"]["calibration_error"] is None
    (drifted,) = api.get_items(monitored_school.monitoring_url, status="drifted")
    assert drifted["course"] == "NO-FORUM"


def test_a_finished_course_has_the_metrics_of_its_predictions(api, monitored_school):
    report = get_reports(api, monitored_school.model)["SYN-3"]
    outcomes = dict(build_tables()["enrolments"].select("student", "outcome").iter_rows())
    predictions = monitored_school.list_predictions(course="SYN-3")
    failed = [outcomes[row["student"]] == "fail" for row in predictions]
    risks = [row["risk"] for row in predictions]
    assert report["auc"] == pytest.approx(roc_auc_score(failed, risks))
    card_error = api.get(f"/v1/models/{monitored_school.model}")["metrics"]["calibration_error"]
    assert report["calibration_error"] == pytest.approx(card_error, abs=1e-4)
    assert "gender" in {gap["attribute"] for gap in report["fairness_gaps"]}


def test_outcomes_that_arrive_later_update_the_report(api):
    tables = build_tables()
    enrolments, is_training = tables["enrolments"], pl.col("course") != "SYN-3"
    unknown = enrolments.with_columns(pl.when(is_training).then(pl.col("outcome", "score")))
    school = School(api, tables | {"enrolments": unknown})
    model = school.train_model(**TRAINING)
    assert api.get(f"/v1/models/{model}/monitoring")["items"] == []
    school.score_courses(["SYN-3"], model, publish=True)
    assert get_reports(api, model)["SYN-3"]["auc"] is None

    inverted = pl.col("outcome").replace({"pass": "fail", "fail": "pass"})
    late_rows = enrolments.filter(~is_training).with_columns(inverted)
    api.upload_tables(school.dataset, {"enrolments": late_rows})
    report = get_reports(api, model)["SYN-3"]
    assert report["status"] == "degraded"
    assert report["auc"] < 0.5

    api.delete(f"/v1/models/{model}")
    assert api.http.get(f"/v1/models/{model}/monitoring").status_code == 404


def test_a_model_of_scores_resumes_after_the_timeout(api, monitored_school, monkeypatch, server):
    model = monitored_school.train_model(**TRAINING, target="score", test_courses=["SYN-3"])
    monitored_school.score_courses(["SYN-3", "SYN-4"], model, publish=False)
    monkeypatch.setattr(service, "REFRESH_TIMEOUT_SECONDS", -1)
    with server.create_context().begin_transaction() as db:
        first = service.describe_monitoring(db, get_model(db, model))
    assert (len(first.reports), first.pending_count) == (1, 1)
    reports = get_reports(api, model)
    card_rmse = api.get(f"/v1/models/{model}")["metrics"]["rmse"]
    assert reports["SYN-3"]["rmse"] == pytest.approx(card_rmse, rel=1e-4)
    assert not reports["SYN-4"]["published"]


def test_the_scheduled_job_stores_reports_for_prometheus(api, server):
    school = School(api, build_tables())
    model = school.train_model(**TRAINING)
    school.score_courses(["SYN-3", "NO-FORUM"], model, publish=True)
    context = server.create_context()
    with context.begin_transaction() as db:
        submit_monitoring_checks(db)
    # This context has no broker, and the scheduler would send the job only after a delay.
    run_next_job(context, JobRow.dataset == school.dataset, load_handler)

    def read_samples():
        with context.begin_transaction() as db:
            families = text_string_to_metric_families(render_monitoring_metrics(db).decode())
        samples = {
            (sample.name, sample.labels.get("course") or sample.labels["status"]): sample.value
            for family in families
            for sample in family.samples
            if sample.labels.get("model") == model
        }
        return ("tellwhy_monitored_courses", "pending") not in samples and samples

    samples = wait_until(read_samples, 120)
    assert samples["tellwhy_monitored_courses", "drifted"] == 1
    assert samples["tellwhy_course_drift_score", "NO-FORUM"] > 1
    assert samples["tellwhy_course_auc", "SYN-3"] == get_reports(api, model)["SYN-3"]["auc"]


def test_access_follows_the_card(api, monitored_school):
    clients = {
        200: api.with_role("researcher", monitored_school.dataset),
        403: api.with_role("integration", monitored_school.dataset),
        404: api.with_role("researcher", api.create_dataset()),
    }
    for status_code, client in clients.items():
        for suffix in ("", "?format=csv", "/chart?format=vega-lite"):
            response = client.http.get(monitored_school.monitoring_url + suffix)
            assert response.status_code == status_code


def test_the_command_prints_findings_and_saves_the_chart(server, monitored_school, tmp_path):
    model, chart = monitored_school.model, tmp_path / "chart.svg"
    output = server.run_cli("monitor", model, "--chart", chart).stdout
    assert "4 scored courses: 0 degraded, 1 drifted, 3 ok." in output
    assert "forum" in output
    assert "NO-FORUM" in chart.read_text()
    (report,) = json.loads(server.run_cli("monitor", model, "--course", "SYN-3", "--json").stdout)
    assert report["outcomes"] == report["students"]


def test_a_starter_model_has_only_an_auc(api):
    school = School(api, generate(60, finished=1, running=0, length_days=56))
    body = {"name": school.dataset, "dataset": school.dataset, "as_of_day": DAY}
    model = api.run_job("/v1/models", body | {"algorithm": "starter"})["model"]
    school.score_courses(["SYN-1"], model, publish=True)
    report = get_reports(api, model)["SYN-1"]
    assert report["auc"] > 0.5
    assert report["drift_score"] is report["calibration_error"] is report["bias"] is None
    assert report["fairness_gaps"] == []
