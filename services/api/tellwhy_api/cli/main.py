import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tellwhy.core.errors import TellwhyError
from tellwhy_api.cli.output import print_text

# The modules of `commands/` under each heading of `--help`, in workflow order.
SECTIONS = {
    "Start": ["demo", "serve"],
    "Bring data in": ["connect", "imports", "datasets"],
    "Train and check models": ["models", "monitoring", "features", "fairness"],
    "Predict and explain": ["predictions", "watch", "lti"],
    "Advise and hint": ["advising", "tutor"],
    "Run studies": ["study", "analysis"],
    "Operate": ["keys", "jobs", "privacy", "installation"],
}


class SectionedGroup(TyperGroup):
    def group_by_heading(self) -> dict[str, dict[str, Any]]:
        sections: dict[str, dict[str, Any]] = {heading: {} for heading in SECTIONS}
        for heading, modules in SECTIONS.items():
            for module in modules:
                names = typer.main.get_group(_load_commands(module)).commands
                sections[heading] |= {name: self.commands[name] for name in names}
        return sections

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, commands in self.group_by_heading().items():
            with formatter.section(heading):
                summaries = {name: commands[name].get_short_help_str(200) for name in commands}
                formatter.write_dl([(f"{name:11}", text) for name, text in summaries.items()])


def _load_commands(module: str) -> typer.Typer:
    return import_module(f"tellwhy_api.cli.commands.{module}").commands


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print_text(f"tellwhy {version('tellwhy')}")
        raise typer.Exit


app = typer.Typer(
    name="tellwhy",
    cls=SectionedGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for modules in SECTIONS.values():
    for module in modules:
        app.add_typer(_load_commands(module))


@app.callback()
def handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Early warnings that people can understand. Start with `tellwhy demo`."""


def main() -> None:
    try:
        app()
    except (TellwhyError, OSError) as error:
        print_text(f"Error: {error}", error=True)
        sys.exit(1)
