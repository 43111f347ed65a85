"""Commands that keep running courses scored."""

from typing import Annotated, Any

import typer

from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, format_cell, print_json, print_table, print_text

commands = typer.Typer()
watch = typer.Typer(help="Keep running courses scored, week by week.", no_args_is_help=True)
commands.add_typer(watch, name="watch")
WATCH_PATH = "/v1/datasets/{}/courses/{}/watch"


@watch.command("start")
def start_watches(
    dataset: str,
    courses: list[str],
    like: Annotated[str | None, typer.Option(help="A model whose recipe to copy.")] = None,
    train: Annotated[list[str] | None, typer.Option(help="A past course; repeatable.")] = None,
    family: Annotated[list[str] | None, typer.Option(help="A feature family; repeatable.")] = None,
    first_week: Annotated[int | None, typer.Option(show_default="2")] = None,
    every_minutes: Annotated[float | None, typer.Option(show_default="60")] = None,
    as_json: JsonOption = False,
) -> None:
    """Watch running courses, and publish their weeks so far."""
    options = {"like": like, "train_courses": train, "families": family}
    body = drop_unset_options(options | {"first_week": first_week, "every_minutes": every_minutes})
    client = Client.from_environment()
    results = []
    for course in courses:
        job = client.post(build_url_path(WATCH_PATH, dataset, course), body)
        results.append(client.wait_for_job(job, course))
        if not as_json:
            print_check(results[-1])
    if as_json:
        print_json(results)


def print_check(result: dict[str, Any]) -> None:
    weeks = format_cell(result["published_weeks"]) or "none"
    print_text(f"{result['course']} is under watch. Weeks just published: {weeks}.")
    if break_weeks := result["break_weeks"]:
        print_text(f"Skipped as a break, with almost no events: {format_cell(break_weeks)}.")
    for problem in result["problems"]:
        print_text(problem)


@watch.command("list")
def list_watches(dataset: str, as_json: JsonOption = False) -> None:
    """Show a dataset's watches, and why any week is not published."""
    client = Client.from_environment()
    watches = client.get_items(build_url_path("/v1/datasets/{}/watches", dataset))
    print_table(watches, ["course", "checked_at", "due_at", "problems"], as_json)


@watch.command("stop")
def stop_watch(dataset: str, course: str) -> None:
    """Stop watching a course. Its published predictions stay published."""
    Client.from_environment().delete(build_url_path(WATCH_PATH, dataset, course))
    print_text(f"{course} is no longer under watch.")
