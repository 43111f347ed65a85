"""Options of the commands that access an installation directly, without its API."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tellwhy.core.errors import InvalidInputError
from tellwhy_api.cli.client import drop_unset_options

if TYPE_CHECKING:
    from tellwhy.core.settings import Settings

DataOption = Annotated[
    Path | None, typer.Option(help="The data directory.", show_default="./tellwhy-data")
]
PortOption = Annotated[int | None, typer.Option(help="Listen port.", show_default="8000")]
HostOption = Annotated[str | None, typer.Option(help="Listen address.", show_default="127.0.0.1")]


def load_settings(**options: Any) -> Settings:
    from pydantic import ValidationError
    from pydantic_settings import SettingsError

    from tellwhy.core.settings import Settings

    try:
        return Settings(**drop_unset_options(options))
    except ValidationError as error:
        cause = error.errors()[0]
        raise InvalidInputError(
            f"TELLWHY_{str(cause['loc'][0]).upper()}: {cause['msg']}."
        ) from None
    except SettingsError:  # only a list is read as JSON
        raise InvalidInputError(
            'TELLWHY_CORS_ORIGINS must be a JSON list, such as ["https://lms.example.edu"].'
        ) from None
