from pathlib import Path
from typing import Annotated

import typer

from tellwhy.core.errors import InvalidInputError
from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, YesOption, print_record, print_table, print_text

commands = typer.Typer()
datasets = typer.Typer(help="List, create and delete datasets.")
commands.add_typer(datasets, name="datasets")

Pairs = list[str] | None


@datasets.callback(invoke_without_command=True)
def list_datasets(context: typer.Context, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand is None:
        print_table(
            Client.from_environment().get_items("/v1/datasets"), ["name", "created_at"], as_json
        )


@datasets.command("create")
def create_dataset(name: str, as_json: JsonOption = False) -> None:
    """Create an empty dataset."""
    dataset = Client.from_environment().post("/v1/datasets", {"name": name})
    print_table([dataset], ["name", "created_at"], as_json)


@datasets.command("delete")
def delete_dataset(name: str, yes: YesOption = False) -> None:
    """Delete a dataset and all data derived from it."""
    if yes or typer.confirm(f"Delete {name} with its models, studies and keys?", abort=True):
        Client.from_environment().delete(build_url_path("/v1/datasets/{}", name))
        print_text("The dataset is deleted.")


@commands.command("courses")
def list_courses(dataset: str, as_json: JsonOption = False) -> None:
    """List a dataset's courses."""
    columns = ["course", "starts_on", "length_days", "students", "finished", "last_event_day"]
    print_table(
        Client.from_environment().get_items(build_url_path("/v1/datasets/{}/courses", dataset)),
        columns,
        as_json,
    )


@commands.command("table")
def show_table(
    dataset: str,
    name: Annotated[str, typer.Argument(help="students, enrolments, events, ...")],
    course: Annotated[list[str] | None, typer.Option(help="Only this course; repeatable.")] = None,
    limit: Annotated[int, typer.Option(help="How many rows to print.")] = 20,
    output: Annotated[Path | None, typer.Option(help="Save it all: .csv, .xlsx, .parquet.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print the start of a canonical table, or save the whole of it."""
    client, url = (
        Client.from_environment(),
        build_url_path("/v1/datasets/{}/tables/{}", dataset, name),
    )
    if output:
        client.download(url, output, course=course)
        return
    page = client.get(url, course=course, limit=limit)
    print_table(page["items"], list(next(iter(page["items"]), [])), as_json)
    if not as_json and page["next"]:
        print_text(f"{limit:,} of {page['total']:,} rows.")


@commands.command("held")
def list_pending_events(dataset: str, as_json: JsonOption = False) -> None:
    """List the events that do not count yet, with the reason."""
    rows = Client.from_environment().get_items(build_url_path("/v1/datasets/{}/held", dataset))
    print_table(rows, ["course", "student", "name", "events", "reason"], as_json)


@commands.command("activities")
def list_activities(dataset: str, as_json: JsonOption = False) -> None:
    """List a dataset's activities, with their names in the common vocabulary."""
    rows = Client.from_environment().get_items(
        build_url_path("/v1/datasets/{}/activities", dataset)
    )
    print_table(rows, ["activity", "common", "events"], as_json)


@commands.command("profile")
def show_profile(
    dataset: str,
    activity: Annotated[Pairs, typer.Option(help="LOGGED=COMMON; repeatable.")] = None,
    word: Annotated[Pairs, typer.Option(help="NAME=what sentences call it; repeatable.")] = None,
    usable: Annotated[Pairs, typer.Option(help="Each attribute that models may use.")] = None,
    fit_to_show: Annotated[bool | None, typer.Option(help="Whether studies may show it.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a dataset's profile, after any changes. `NAME=` removes an entry."""
    client, url = Client.from_environment(), build_url_path("/v1/datasets/{}/profile", dataset)
    change = {"activities": _parse_entries(activity), "words": _parse_entries(word)}
    change = drop_unset_options(change | {"usable_attributes": usable, "fit_to_show": fit_to_show})
    if change:
        client.request("PATCH", url, json=change)
    print_record(client.get(url), as_json)


def _parse_entries(pairs: Pairs) -> dict[str, str | None] | None:
    if any("=" not in pair for pair in pairs or []):
        raise InvalidInputError(f"Each entry must be NAME=VALUE, but got {pairs}.")
    parts = (pair.partition("=") for pair in pairs or [])
    return {name: value or None for name, _, value in parts} or None
