"""Generated files match the code, and the docs' links and commands exist."""

import pkgutil
import re
import shlex

import pytest
import typer.main

from scripts.generate import FILES, ROOT
from tellwhy_api.cli import commands
from tellwhy_api.cli.main import SECTIONS, app

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


@pytest.mark.parametrize("name", FILES)
def test_a_generated_file_is_up_to_date(name):
    assert (ROOT / name).read_text() == FILES[name](), "run `make generate`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist_and_commands_parse(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    code = "".join(text.split("```")[1::2]).replace("\\\n", " ")
    for line in re.findall(r"^tellwhy .*", code, re.MULTILINE):
        arguments = shlex.split(line.split(" | ")[0], comments=True)[1:]
        command = typer.main.get_command(app)
        while arguments and arguments[0] in getattr(command, "commands", ()):
            command = command.commands[arguments.pop(0)]
        assert not hasattr(command, "commands") or not arguments or arguments[0].startswith("-"), (
            line
        )
        options = {
            name
            for parameter in command.params
            for name in parameter.opts + parameter.secondary_opts
        }
        used = {text.partition("=")[0] for text in arguments if text.startswith("--")}
        assert used <= options | {"--help"}, line


def test_every_command_module_has_a_help_section():
    modules = {module.name for module in pkgutil.iter_modules(commands.__path__)}
    assert modules == {module for section in SECTIONS.values() for module in section}
