"""Request and response schemas for datasets, imports and live events."""

import unicodedata
from collections.abc import Iterable
from datetime import date, datetime
from functools import cache, partial
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, model_validator

from tellwhy.core.schemas import Name, RequestSchema, ResponseSchema
from tellwhy.datasets.profile import Profile

TableName = Literal[
    "students",
    "aliases",
    "courses",
    "enrolments",
    "events",
    "assessments",
    "submissions",
    "terms",
    "grades",
    "advisees",
    "extensions",
    "groups",
    "teachers",
]
MAX_BATCH_SIZE = 50_000
MAX_MEASURES = 50
MAX_DAY = 36_500
MAX_COUNT = 1_000_000


@cache
def load_time_zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}


def _validate_time_zone(name: str) -> str:
    if name.lower() not in load_time_zones():
        raise ValueError("must be an IANA time zone name, such as Europe/Dublin")
    return load_time_zones()[name.lower()]


Text = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=500, pattern=r"^[^\x00]*$"),
    AfterValidator(partial(unicodedata.normalize, "NFC")),
]
LetterGrade = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Ea-e][+-]?$")]
CalendarDate = Annotated[date, Field(ge=date(1970, 1, 1), lt=date(2200, 1, 1))]


class DatasetRequest(RequestSchema):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "uni"}]})

    name: Name


class DatasetResponse(ResponseSchema):
    name: str
    profile: Profile
    created_at: datetime


class ImportOptions(RequestSchema):
    """Import settings that the files do not specify."""

    course: Text | None = Field(default=None, description="The course id, for files without one")
    starts_on: CalendarDate | None = Field(default=None, description="The course's first day")
    ends_on: CalendarDate | None = Field(default=None, description="The course's last day")
    timezone: Annotated[Text, AfterValidator(_validate_time_zone)] | None = Field(
        default=None, description="The zone of the course, and of times that name none; else UTC"
    )
    outcome_column: Text | None = Field(
        default=None, description="The gradebook's column with the final score"
    )
    pass_mark: float | LetterGrade | None = Field(
        default=None, description="The lowest score or letter grade that passes"
    )
    missing_score: Literal["fail", "unknown"] | None = Field(
        default=None,
        description="The outcome of a student with no final score; by default `fail` in a"
        " gradebook, and `unknown` in `enrolments`",
    )
    accept_current_score: bool | None = Field(
        default=None,
        description="Use Canvas's `Current Score` although `Final Score` gives other outcomes",
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="How to read dates such as 05/04/26"
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark, for numbers such as 1,234"
    )
    mapping: str | None = Field(
        default=None, max_length=100_000, description="A column mapping, as YAML or JSON"
    )
    dry_run: bool = Field(default=False, description="Report what would change, and change nothing")


class ImportedFile(ResponseSchema):
    name: str
    source: str = Field(description="The detected format")
    rows: int


class TableChanges(ResponseSchema):
    added: int = 0
    updated: int = 0
    unchanged: int = Field(default=0, description="Rows that the dataset already held")


class ImportNote(ResponseSchema):
    action: Literal["skipped", "merged", "held", "missing", "note"]
    reason: str
    file: str | None = None
    rows: int | None = None


class ImportReport(ResponseSchema):
    """What an import read, changed, merged and skipped, and why."""

    id: str | None = Field(default=None, description="The import's id, if it changed anything")
    dry_run: bool = False
    files: list[ImportedFile] = []
    tables: dict[str, TableChanges] = {}
    courses: list[str] = Field(default=[], description="The affected courses")
    outcomes: dict[Literal["pass", "fail"], int] = {}
    notes: list[ImportNote] = []
    namesakes: list[str] = Field(default=[], description="Names that more than one person has")
    not_enrolled: list[str] = Field(
        default=[], description="Names in the files that match no enrolled student"
    )

    def add_not_enrolled(self, names: Iterable[str | None]) -> None:
        self.not_enrolled = sorted({*self.not_enrolled, *filter(None, names)})


