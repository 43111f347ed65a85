"""Formatting of percentage columns and paragraphs."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from tellwhy_api.cli.output import print_text

MAX_LINE_WIDTH = 100


def format_percent_columns(rows: Sequence[dict[str, Any]], *columns: str) -> list[dict[str, Any]]:
    """Return `rows` with `columns` formatted as right-aligned percentages."""
    return [
        row | {name: f"{row[name]:4.0%}" for name in columns if row[name] is not None}
        for row in rows
    ]


def print_paragraphs(paragraphs: Iterable[str]) -> None:
    """Print `paragraphs` wrapped on a terminal, or one per line in a pipe."""
    width = min(shutil.get_terminal_size().columns, MAX_LINE_WIDTH)
    if sys.stdout.isatty():
        paragraphs = [textwrap.fill(paragraph, width) for paragraph in paragraphs]
    print_text("\n\n".join(paragraphs))
