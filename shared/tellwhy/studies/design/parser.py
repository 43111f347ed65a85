"""Parsing of a study file and its task table."""

import re
from pathlib import Path
from typing import Any

import yaml

from tellwhy.core.errors import InvalidInputError

RESERVED_COLUMNS = ("task", "truth", "advice", "condition", "text", "facts", "options")
EXPLANATION_PREFIXES = {"importance": "importances", "contribution": "contributions"}


def parse_yaml(text: str | bytes, name: str) -> Any:
    """Parse YAML or JSON. Only `true` and `false` are booleans, since `no` may be an answer."""
    try:
        return yaml.load(text, _StudyLoader)
    except yaml.YAMLError as error:
        raise InvalidInputError(f"{name} is not valid YAML: {error}") from None


def parse_value(text: str, name: str) -> Any:
    """Parse one command-line setting. Text is kept verbatim, with any `#`, `:` or line break."""
    if text.startswith(("[", "{")) or re.fullmatch(
        r"true|false|null|-?[\d.]+", text, re.IGNORECASE
    ):
        return parse_yaml(text, name)
    return text


class _StudyLoader(yaml.SafeLoader):
    pass


def _construct_boolean(loader: _StudyLoader, node: yaml.ScalarNode) -> bool | str:
    text = node.value.lower()
    return text == "true" if text in ("true", "false") else node.value


def _construct_integer(loader: _StudyLoader, node: yaml.ScalarNode) -> int | str:
    """Keep `0123` and `12:30` as strings, which YAML 1.1 would parse as 83 and 750."""
    return int(node.value) if re.fullmatch(r"0|-?[1-9]\d*", node.value) else node.value


_StudyLoader.add_constructor("tag:yaml.org,2002:bool", _construct_boolean)
_StudyLoader.add_constructor("tag:yaml.org,2002:int", _construct_integer)
_StudyLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_study_file(file: Path) -> dict[str, Any]:
    settings = parse_yaml(file.read_bytes(), file.name)
    if not isinstance(settings, dict):
        raise InvalidInputError(
            f"{file.name} must be a mapping of settings, such as `protocol: trust`."
        )
    if isinstance(table := settings.get("task_table"), str):
        settings["task_table"] = read_task_table(file.parent / table)
    return settings


def read_task_table(file: Path) -> list[dict[str, Any]]:
    """Read the tasks. An unreserved column is a feature, `importance: X` or `contribution: X`."""
    from tellwhy.datasets.parsing.sheets import read_sheet

    sheet = read_sheet(file, file.name, expected_columns=RESERVED_COLUMNS)
    sheet.require_columns("task", "truth")
    rows: list[dict[str, Any]] = [{} for _ in range(sheet.frame.height)]
    for column, header in sheet.headers.items():
        prefix, _, feature = header.partition(":")
        field = EXPLANATION_PREFIXES.get(prefix.strip().lower()) if feature else None
        if column in RESERVED_COLUMNS:
            values = sheet.read_text(column, required=column in ("task", "truth"))
        else:
            values = sheet.read_numbers(column) if field else sheet.read_inferred(column)
        for row, value in zip(rows, values, strict=True):
            if value is None:
                continue
            if column == "options":
                row[column] = [option.strip() for option in value.split("|")]
            elif column in RESERVED_COLUMNS:
                row[column] = value
            else:
                name = (feature if field else header).strip()
                row.setdefault(field or "features", {})[name] = value
    return rows
