"""Writes the generated files. A test fails when one is out of date."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typer.main

from tellwhy.core.context import AppContext
from tellwhy.core.settings import Settings
from tellwhy_api.app import create_app
from tellwhy_api.cli.main import app

ROOT = Path(__file__).parents[1]
NOTE = "`make generate` writes this page from the code."


def render_openapi() -> str:
    with TemporaryDirectory() as directory:
        settings = Settings(data=Path(directory), database_url=None, storage_url=None)
        return json.dumps(create_app(AppContext(settings)).openapi(), indent=1) + "\n"


def render_settings() -> str:
    def render_row(name: str, field: Any) -> str:
        unset = field.default_factory or field.default is None
        default = "" if unset else f"`{json.dumps(field.default, default=str).strip(chr(34))}`"
        return f"| `TELLWHY_{name.upper()}` | {default} | {field.description} |\n"

    return (
        f"# Settings\n\nThe server and its workers read these from the environment. {NOTE}\n\n"
        "| Variable | Default | Meaning |\n|---|---|---|\n"
        + "".join(render_row(name, field) for name, field in Settings.model_fields.items())
        + "\n`TELLWHY_SECRETS` names a directory in which a file, called like a variable, gives its"
        " value.\n"
    )


def _render_sections(command: Any, command_line: str) -> Iterator[str]:
    subcommands = getattr(command, "commands", {})
    if not subcommands or command.invoke_without_command:
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        usage = [p.name.upper() if p.required else f"[{p.name.upper()}]" for p in arguments]
        yield f"### {' '.join([command_line, *usage])}\n\n{command.help}\n\n"
        documented = [p for p in command.params if getattr(p, "help", None) and p.name != "as_json"]
        for parameter in documented:
            name = "/".join(parameter.opts + parameter.secondary_opts)
            required = " (required)" * (parameter.required and parameter not in arguments)
            label = name.upper() if parameter in arguments else name
            yield f"- `{label}`{required}: {parameter.help}\n"
        yield "\n" * bool(documented)
    for name in subcommands:
        yield from _render_sections(subcommands[name], f"{command_line} {name}")


def _render_chapters() -> Iterator[str]:
    for heading, commands in typer.main.get_group(app).group_by_heading().items():
        yield f"## {heading}\n\n"
        for name, command in commands.items():
            yield from _render_sections(command, f"tellwhy {name}")


def render_commands() -> str:
    return (
        f"# Commands\n\n{NOTE}\n\n"
        "Most commands call the API, and take `--json`. They find the server last started by this"
        " user,\nor the one whose directory `TELLWHY_DATA` names. For any other, set"
        " `TELLWHY_URL` and `TELLWHY_KEY`.\n\n" + "".join(_render_chapters()).rstrip()
    ) + "\n"


FILES = {
    "openapi/openapi.json": render_openapi,
    "docs/settings.md": render_settings,
    "docs/commands.md": render_commands,
}

if __name__ == "__main__":
    for name, render in FILES.items():
        (ROOT / name).write_text(render())
