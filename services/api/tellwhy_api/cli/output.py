"""Command output. User-supplied text is never interpreted as markup or control codes."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
YesOption = Annotated[bool, typer.Option("--yes", help="Skip the confirmation prompt.")]
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_text(text: str = "", error: bool = False) -> None:
    typer.echo(_CONTROL_CHARACTERS.sub("?", text), err=error)


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def format_cell(value: Any) -> str:
    match value:
        case None:
            return "–"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:,.3f}" if value % 1 else f"{value:,.0f}"
        case list():
            return ", ".join(map(format_cell, value))
        case dict():
            return ", ".join(f"{name}: {format_cell(item)}" for name, item in value.items())
    return _CONTROL_CHARACTERS.sub("?", str(value))


def print_table(
    rows: Sequence[dict[str, Any]], columns: Sequence[str], as_json: bool = False
) -> None:
    """Print `columns` of `rows` as a table, or the complete rows as JSON."""
    if as_json:
        return print_json(rows)
    if not rows:
        return print_text("None.")
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        numeric = any(type(row.get(column)) in (int, float) for row in rows)
        heading = Text(column.replace("_", " "))
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(format_cell(row.get(column))) for column in columns))
    return Console(width=None if sys.stdout.isatty() else 160).print(table)


def print_record(record: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        return print_json(record)
    width = max(map(len, record), default=0)
    lines = (f"{key.replace('_', ' '):{width}}  {format_cell(record[key])}" for key in record)
    return print_text("\n".join(lines))


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[str, float], None]]:
    """Yield a callback that takes the stage and completed fraction. No output without a TTY."""
    if not sys.stderr.isatty():
        yield lambda stage, fraction: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    stage_column = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), stage_column)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task, prefix = bar.add_task(label, total=1), f"{label}: " if label else ""
        yield lambda stage, fraction: bar.update(
            task, description=format_cell(prefix + stage), completed=fraction
        )
