"""Data from earlier releases opens, scores the same, and resumes its jobs and watches."""

from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from tellwhy.core.context import AppContext
from tellwhy.core.settings import Settings
from tellwhy.privacy.backup import restore_backup
from tests.support.clock import set_clock
from tests.support.models.stored_samples import (
    REVISIONS,
    extract_sample,
    get_backup_path,
    read_sample_description,
)
from tests.support.processes import wait_until
from tests.support.server import run_server

# The server's clock starts this long after the sample was saved, whatever the system date.
DELAYS = {"upgraded": timedelta(hours=7), "restored": timedelta(days=400)}
CASES = [*((revision, "upgraded") for revision in REVISIONS), ("0002", "restored")]


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def sample(request, tmp_path_factory):
    (revision, method), directory = request.param, tmp_path_factory.mktemp("sample")
    if method == "restored":
        restore_backup(AppContext(Settings(data=directory / "data")), get_backup_path(revision))
    else:
        extract_sample(revision, directory / "data")
    description, offset_file = read_sample_description(revision), directory / "clock"
    set_clock(offset_file, datetime.fromisoformat(description["saved_at"]) + DELAYS[method])
    with run_server(directory, clock_offset_file=offset_file) as server:
        yield SimpleNamespace(api=server.api, method=method, **description)


def is_superset(actual, expected):
    """A response may gain fields, and may not lose or change any."""
    if isinstance(expected, dict):
        if "fact" in expected:  # a reason or a suggestion, whose sentences are rendered on reading
            expected = {name: expected[name] for name in expected.keys() - {"fact", "text"}}
        return all(
            name in actual and is_superset(actual[name], expected[name]) for name in expected
        )
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_superset, actual, expected, strict=True))
    return actual == expected


def read_outputs(api, model, course):
    """Return every prediction of the course, and the first one's contributions."""
    rows = api.get_items(f"/v1/models/{model}/predictions", course=course)
    first = min(rows, key=lambda row: row["student"])
    explanation = api.get(f"/v1/predictions/{first['id']}/explanation", level=3)
    return {
        (row["student"], field): row[field]
        for row in rows
        for field in ("risk", "score", "at_risk", "out_of_fold")
    } | {item["name"]: item["contribution"] for item in explanation["contributions"]}


def test_responses_are_unchanged(sample):
    responses = sample.responses.items()
    assert [path for path, saved in responses if not is_superset(sample.api.get(path), saved)] == []


def test_queued_jobs_and_watches_resume(sample):
    api = sample.api
    for job in sample.queued_jobs:
        assert job["state"] == "queued"
        result = api.wait_for_job(job)
        if job["kind"] == "models.train":
            assert result["metrics"].keys() == api.get("/v1/models/logistic")["metrics"].keys()
        else:
            assert result["predictions"] > 100
    for saved in sample.watches:
        path = f"/v1/datasets/{saved['dataset']}/courses/{saved['course']}/watch"
        wait_until(lambda path=path, saved=saved: api.get(path)["job"] != saved["job"])
        result = api.wait_for_job(api.get(f"/v1/jobs/{api.get(path)['job']}"))
        assert result["problems"] == []
        # After 400 days, the course has ended.
        assert result["published_weeks"] == ([3] if sample.method == "upgraded" else [])
        assert api.get(path)["options"] == saved["options"]


def test_stored_scorings_are_monitored(sample):
    api = sample.api
    for path in (path for path in sample.responses if path.startswith("/v1/models/")):
        courses = {row["course"] for row in api.get_items(f"{path}/predictions")}
        reports = api.get_items(f"{path}/monitoring")
        assert {row["course"] for row in reports if row["drift_score"] is not None} == courses


def test_stored_models_score_the_same(sample):
    api = sample.api
    cards = [saved for path, saved in sample.responses.items() if path.startswith("/v1/models/")]
    assert cards
    for name in (card["name"] for card in cards):
        rows = api.get_items(f"/v1/models/{name}/predictions")
        courses = sorted({row["course"] for row in rows})
        expected = {course: read_outputs(api, name, course) for course in courses}
        api.run_job(f"/v1/models/{name}/scorings", {"courses": courses, "publish": False})
        for course in courses:
            assert read_outputs(api, name, course) == pytest.approx(expected[course], abs=1e-6)
