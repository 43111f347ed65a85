"""Commands that register LTI platforms."""

from typing import Annotated

import typer

from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, print_json, print_record, print_table, print_text

commands = typer.Typer()
lti = typer.Typer(help="Register the platforms that launch tellwhy.", no_args_is_help=True)
commands.add_typer(lti, name="lti")
PLATFORM_PATH = "/v1/lti/platforms/{}"
LINKS_PATH = "/v1/lti/registration-links"
ConnectorOption = Annotated[
    str | None, typer.Option(help="The connector that syncs the platform's site.")
]
IdentifyByOption = Annotated[
    list[str] | None,
    typer.Option(help="Also trust moodle, email, subject or sourcedid. Repeatable."),
]
WholeCourseOption = Annotated[
    bool | None,
    typer.Option(
        "--whole-course-access/--no-whole-course-access",
        help="Show every instructor the whole class, where no teachers are synced or imported.",
    ),
]


@lti.command("register")
def register_platform(
    name: Annotated[str, typer.Argument(help="The dataset; with FILE, the platform's name.")],
    file: Annotated[
        typer.FileBinaryRead | None, typer.Argument(help="A manual registration, as JSON.")
    ] = None,
    connector: ConnectorOption = None,
    identify_by: IdentifyByOption = None,
    whole_course_access: WholeCourseOption = None,
    hours: Annotated[int | None, typer.Option(help="The URL's lifetime; 24 by default.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a single-use URL that registers tellwhy in a platform, or register it from FILE."""
    options = drop_unset_options(
        {
            "connector": connector,
            "identify_by": identify_by,
            "whole_course_access": whole_course_access,
            "hours": hours,
        }
    )
    if file is not None and options:
        raise typer.BadParameter(f"FILE cannot be combined with: {', '.join(options)}.")
    client = Client.from_environment()
    if file is not None:
        body = {"content": file.read(), "headers": {"Content-Type": "application/json"}}
        response = client.request("PUT", build_url_path(PLATFORM_PATH, name), **body)
        return print_record(response.json(), as_json)
    link = client.post(LINKS_PATH, {"dataset": name, **options})
    if as_json:
        return print_json(link)
    print_text(link["url"])
    return print_text(
        f"Give this URL only to the platform's administrator. It works once, until "
        f"{link['expires_at'][:16].replace('T', ' ')} UTC.\n"
        "  Moodle: Site administration > Plugins > External tool > Manage tools > Add LTI "
        "Advantage, then Activate\n"
        "  Canvas: Admin > Developer Keys > + LTI Registration, then enable and install the app",
        error=True,
    )


@lti.command("update")
def update_platform(
    name: str,
    connector: ConnectorOption = None,
    identify_by: IdentifyByOption = None,
    whole_course_access: WholeCourseOption = None,
    deployment: Annotated[
        list[str] | None, typer.Option(help="Add a deployment id. Repeatable.")
    ] = None,
    context: Annotated[
        list[str] | None, typer.Option(help="Map a context, as CONTEXT_ID=COURSE. Repeatable.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Change some of a platform's options."""
    if any("=" not in pair for pair in context or ()):
        raise typer.BadParameter("Expected CONTEXT_ID=COURSE.", param_hint="--context")
    client, path = Client.from_environment(), build_url_path(PLATFORM_PATH, name)
    platform = client.get(path)
    changes = {
        "connector": connector,
        "identify_by": identify_by,
        "whole_course_access": whole_course_access,
        "deployments": deployment and sorted({*platform["deployments"], *deployment}),
        "courses": context and platform["courses"] | dict(pair.split("=", 1) for pair in context),
    }
    print_record(client.request("PATCH", path, json=drop_unset_options(changes)).json(), as_json)


@lti.command("links")
def list_links(as_json: JsonOption = False) -> None:
    """Show the registration URLs that can still be used, without their secrets."""
    columns = ["id", "dataset", "connector", "created_by", "expires_at"]
    print_table(Client.from_environment().get_items(LINKS_PATH), columns, as_json)


@lti.command("revoke")
def revoke_link(link_id: str) -> None:
    """Revoke a registration URL."""
    Client.from_environment().delete(build_url_path(LINKS_PATH + "/{}", link_id))
    print_text("The registration URL is revoked.")


@lti.command("list")
def list_platforms(as_json: JsonOption = False) -> None:
    """Show the registered platforms."""
    columns = ["name", "dataset", "issuer", "client_id", "deployments", "connector", "courses"]
    print_table(Client.from_environment().get_items("/v1/lti/platforms"), columns, as_json)


@lti.command("delete")
def delete_platform(name: str) -> None:
    """Delete a platform's registration, so that its launches are rejected."""
    Client.from_environment().delete(build_url_path(PLATFORM_PATH, name))
    print_text("The platform is no longer registered.")
