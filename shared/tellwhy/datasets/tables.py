"""The canonical table schemas. Every reader produces them, so later code is source-independent."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

Tables = dict[str, pl.DataFrame]

TEXT, INTEGER, NUMBER = pl.String(), pl.Int32(), pl.Float64()


@dataclass(frozen=True)
class TableSchema:
    """A table's canonical columns. All are always present, and null if the source lacks them."""

    required: Mapping[str, pl.DataType]
    optional: Mapping[str, pl.DataType]
    key: tuple[str, ...]

    @property
    def schema(self) -> dict[str, pl.DataType]:
        return {**self.required, **self.optional}

    def list_extra_columns(self, frame: pl.DataFrame) -> list[str]:
        """Return the user-defined columns of `frame`: student attributes or event measures."""
        return [column for column in frame.columns if column not in self.schema]

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return `frame` with all canonical columns, typed and in order, then the extra ones."""
        canonical_columns = [
            (pl.col(name) if name in frame.columns else pl.lit(None)).cast(dtype).alias(name)
            for name, dtype in self.schema.items()
        ]
        return frame.with_columns(canonical_columns).select(
            *self.schema, *self.list_extra_columns(frame)
        )

    def create_empty(self) -> pl.DataFrame:
        return self._empty_frame.clone()

    @cached_property
    def _empty_frame(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.schema)


TABLES = {
    "students": TableSchema(
        {"student": TEXT},
        {"name": TEXT, "email": TEXT, "outcome": TEXT, "outcome_term": TEXT},
        key=("student",),
    ),
    "aliases": TableSchema(
        {"student": TEXT, "kind": TEXT, "value": TEXT}, {}, key=("kind", "value")
    ),
    "courses": TableSchema(
        {"course": TEXT},
        {"starts_on": pl.Date(), "length_days": INTEGER, "timezone": TEXT},
        key=("course",),
    ),
    "enrolments": TableSchema(
        {"course": TEXT, "student": TEXT},
        {"joined_day": INTEGER, "left_day": INTEGER, "outcome": TEXT, "score": NUMBER},
        key=("course", "student"),
    ),
    # Identical events are separate clicks, so there is no key. Stored rows have a day and a count.
    "events": TableSchema(
        {"course": TEXT, "student": TEXT, "activity": TEXT},
        {"day": INTEGER, "time": pl.Datetime("us", "UTC"), "resource": TEXT, "count": INTEGER},
        key=(),
    ),
    "assessments": TableSchema(
        {"course": TEXT, "assessment": TEXT},
        {"kind": TEXT, "due_day": INTEGER, "weight": NUMBER},
        key=("course", "assessment"),
    ),
    "submissions": TableSchema(
        {"course": TEXT, "student": TEXT, "assessment": TEXT, "submitted_day": INTEGER},
        {"score": NUMBER, "graded_day": INTEGER},
        key=("course", "student", "assessment"),
    ),
    "terms": TableSchema(
        {"student": TEXT, "term": TEXT, "gpa": NUMBER, "credits": NUMBER},
        {"programme": TEXT},
        key=("student", "term"),
    ),
    "grades": TableSchema(
        {"student": TEXT, "term": TEXT, "course": TEXT, "level": NUMBER, "grade": TEXT},
        {},
        key=("student", "term", "course"),
    ),
    "advisees": TableSchema({"advisor": TEXT, "student": TEXT}, {}, key=("advisor", "student")),
    # A student's own due day. Null means that the work is not set for them, or that it is excused.
    "extensions": TableSchema(
        {"course": TEXT, "student": TEXT, "assessment": TEXT},
        {"due_day": INTEGER},
        key=("course", "student", "assessment"),
    ),
    "groups": TableSchema(
        {"course": TEXT, "group": TEXT, "student": TEXT}, {}, key=("course", "group", "student")
    ),
    # `teacher` is `kind:value` or a lowercase email address. A null `group` is the whole course.
    "teachers": TableSchema(
        {"course": TEXT, "teacher": TEXT}, {"group": TEXT}, key=("course", "teacher", "group")
    ),
}
