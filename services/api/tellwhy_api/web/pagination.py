"""Filtering, sorting, pagination and export of lists from SQL, a data frame or memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import orjson
from fastapi import Depends, Query, Request
from pydantic import Field, TypeAdapter, ValidationError
from sqlalchemy import JSON, Select, func, select

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.schemas import ResponseSchema
from tellwhy_api.web.responses import TableFormat, build_table_response

if TYPE_CHECKING:
    import polars as pl


class Page[Item](ResponseSchema):
    items: list[Item]
    total: int = Field(description="The number of matching items on all pages")
    next: str | None = Field(description="The path of the next page, if there is one")


@dataclass(frozen=True)
class Paginator:
    """Any query parameter that the route does not declare filters on the column of that name."""

    request: Request
    limit: int
    offset: int
    sort: str | None
    format: Literal["json"] | TableFormat

    def paginate_query(
        self, db: DatabaseSession, statement: Select[*tuple[Any, ...]], item: Callable[..., Any]
    ) -> Any:
        """Paginate a SELECT of one entity or of labelled columns, with a total ORDER BY.

        `item` is the `ResponseSchema` of a row, or a function that converts a row to one.
        """
        convert = getattr(item, "model_validate", item)
        fields = getattr(item, "model_fields", statement.selected_columns.keys())
        columns = {
            name: column
            for name, column in statement.selected_columns.items()
            if name in fields and not isinstance(column.type, JSON)
        }
        for name, texts in self._parse_filters(columns).items():
            dtype = getattr(columns[name].type, "impl_instance", columns[name].type).python_type
            statement = statement.where(columns[name].in_(_parse_filter_values(name, texts, dtype)))
        if order := self._parse_sort_keys(columns):
            keys = [
                (columns[n].desc() if descending else columns[n].asc()).nulls_last()
                for n, descending in order
            ]
            statement = statement.order_by(None).order_by(*keys, *statement._order_by_clauses)

        def fetch_items(query: Select[*tuple[Any, ...]]) -> list[Any]:
            return [convert(row[0] if len(row) == 1 else row) for row in db.execute(query)]

        if self.format != "json":
            return self._build_download(_to_frame(fetch_items(statement), fields))
        total = db.scalar(select(func.count()).select_from(statement.order_by(None).subquery()))
        return self._build_page(
            fetch_items(statement.limit(self.limit).offset(self.offset)), total or 0
        )

    def paginate_frame(self, frame: pl.DataFrame | pl.LazyFrame) -> Any:
        import polars as pl

        rows = frame.lazy()
        schema = {
            name: dtype for name, dtype in rows.collect_schema().items() if not dtype.is_nested()
        }
        for name, texts in self._parse_filters(schema).items():
            dtype = schema[name].to_python()
            values = _parse_filter_values(name, texts, str if dtype is type(None) else dtype)
            rows = rows.filter(pl.any_horizontal(pl.col(name) == value for value in values))
        if order := self._parse_sort_keys(schema):
            names, descending = zip(*order, strict=True)
            rows = rows.sort(names, descending=descending, nulls_last=True, maintain_order=True)
        if self.format != "json":
            return self._build_download(rows.collect())
        total = rows.select(pl.len()).collect().item()
        page = rows.slice(self.offset, self.limit).collect().fill_nan(None)
        return self._build_page(page.to_dicts(), total)

    def paginate_items(self, items: Sequence[Any]) -> Any:
        """Paginate pydantic models or dicts that are already in memory."""
        if not items and self.format == "json":
            return self._build_page([], 0)
        frame = _to_frame(items, ())
        if self.format != "json":
            return self.paginate_frame(frame)
        page = self.paginate_frame(frame.with_row_index("_index"))
        return page | {"items": [items[row["_index"]] for row in page["items"]]}

    def _parse_filters(self, columns: Iterable[str]) -> dict[str, list[str]]:
        declared = _list_declared_parameters(self.request.scope["route"].dependant)
        parameters = self.request.query_params
        return {
            _validate_column(name, columns, "filter"): parameters.getlist(name)
            for name in parameters
            if name not in declared
        }

    def _parse_sort_keys(self, columns: Iterable[str]) -> list[tuple[str, bool]]:
        keys = self.sort.split(",") if self.sort else []
        return list(
            {
                _validate_column(k.removeprefix("-"), columns, "sort"): k[:1] == "-" for k in keys
            }.items()
        )

    def _build_page(self, items: list[Any], total: int) -> dict[str, Any]:
        next_offset = self.offset + self.limit
        query = self.request.url.include_query_params(offset=next_offset).query
        next_path = f"{self.request.scope['raw_path'].decode('latin-1')}?{query}"
        return {"items": items, "total": total, "next": next_path if next_offset < total else None}

    def _build_download(self, frame: pl.DataFrame) -> Any:
        assert self.format != "json"
        return build_table_response(frame, self.format, self.request.url.path.rsplit("/", 1)[-1])


def _to_frame(items: Sequence[Any], columns: Iterable[str]) -> pl.DataFrame:
    import polars as pl

    def encode_nested(value: Any) -> Any:
        return orjson.dumps(value).decode() if isinstance(value, dict | list | tuple) else value

    records = TypeAdapter(list[Any]).dump_python(list(items))
    rows = [{name: encode_nested(value) for name, value in record.items()} for record in records]
    if not rows:
        return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    return pl.DataFrame(rows, infer_schema_length=None, strict=False)


def _list_declared_parameters(dependant: Any) -> set[str]:
    names = {parameter.alias for parameter in dependant.query_params}
    return names.union(*map(_list_declared_parameters, dependant.dependencies))


def _validate_column(name: str, columns: Iterable[str], action: str) -> str:
    if name not in columns:
        choices = ", ".join(column for column in columns if not column.startswith("_"))
        raise InvalidInputError(f"Cannot {action} by {name!r}. Use one of: {choices}.")
    return name


def _parse_filter_values(name: str, texts: list[str], dtype: type) -> list[Any]:
    bounded: Any = Annotated[int, Field(ge=-(2**31), lt=2**31)] if dtype is int else dtype
    try:
        return [TypeAdapter(bounded).validate_strings(text) for text in texts]
    except ValidationError as error:
        raise InvalidInputError(f"The filter `{name}`: {error.errors()[0]['msg']}.") from None


async def _create_paginator(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=100_000, description="Page size")] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31, description="Items to skip")] = 0,
    sort: Annotated[
        str | None, Query(description="Comma-separated fields; `-field` is descending")
    ] = None,
    format: Annotated[
        Literal["json", "csv", "xlsx", "parquet"], Query(description="A file contains all pages")
    ] = "json",
) -> Paginator:
    return Paginator(request, limit, offset, sort, format)


Listing = Annotated[Paginator, Depends(_create_paginator)]
