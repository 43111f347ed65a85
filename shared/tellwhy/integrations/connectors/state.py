"""What a connector has read so far, and which of it the dataset still holds."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import select

from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.orm import Import
from tellwhy.datasets.store.views import DatasetView


class CourseState(BaseModel):
    course: str | None = None  # its id in the dataset; None until it has a student
    fingerprint: str | None = None
    table_digests: dict[str, str] = Field(default_factory=dict)
    tables_read_at: datetime | None = None
    cursor_key: str | None = None  # a key of `SyncState.cursors`; None requests all events
    synced_at: datetime | None = None
    was_watched: bool = False  # so that a watch that a user has stopped is not started again
    problems_key: str | None = None  # a key of `SyncState.problems`


class SyncState(BaseModel):
    """Values that many courses share are stored once, under a digest."""

    courses: dict[str, CourseState] = Field(default_factory=dict)  # by the platform's id
    cursors: dict[str, dict[str, Any]] = Field(default_factory=dict)
    problems: dict[str, list[str]] = Field(default_factory=dict)
    source_state: dict[str, Any] = Field(default_factory=dict)
    version: int = 0  # of the dataset, after the last sync
    import_id: str | None = None  # of the last sync that changed the dataset

    def drop_unused_values(self) -> None:
        cursor_keys = {course.cursor_key for course in self.courses.values()}
        problems_keys = {course.problems_key for course in self.courses.values()}
        self.cursors = {key: self.cursors[key] for key in self.cursors if key in cursor_keys}
        self.problems = {key: self.problems[key] for key in self.problems if key in problems_keys}


def load_valid_state(db: DatabaseSession, view: DatasetView, stored: dict[str, Any]) -> SyncState:
    """Return `stored` without the cursors and fingerprints that other writers have invalidated.

    Those are an undo of the last sync, the removal of a course, and an import into one.
    """
    state = SyncState(**stored)
    if state.version == view.pin.version:
        return state
    last_import = select(Import.id).where(Import.id == state.import_id)
    was_undone = state.import_id is not None and db.scalar(last_import) is None
    modified = {
        partition
        for partition, files in view.table_store.files.items()
        if any(file.added > state.version for file in files)
    }
    modified_courses = {course for _, course in modified}
    for course_state in state.courses.values():
        course = course_state.course
        is_missing = course is not None and course not in view.course_rows
        if was_undone or is_missing or course in modified_courses:
            course_state.fingerprint, course_state.table_digests = None, {}
        if was_undone or is_missing or ("events", course) in modified:
            course_state.cursor_key = None
        if is_missing:
            course_state.was_watched = False
    if was_undone:
        state.import_id = None
    return state
