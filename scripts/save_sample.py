"""Saves a small synthetic installation that every later release must open. Run it on a release."""

import json
import lzma
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from tellwhy import migrations
from tellwhy.datasets.synthetic import generate
from tests.support import processes, sample_installation
from tests.support.server import TELLWHY, ApiClient, run_server

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "tests" / "stored"
DATASET, AS_OF_DAY = "learners", 20
# A training course is scored by the fold models, and the running course by the final model.
SCORED_COURSES = ["SYN-1", "SYN-5"]
RECIPE = {"dataset": DATASET, "as_of_day": AS_OF_DAY, "families": ["expert"], "max_features": 6}
GROUP = {"attribute": "parity", "group": ["odd"]}
MODEL_OPTIONS = {
    "logistic": {"algorithm": "linear"},
    "boosted": {"algorithm": "boosting"},
    "regression": {"algorithm": "linear", "target": "score"},
    "seldonian": {"fairness": {"method": "seldonian", "epsilon": 0.4, **GROUP}},
    "adversarial": {"fairness": {"method": "adversarial", **GROUP}},
}


def create_models(api: ApiClient) -> list[str]:
    """Train and score with each learner. Return the URL paths of the responses to save."""
    tables = generate(150, finished=4, running=1, length_days=56, running_day=AS_OF_DAY)
    tables["events"] = tables["events"].filter(pl.col("day") <= AS_OF_DAY).drop("time")
    parity = pl.when(pl.int_range(pl.len()) % 2 == 1).then(pl.lit("odd")).otherwise(pl.lit("even"))
    tables["enrolments"] = tables["enrolments"][:, :6].with_columns(parity=parity)
    names = ("courses", "enrolments", "events", "assessments", "submissions")
    api.post("/v1/datasets", {"name": DATASET})
    api.upload_tables(DATASET, {name: tables[name] for name in names})
    paths = []
    for name, options in MODEL_OPTIONS.items():
        api.run_job("/v1/models", {"name": name, **RECIPE, **options})
        api.run_job(f"/v1/models/{name}/scorings", {"courses": SCORED_COURSES})
        prediction = api.get_items(f"/v1/models/{name}/predictions")[0]
        paths += [f"/v1/models/{name}", f"/v1/predictions/{prediction['id']}/explanation?level=3"]
    return paths


def create_watch(api: ApiClient) -> dict[str, Any]:
    path = f"/v1/datasets/{DATASET}/courses/{SCORED_COURSES[-1]}/watch"
    result = api.run_job(path, {"like": "logistic", "first_week": 3})
    assert result["published_weeks"] == [3], result
    return api.get(path)


def submit_jobs(api: ApiClient) -> list[dict[str, Any]]:
    return [
        api.post("/v1/models/logistic/retrainings", {"name": "retrained"}),
        api.post("/v1/models/adversarial/scorings", {"courses": ["SYN-2"]}),
    ]


with TemporaryDirectory() as directory:
    with run_server(Path(directory)) as server:
        api = server.api
        responses = sample_installation.fetch_responses(
            sample_installation.build_installation(api), api
        )
        responses |= {path: api.get(path) for path in create_models(api)}
        watch = create_watch(api)
    # Without workers, the submitted jobs stay queued.
    command, port = [*TELLWHY, "serve", "--api-only"], server.settings["port"]
    with processes.ManagedProcess(
        command, lambda: processes.is_listening(port), env=server.environment
    ):
        queued_jobs = submit_jobs(api)
    backup_file = Path(directory, "backup.tar")
    server.run_cli("backup", backup_file)
    revision = migrations.get_revision(server.create_context().engine)
    sample = {
        "saved_at": queued_jobs[-1]["created_at"],
        "responses": responses,
        "watches": [watch],
        "queued_jobs": queued_jobs,
    }
    (OUTPUT_DIRECTORY / f"{revision}.tar.xz").write_bytes(lzma.compress(backup_file.read_bytes()))
    (OUTPUT_DIRECTORY / f"{revision}.json").write_text(json.dumps(sample) + "\n")
