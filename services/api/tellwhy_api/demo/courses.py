"""Imports the courses, trains a model, and explains its predictions."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tellwhy.core.errors import InvalidInputError
from tellwhy_api.cli.client import build_url_path
from tellwhy_api.cli.commands.imports import import_paths
from tellwhy_api.cli.commands.predictions import RISK_SORT, print_explanation
from tellwhy_api.cli.output import print_text
from tellwhy_api.demo.state import Demo


def import_courses(demo: Demo) -> None:
    client, url = demo.client, build_url_path("/v1/datasets/{}", demo.dataset)
    if not client.get_items("/v1/datasets", name=demo.dataset):
        client.post("/v1/datasets", {"name": demo.dataset})
    if not client.get_items(f"{url}/courses"):
        with TemporaryDirectory() as directory:
            source = demo.source or _write_synthetic_tables(Path(directory))
            import_paths(client, demo.dataset, [source])

    courses = client.get_items(f"{url}/courses")
    finished = [course["course"] for course in courses if course["finished"]]
    # OULAD names a course after its year; the synthetic ones are in order.
    test_courses = [name for name in finished if "-2014" in name] if demo.source else finished[-1:]
    if not test_courses or test_courses == finished:
        raise InvalidInputError(
            f"{demo.source} is not the OULAD download, with 2013 and 2014 courses."
        )
    demo.test_courses = test_courses
    kind = "OULAD" if demo.source else "synthetic"
    enrolments = sum(course["students"] for course in courses)
    print_text(f"Imported {len(courses)} {kind} courses, with {enrolments:,} enrolments.")


def train_and_score(demo: Demo) -> None:
    client, url = demo.client, build_url_path("/v1/models/{}", demo.model)
    if not client.get_items("/v1/models", name=demo.model):
        request = {"name": demo.model, "dataset": demo.dataset, "as_of_day": demo.as_of_day}
        job = client.post("/v1/models", request | {"test_courses": demo.test_courses})
        client.wait_for_job(job, "Training")
    if not client.get(f"{url}/predictions", limit=1)["total"]:
        job = client.post(f"{url}/scorings", {"courses": demo.test_courses, "publish": True})
        client.wait_for_job(job, "Scoring")

    card = client.get(url)
    low, high = card["intervals"]["auc"]
    print_text(
        f"\nA model as of day {demo.as_of_day}, with {len(card['features'])} features: "
        f"AUC {card['metrics']['auc']:.3f} (95% interval {low:.3f} to {high:.3f}).\n"
        f"{card['evaluation']['description']}"
    )
    flagged = client.get(f"{url}/predictions", at_risk=True, limit=1)["total"]
    # The median flagged student is more representative than the first.
    page = client.get(f"{url}/predictions", sort=RISK_SORT, offset=flagged // 2, limit=1)
    print_text(
        f"\n{page['total']:,} predictions are stored with their reasons; {flagged:,} are at risk."
    )
    explanation_url = f"/v1/predictions/{page['items'][0]['id']}/explanation"
    print_explanation(client.get(explanation_url, level=3, voice="they"))
    demo.links["The model's card"] = build_url_path("/models/{}", demo.model)


def _write_synthetic_tables(directory: Path) -> Path:
    from tellwhy.datasets.synthetic import PROFILE, generate

    (directory / "profile.json").write_text(PROFILE.model_dump_json())
    for name, frame in generate().items():
        frame.write_parquet(directory / f"{name}.parquet")
    return directory
