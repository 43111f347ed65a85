"""The response schema of a student export."""

from typing import Any

from pydantic import Field

from tellwhy.core.schemas import ResponseSchema


class StudentExport(ResponseSchema):
    student: str
    tables: dict[str, list[dict[str, Any]]] = Field(description="Their rows, by table")
