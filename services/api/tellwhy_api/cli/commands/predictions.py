"""Commands that score courses and read predictions."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tellwhy.core.errors import InvalidInputError, NotFoundError
from tellwhy.predictions.priority import format_priority
from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, print_json, print_record, print_table, print_text

commands = typer.Typer()
CourseOption = Annotated[str | None, typer.Option(help="Only this course.")]
RISK_SORT = "-risk,score"
LIST_PARAMS = {"sort": RISK_SORT, "with_reasons": True, "voice": "they"}


def print_predictions(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        row["top_reason"] = row["reasons"][0]["text"] if row["reasons"] else None
        if not row["calibrated"]:
            row["risk"], row["priority"] = None, row["priority"] and format_priority(row)
    fields = ("risk", "score", "priority")
    estimates = [field for field in fields if any(row[field] is not None for row in rows)]
    print_table(rows, ["id", "course", "student", *estimates, "at_risk", "top_reason"])


def print_explanation(explanation: dict[str, Any]) -> None:
    print_text("Student {student} in {course}, by model {model}\n{text}".format_map(explanation))
    for heading, field in (("Why", "reasons"), ("What could help", "suggestions")):
        if items := explanation.get(field):
            print_text("\n".join([f"\n{heading}:", *(f"  - {item['text']}" for item in items)]))


@commands.command("predict")
def score_courses(
    model: str,
    courses: list[str],
    publish: Annotated[
        bool | None,
        typer.Option(
            "--publish/--trial",
            help="Whether to publish the predictions.",
            show_default="if it beats its baseline and replaces no other model",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Predict and explain every student in some courses."""
    client, url = Client.from_environment(), build_url_path("/v1/models/{}", model)
    body = drop_unset_options({"courses": courses, "publish": publish})
    result = client.wait_for_job(client.post(f"{url}/scorings", body), "Scoring")
    if as_json:
        return print_json(result)
    print_table(result["scorings"], ["course", "students", "at_risk", "published"])
    for note in {scoring["note"] for scoring in result["scorings"]} - {None}:
        print_text(note)
    for scoring in result["scorings"]:
        if scoring["data_note"]:
            print_text(f"{scoring['course']}: {scoring['data_note']}")
    print_text("\nMost at risk:" if result["calibrated"] else "\nHighest priority:")
    page = client.get(f"{url}/predictions", course=courses, limit=5, **LIST_PARAMS)
    return print_predictions(page["items"])


@commands.command("predictions")
def list_predictions(
    model: Annotated[str | None, typer.Argument(help="A model, for its latest ones.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Or a dataset, for the published.")] = None,
    course: CourseOption = None,
    top: Annotated[int, typer.Option(help="How many rows to print.")] = 20,
    out: Annotated[Path | None, typer.Option(help="Save all as .csv, .xlsx or .parquet.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List stored predictions with their reasons, the most at risk first."""
    if bool(model) == bool(dataset):
        raise InvalidInputError("Give either MODEL, or `--dataset` for the published predictions.")
    client = Client.from_environment()
    collection = "models" if model else "datasets"
    url = build_url_path("/v1/{}/{}/predictions", collection, model or dataset or "")
    params = {"course": course, **LIST_PARAMS}
    if out:
        client.download(url, out, **params)
    elif as_json:
        print_json(client.get_items(url, **params))
    else:
        page = client.get(url, limit=top, **params)
        print_predictions(page["items"])
        print_text(f"{len(page['items'])} of {page['total']:,}.")


@commands.command("explain")
def explain_prediction(
    model: Annotated[str, typer.Argument(help="A model, or alone, a prediction's id.")],
    student: Annotated[str | None, typer.Argument()] = None,
    course: CourseOption = None,
    level: Annotated[int, typer.Option(min=1, max=3)] = 3,
    chart: Annotated[Path | None, typer.Option(help="Save the chart as .svg or .png.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Explain a student's prediction, with reasons and suggestions."""
    client = Client.from_environment()
    id = model if student is None else find_prediction_id(client, model, student, course)
    url = build_url_path("/v1/predictions/{}/explanation", id)
    params = {"level": level, "voice": "they"}
    explanation = client.get(url, **params)
    if chart:
        client.download(url, chart, **params)
    if as_json:
        return print_json(explanation)
    print_explanation(explanation)
    print_text()
    if level == 1:
        print_record(explanation["about_model"])
    elif level == 2:
        print_table(explanation["importances"][:10], ["description", "importance"])
    else:
        columns = ["description", "value", "typical", "contribution"]
        print_table(explanation["contributions"][:10], columns)
    return None


def find_prediction_id(client: Client, model: str, student: str, course: str | None) -> str:
    url = build_url_path("/v1/models/{}/predictions", model)
    rows = client.get_items(url, student=student, course=course)
    if not rows:
        raise NotFoundError(f"Model {model!r} has not scored {student!r}. Run `tellwhy predict`.")
    if len(rows) > 1:
        courses = ", ".join(row["course"] for row in rows)
        raise InvalidInputError(f"Student {student!r} is in {courses}. Set `--course`.")
    return str(rows[0]["id"])


@commands.command("agreement")
def compare_models(model: str, other: str, as_json: JsonOption = False) -> None:
    """Compare two models' predictions for the courses that both have scored."""
    url = build_url_path("/v1/models/{}/agreement/{}", model, other)
    rows = Client.from_environment().get_items(url)
    columns = ["course", "students", "both_at_risk", "only_this", "only_other", "kappa"]
    print_table(rows, [*columns, "rank_correlation"], as_json)


@commands.command("outlook")
def create_outlook_link(
    dataset: str,
    student: str,
    hours: Annotated[int, typer.Option(min=1, max=24, help="How long the link works.")] = 24,
    as_json: JsonOption = False,
) -> None:
    """Print a private link to one student's own outlook."""
    client, url = Client.from_environment(), build_url_path("/v1/datasets/{}", dataset)
    sharing = client.get(f"{url}/sharing")
    if not sharing["students"]:
        raise InvalidInputError(f"Sharing is off. Run `tellwhy share {dataset} --on`.")
    if not client.get_items(f"{url}/predictions", student=student, course=sharing["courses"]):
        raise NotFoundError(f"Student {student!r} has no published prediction in a shared course.")
    params = {"dataset": dataset, "student": student, "seconds": hours * 3600}
    token = client.post("/v1/tokens", params)
    print_json(token) if as_json else print_text(token["link"])


@commands.command("share")
def set_sharing(
    dataset: str,
    students: Annotated[bool, typer.Option("--on/--off")],
    course: Annotated[list[str] | None, typer.Option(help="Only this course; repeatable.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn students' access to their own published outlook on or off."""
    body = drop_unset_options({"students": students, "courses": course})
    url = build_url_path("/v1/datasets/{}/sharing", dataset)
    print_record(Client.from_environment().request("PUT", url, json=body).json(), as_json)
