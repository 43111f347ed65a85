from typing import Annotated

import typer

from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, print_json, print_record, print_table, print_text

commands = typer.Typer()
keys = typer.Typer(help="List, create, rotate and revoke keys.")
commands.add_typer(keys, name="keys")


@keys.callback(invoke_without_command=True)
def list_keys(context: typer.Context, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand is None:
        columns = ["id", "name", "role", "dataset", "courses", "advisor"]
        print_table(Client.from_environment().get_items("/v1/keys"), columns, as_json)


@keys.command("create")
def create_key(
    name: str,
    role: Annotated[str, typer.Option(help="admin, researcher, integration or advisor.")],
    dataset: Annotated[str | None, typer.Option(help="The key's dataset.")] = None,
    course: Annotated[list[str] | None, typer.Option(help="Only this course; repeatable.")] = None,
    advisor: Annotated[str | None, typer.Option(help="The advisor's id in `advisees`.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a key, and print its secret once."""
    scope = drop_unset_options({"dataset": dataset, "courses": course, "advisor": advisor})
    key = Client.from_environment().post("/v1/keys", {"name": name, "role": role, **scope})
    print_record(key, as_json)


@keys.command("rotate")
def rotate_key(id: str, as_json: JsonOption = False) -> None:
    """Replace a key's secret."""
    print_record(Client.from_environment().post(build_url_path("/v1/keys/{}/rotate", id)), as_json)


@keys.command("revoke")
def revoke_key(id: str) -> None:
    """Revoke a key, with its tokens and sessions."""
    Client.from_environment().delete(build_url_path("/v1/keys/{}", id))
    print_text("The key is revoked.")


@commands.command("link")
def print_sign_in_link(as_json: JsonOption = False) -> None:
    """Print a single-use sign-in link."""
    response = Client.from_environment().post("/v1/sign-in-links")
    print_json(response) if as_json else print_text(response["link"])
