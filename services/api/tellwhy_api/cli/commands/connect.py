"""Commands that connect a dataset to Moodle or Canvas."""

import os
import sys
from typing import Annotated, Any
from urllib.parse import quote

import typer

from tellwhy.core.errors import InvalidInputError
from tellwhy_api.cli.client import ApiError, Client, build_url_path, drop_unset_options
from tellwhy_api.cli.commands.imports import print_report
from tellwhy_api.cli.output import JsonOption, print_json, print_table, print_text

commands = typer.Typer()
connect = typer.Typer(help="Keep a dataset in sync with Moodle or Canvas.", no_args_is_help=True)
commands.add_typer(connect, name="connect")
CONNECTORS_PATH = "/v1/datasets/{}/connectors"
CONNECTOR_PATH = CONNECTORS_PATH + "/{}"
SECRET_VARIABLE = "TELLWHY_CONNECTOR_SECRET"


@connect.command("add")
def add_connector(
    dataset: str,
    url: Annotated[
        str, typer.Argument(help="Moodle's postgresql:// or mysql:// database, or the Canvas site.")
    ],
    name: Annotated[str | None, typer.Option(show_default="moodle or canvas")] = None,
    timezone: Annotated[str | None, typer.Option(help="For courses without one.")] = None,
    course: Annotated[
        list[str] | None, typer.Option(help="A course's name, or a pattern with *; repeatable.")
    ] = None,
    pass_mark: Annotated[
        float | None, typer.Option(help="A percentage, for courses that define none.")
    ] = None,
    every_minutes: Annotated[float | None, typer.Option(show_default="60")] = None,
    watch: Annotated[bool, typer.Option(help="Watch every running course.")] = True,
    table_prefix: Annotated[str | None, typer.Option(help="Moodle.", show_default="mdl_")] = None,
    account_id: Annotated[str | None, typer.Option(help="The Canvas account.")] = None,
    withdrawn_state: Annotated[
        list[str] | None, typer.Option(help="A Canvas state that means a withdrawal; repeatable.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Test the connection and list its courses.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Connect a platform, creating the dataset if needed, and run the first sync.

    The password or token is read from TELLWHY_CONNECTOR_SECRET, or from a prompt.
    """
    body = _build_credentials(url) | drop_unset_options(
        {
            "timezone": timezone,
            "courses": course,
            "pass_mark": pass_mark,
            "every_minutes": every_minutes,
            "watch": watch,
            "table_prefix": table_prefix,
            "account_id": account_id,
            "withdrawn_states": withdrawn_state,
        }
    )
    client = Client.from_environment()
    courses = client.post("/v1/connection-checks", body)["courses"]
    if dry_run:
        print_table(courses, ["name", "starts_on", "length_days", "timezone"], as_json)
        return print_text("This was a dry run: nothing has changed.", error=as_json)
    try:
        client.post("/v1/datasets", {"name": dataset})
    except ApiError as error:
        if error.status != 409:
            raise
    name = name or body["kind"]
    client.request("PUT", build_url_path(CONNECTOR_PATH, dataset, name), json=body)
    return sync_connectors(dataset, name, as_json=as_json)


def _build_credentials(url: str) -> dict[str, Any]:
    """Return `kind`, and `url` and `token` with the secret."""
    scheme, _, address = url.partition("://")
    if scheme in ("https", "http"):
        if not (token := _read_secret("Canvas access token")):
            raise InvalidInputError(f"Set {SECRET_VARIABLE} to the Canvas access token.")
        return {"kind": "canvas", "url": url, "token": token}
    user, _, host = address.rpartition("@")
    if user and ":" not in user and (password := _read_secret("Database password")):
        url = f"{scheme}://{user}:{quote(password, safe='')}@{host}"
    return {"kind": "moodle", "url": url}


def _read_secret(prompt: str) -> str:
    if SECRET_VARIABLE in os.environ or not sys.stdin.isatty():
        return os.getenv(SECRET_VARIABLE, "")
    return str(typer.prompt(prompt, default="", hide_input=True, show_default=False, err=True))


@connect.command("sync")
def sync_connectors(
    dataset: str,
    name: Annotated[str | None, typer.Argument(help="All connectors if omitted.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what would change, and change nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Sync now, without waiting for the schedule."""
    client = Client.from_environment()
    connectors = [] if name else client.get_items(build_url_path(CONNECTORS_PATH, dataset))
    if not (names := [name] if name else [connector["name"] for connector in connectors]):
        raise InvalidInputError(f"Dataset {dataset} has no connector. Run `tellwhy connect add`.")
    for connector in names:
        path = build_url_path(CONNECTOR_PATH + "/syncs", dataset, connector)
        report = client.wait_for_job(client.post(path, {"dry_run": dry_run}), connector)
        (print_json if as_json else print_report)(report)


@connect.command("list")
def list_connectors(dataset: str, as_json: JsonOption = False) -> None:
    """Show a dataset's connectors, their last successful sync and their problems."""
    connectors = Client.from_environment().get_items(build_url_path(CONNECTORS_PATH, dataset))
    print_table(connectors, ["name", "url", "succeeded_at", "due_at", "problems"], as_json)


@connect.command("delete")
def delete_connector(dataset: str, name: str) -> None:
    """Delete a connector and its credentials. The synced data stays."""
    Client.from_environment().delete(build_url_path(CONNECTOR_PATH, dataset, name))
    print_text(f"Connector {name} is deleted.")
