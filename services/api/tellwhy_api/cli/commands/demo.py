"""The command that runs the demo."""

from pathlib import Path
from typing import Annotated

import typer

from tellwhy_api.cli.client import Client
from tellwhy_api.cli.options import DataOption, HostOption, PortOption, load_settings
from tellwhy_api.cli.output import print_text

commands = typer.Typer()


@commands.command("demo")
def run_demo(
    path: Annotated[
        Path | None,
        typer.Argument(exists=True, help="The OULAD download; synthetic courses without it."),
    ] = None,
    data: DataOption = None,
    port: PortOption = None,
    host: HostOption = None,
    exit: Annotated[bool, typer.Option("--exit", help="Stop when it is done.")] = False,
) -> None:
    """Run the whole workflow on example courses, and keep serving the results."""
    from tellwhy_api import server
    from tellwhy_api.demo import driver

    # With `--exit`, only the demo connects to the server, so any free port works.
    settings = load_settings(data=data, host=host, port=0 if exit and port is None else port)

    def run_steps(url: str) -> bool:
        client = Client(url, server.load_admin_key(settings))
        links = driver.run_steps(client, path).links
        if exit:
            print_text(f"\nTo look at the results: tellwhy serve --data {settings.data}")
            return False
        print_text("\nWhere to look:")
        for label, page_path in (links | {"The API reference": "/docs"}).items():
            print_text(f"  {label}: {url}{page_path}")
        print_text("\nReady. Sign in here, and the first page leads to all of it:")
        print_text(f"  {client.post('/v1/sign-in-links')['link']}")
        print_text("The link works once; `tellwhy link` prints another. Ctrl-C stops the server.")
        return True

    server.run_server(settings, run_steps)