class ImportResponse(ResponseSchema):
    id: str
    version: int
    created_at: datetime
    report: ImportReport


class CourseSummary(ResponseSchema):
    course: str
    starts_on: date | None
    length_days: int | None
    timezone: str | None
    students: int = Field(description="The number of current and former enrolments")
    has_roster: bool
    finished: bool = Field(
        description="Past its end or, with no known end, inactive and with every outcome known"
    )
    complete_day: int | None = Field(
        description="Yesterday, as a day of the course; with no start date, its last event's day"
    )
    last_event_day: int | None
    last_event_at: datetime | None
    updated_at: datetime | None = Field(description="When its data last arrived")


class LiveEvent(RequestSchema):
    """A row of the `events` table. Any further field is a numeric measure."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)
    __pydantic_extra__: dict[str, float | None]

    id: Text | None = Field(default=None, description="Unique in the dataset; makes retries safe")
    course: Text
    student: Text = Field(description="A student's id, or an alias such as `moodle:17`")
    activity: Text
    day: int | None = Field(default=None, ge=-MAX_DAY, le=MAX_DAY)
    time: datetime | None = Field(default=None, description="In the course's zone, if it has none")
    resource: Text | None = None
    count: int | None = Field(default=1, ge=1, le=MAX_COUNT)

    @model_validator(mode="after")
    def validate_date(self) -> LiveEvent:
        if self.day is None and self.time is None:
            raise ValueError("an event needs a `day` or a `time`")
        if self.time and not 1970 <= self.time.year < 2200:
            raise ValueError("`time` must be between 1970 and 2200")
        return self


class EventBatch(RequestSchema):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "events": [
                        {
                            "id": "e-1",
                            "course": "CS101-2026",
                            "student": "s001",
                            "activity": "forum",
                            "time": "2026-09-17T21:40:58Z",
                        }
                    ]
                }
            ]
        }
    )

    events: list[LiveEvent] = Field(max_length=MAX_BATCH_SIZE)


class EventBatchResult(ResponseSchema):
    accepted: int = Field(description="New events, now on disk; held ones are among them")
    repeated: int = Field(description="Events that had been received before")
    held: int = Field(description="New events that wait for their student or course to be known")
    erased: int = Field(description="Events that were dropped because their student was erased")


class RowBatch(RequestSchema):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"rows": [{"course": "CS101-2026", "student": "s001", "outcome": "pass"}]}]
        }
    )

    rows: list[Annotated[dict[Text, str | int | float | None], Field(max_length=200)]] = Field(
        min_length=1,
        max_length=MAX_BATCH_SIZE,
        description="An omitted field keeps its value, and null clears it",
    )


class PendingEvents(ResponseSchema):
    course: str | None
    student: str = Field(description="The identifier, as logged")
    name: str | None
    events: int
    reason: str


class ActivityCount(ResponseSchema):
    activity: str = Field(description="As logged")
    common: str = Field(description="Its name in features and sentences")
    events: int


TextMapping = Annotated[dict[Text, Text | None], Field(max_length=5_000)]


class ProfileUpdate(RequestSchema):
    """Dictionaries are merged into the profile's, and a null entry removes one."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"activities": {"panopto": "video"}, "words": {"forum": "the class board"}}
            ]
        }
    )

    activities: TextMapping | None = None
    words: TextMapping | None = None
    sentences: TextMapping | None = None
    usable_attributes: list[Text] | None = Field(default=None, max_length=500)
    clock: Literal["day", "action"] | None = None
    fit_to_show: bool | None = Field(default=None, description="Only an admin may set it")
    synthetic: bool | None = Field(default=None, description="Only an admin may set it")

    def apply_to(self, profile: dict[str, Any]) -> dict[str, Any]:
        changed = dict(profile)
        for field, value in self.model_dump(exclude_none=True).items():
            if isinstance(value, dict):
                value = {k: v for k, v in (changed.get(field, {}) | value).items() if v is not None}
            changed[field] = value
        return changed
