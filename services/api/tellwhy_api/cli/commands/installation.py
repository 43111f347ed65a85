from pathlib import Path
from typing import Annotated

import typer

from tellwhy.core.errors import InvalidInputError
from tellwhy_api.cli.client import iter_registered_servers
from tellwhy_api.cli.options import DataOption, load_settings
from tellwhy_api.cli.output import print_text

commands = typer.Typer()


@commands.command("backup")
def backup_installation(
    file: Path,
    data: Annotated[
        Path | None,
        typer.Option(help="The data directory; by default ./tellwhy-data, or the last server's."),
    ] = None,
) -> None:
    """Back up the whole installation to one file. The server may be running."""
    from tellwhy.core.context import AppContext
    from tellwhy.privacy.backup import create_backup

    settings = load_settings(data=data)
    if not (data or settings.data.exists()):
        server = next(iter_registered_servers(), {})
        settings = load_settings(data=server.get("data"))
    if not (settings.data.exists() or settings.database_url):
        raise InvalidInputError(f"There is no installation in {settings.data}. Set `--data`.")
    create_backup(AppContext(settings), file)
    print_text(f"Backed up {settings.data} to {file}.")
    print_text("It holds student records: keep it as safe as the server.")


@commands.command("restore")
def restore_installation(file: Path, data: DataOption = None) -> None:
    """Restore a backup into an empty installation, on SQLite or PostgreSQL."""
    from tellwhy.core.context import AppContext
    from tellwhy.privacy.backup import restore_backup

    restore_backup(AppContext(load_settings(data=data)), file)
    print_text("Restored. Start the server.")


@commands.command("migrate")
def migrate_database(data: DataOption = None) -> None:
    """Run pending migrations. `serve` also does this at start-up."""
    from tellwhy.core.context import AppContext
    from tellwhy_api import server

    server.prepare_installation(AppContext(load_settings(data=data)))
    print_text("The database is up to date.")
