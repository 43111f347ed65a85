"""The schema and the parser of column mappings."""

import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from tellwhy.core.errors import InvalidInputError
from tellwhy.core.schemas import RequestSchema
from tellwhy.datasets.parsing.input_files import InputFile
from tellwhy.datasets.parsing.sheets import normalise_name
from tellwhy.datasets.schemas import TableName


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_column_spec(value: Any) -> Any:
    return value if isinstance(value, dict) else {"column": value}


def _as_cell(value: Any) -> Any:
    return "" if value is None else value.strip() if isinstance(value, str) else value


# A cell's text. Null and the empty string both mean a blank cell.
CellText = Annotated[str, BeforeValidator(_as_cell)]
ColumnName = Annotated[str, AfterValidator(normalise_name), Field(min_length=1)]


class ColumnLookup(RequestSchema):
    file: str
    key: ColumnName
    value: ColumnName


class ColumnSpec(RequestSchema):
    """How to build one column. The steps run in the order of the fields."""

    column: Annotated[list[ColumnName], BeforeValidator(_as_list), Field(max_length=10)] = []
    value: CellText = ""
    pattern: str | None = Field(default=None, max_length=200)
    lookup: ColumnLookup | None = None
    values: dict[CellText, CellText] = {}


class MappingRule(RequestSchema):
    table: Literal[TableName, "gradebook", "degrees"]
    columns: dict[ColumnName, Annotated[ColumnSpec, BeforeValidator(_as_column_spec)]] = Field(
        default={}, max_length=200
    )
    # Keep the rows in which every source column has one of its listed values.
    where: dict[
        ColumnName, Annotated[list[CellText], BeforeValidator(_as_list), Field(min_length=1)]
    ] = Field(default={}, max_length=200)
    other_columns: Literal["keep", "drop"] = "drop"
    repeats: Literal["refuse", "first", "last"] = "refuse"
    # For `degrees`: the attribute within which records end together, and the years allowed.
    records_end_by: ColumnName | None = None
    years: float = Field(default=6, gt=0)


FileRules = dict[str, Annotated[list[MappingRule], BeforeValidator(_as_list)]]
ANY_FILE = ""


class _MappingLoader(yaml.BaseLoader):
    """Every value but null is text, so that `No` and `007` stay as written."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few nested anchors can expand to billions of values.
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("anchors are not supported")
        return super().compose_node(parent, index)


_MappingLoader.add_implicit_resolver("null", re.compile("^null$"), None)
_MappingLoader.add_constructor("null", lambda *_: None)


def parse_mapping(text: str | None) -> FileRules:
    """Return the rules by file name pattern. A single top-level rule has the key `ANY_FILE`."""
    if not text:
        return {}
    try:
        document = yaml.load(text.replace("\t", " "), _MappingLoader)
        is_single_rule = isinstance(document, dict) and "table" in document
        rules = {ANY_FILE: document} if is_single_rule else document
        return TypeAdapter(FileRules).validate_python(rules)
    except (yaml.YAMLError, RecursionError) as error:
        raise InvalidInputError(f"`mapping` is not YAML or JSON: {str(error)[:300]}") from error
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(part for part in first["loc"] if isinstance(part, str) and part)
        message = f"`mapping` is wrong at `{location or 'the top level'}`: {first['msg']}."
        raise InvalidInputError(message) from error


def matches_file(pattern: str, file: InputFile) -> bool:
    names = (file.name, PurePosixPath(file.name).name, file.stem, file.worksheet or file.stem)
    is_match = pattern in names or any(fnmatchcase(n.lower(), pattern.lower()) for n in names)
    return bool(pattern) and is_match


def list_column_specs(rules: FileRules) -> list[ColumnSpec]:
    """Return every column spec, and one per `where` column, which is also a source column."""
    return [
        spec
        for group in rules.values()
        for rule in group
        for spec in (*rule.columns.values(), *(ColumnSpec(column=[name]) for name in rule.where))
    ]
