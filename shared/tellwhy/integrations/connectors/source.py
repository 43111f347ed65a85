"""The interface that a learning platform implements. It uses only the platform's own ids.

A sync opens one source, and calls `list_courses`, `compute_fingerprints`, `read_tables` and
`read_events` in that order. It maps the ids to the dataset's, and commits everything at once.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import date
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, Protocol

from tellwhy.core.errors import TellwhyError

if TYPE_CHECKING:
    import polars as pl

SourceKind = Literal["moodle", "canvas"]
Cursor = Mapping[str, Any]
"""A JSON object that marks the events already read. It holds no student data."""
ProgressCallback = Callable[[float], None]
"""Takes the completed fraction of the current call, and raises if the job was cancelled."""

SOURCE_PATHS: dict[SourceKind, str] = {
    "moodle": "tellwhy.integrations.connectors.moodle.source:open_source",
    "canvas": "tellwhy.integrations.connectors.canvas.source:open_source",
}


class SourceError(TellwhyError):
    """The platform cannot be read. The message names the fix, and no secret or student."""

    status = 422


@dataclass(frozen=True, kw_only=True)
class SourceSettings:
    kind: SourceKind
    url: str = field(repr=False)  # a database URL includes the password
    token: str | None = field(default=None, repr=False)
    table_prefix: str = "mdl_"
    account_id: str | None = None
    timezone: str | None = None  # for courses that have none
    pass_mark: float | None = None  # a percentage, for courses that define none
    withdrawn_states: Sequence[str] | None = None  # Canvas enrolment states
    # The last committed `SourceTables.state`. It is empty at first, and after `url` has changed.
    state: Mapping[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, kw_only=True)
class SourceCourse:
    id: str  # stable across renames
    name: str  # the course's id in the dataset, when it is first synced
    starts_on: date | None
    length_days: int | None
    timezone: str
    url: str | None = None  # the address that live events use


@dataclass(frozen=True)
class SourceTables:
    """Every row of the requested courses. Stored rows that are absent here are deleted.

    `tables` has `students`, `enrolments`, `assessments`, `submissions`, `extensions`, `groups`,
    `teachers` and optionally `aliases`, with canonical columns and unique keys. `course` is a
    `SourceCourse.id` and `student` is the platform's user id, as text or integers. `students` may
    add `institution_id`. `enrolments` may add `is_left_day_estimated`: where it is true, a stored
    `left_day` takes precedence. It may also add `is_history_unavailable`: where that is true, the
    student's stored rows are kept, and a student without a stored enrolment is omitted.
    """

    tables: Mapping[str, pl.DataFrame]
    # Why a course could not be read, by course id. It keeps its stored rows and its cursor.
    failures: Mapping[str, str] = field(default_factory=dict)
    # Conditions that an admin should fix, but that leave the rows correct.
    problems: Sequence[str] = ()
    # A JSON object without student data, for the next sync. None keeps the stored one.
    state: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class EventBatch:
    """Events of any number of courses, with `course`, `student`, `activity` and `time` (UTC).

    `resource` and `count` are optional. Events of users who are not students are discarded.
    """

    events: pl.DataFrame
    # The cursor after this batch. The last one that is not None is stored.
    cursor: Cursor | None = None
    # Whether earlier syncs may have read these rows. If so, stored counts are subtracted.
    may_repeat: bool = False
    failures: Mapping[str, str] = field(default_factory=dict)


class Source(Protocol):
    """One session with a platform. Any method may raise `SourceError`, which fails the sync."""

    def check_access(self) -> None:
        """Test the connection and every permission that a sync needs."""

    def list_courses(self) -> Sequence[SourceCourse]:
        """Return all courses, finished ones too."""

    def compute_fingerprints(self, courses: Sequence[SourceCourse]) -> Mapping[str, str]:
        """Return a value per course id that changes whenever `read_tables` would.

        A course without one is read at every sync.
        """

    def read_tables(
        self, courses: Sequence[SourceCourse], report_progress: ProgressCallback
    ) -> SourceTables:
        """Read all tables but `events`. `courses` is never empty."""

    def read_events(
        self,
        courses: Sequence[SourceCourse],
        cursor: Cursor | None,
        report_progress: ProgressCallback,
    ) -> Iterator[EventBatch]:
        """Yield the events after `cursor`, or all events if it is None, in bounded batches.

        It is called once per distinct cursor. Return equal cursors from all calls of one session,
        so that the next sync needs only one call.
        """


def open_source(settings: SourceSettings) -> AbstractContextManager[Source]:
    source: AbstractContextManager[Source] = resolve_name(SOURCE_PATHS[settings.kind])(settings)
    return source
