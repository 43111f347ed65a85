from typing import Annotated

import typer

from tellwhy_api.cli.client import Client
from tellwhy_api.cli.options import DataOption, HostOption, PortOption, load_settings
from tellwhy_api.cli.output import print_text

commands = typer.Typer()


@commands.command("serve")
def run_server(
    data: DataOption = None,
    port: PortOption = None,
    host: HostOption = None,
    api_only: Annotated[
        bool, typer.Option("--api-only", help="Leave migrations and workers to other processes.")
    ] = False,
) -> None:
    """Run the API and its workers until Ctrl-C."""
    from tellwhy_api import server

    settings = load_settings(data=data, port=port, host=host)

    def print_banner(url: str) -> bool:
        Client(url, None).get("/health/live")
        print_text(f"tellwhy is serving at {url}, with its data in {settings.data}")
        if not api_only:
            print_text("`tellwhy link` prints a link that signs you in. Ctrl-C stops the server.")
        return True

    server.run_server(settings, print_banner, api_only=api_only)
