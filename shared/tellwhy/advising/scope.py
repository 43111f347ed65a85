"""The students and courses of a dataset that a caller may read, and their access history."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, select

from tellwhy.access import audit
from tellwhy.access.orm import AuditRow
from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.access.scope import build_scope_filter, can_read_sensitive_attributes
from tellwhy.advising import loader
from tellwhy.advising.clustering.clusters import ClusteringResult, cluster_students
from tellwhy.advising.schemas import ClusterRequest
from tellwhy.advising.timelines.timelines import Timelines
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.orm import Dataset

_clusterings = loader.VersionedCache[ClusteringResult](16)


@dataclass(frozen=True)
class AdvisingScope:
    """A dataset restricted to the caller's advisees and to the courses of their key."""

    db: DatabaseSession
    caller: Principal
    dataset: Dataset
    selected_advisor: str | None = None  # a researcher's `advisor` filter

    def restrict_to_advisor(self, advisor: str) -> AdvisingScope:
        if self.caller.role == "advisor" and advisor != self.caller.advisor:
            raise build_not_found_error("such advisor")
        return replace(self, selected_advisor=advisor)

    @property
    def advisor(self) -> str | None:
        return self.caller.advisor or self.selected_advisor

    @cached_property
    def roster(self) -> loader.Roster:
        return loader.load_roster(self.db, self.dataset)

    @cached_property
    def enrolments(self) -> pl.DataFrame:
        rows = self._filter_advisees(self.roster.enrolments)
        courses = self.caller.courses
        return rows.filter(pl.col("course").is_in(courses)) if courses else rows

    @cached_property
    def students(self) -> pl.DataFrame:
        if self.caller.courses:
            return self.roster.students.join(self.enrolments, on="student", how="semi")
        return self._filter_advisees(self.roster.students)

    @property
    def student_ids(self) -> list[str] | None:
        """The students in scope, or None if the scope is unrestricted."""
        narrowed = self.advisor or self.caller.courses
        return self.students["student"].to_list() if narrowed else None

    @property
    def can_read_degrees(self) -> bool:
        """False for a key limited to courses, which gives no access to degree records."""
        return not self.caller.courses

    @property
    def has_degrees(self) -> bool:
        return self.can_read_degrees and not self.roster.degree_students.is_empty()

    def has_degree(self, student: str) -> bool:
        return self.can_read_degrees and student in self.roster.degree_students

    def list_courses(self) -> list[str]:
        return self.enrolments["course"].unique().sort().to_list()

    def get_default_course(self) -> str | None:
        """Return None (by term) if there are degree records, else the last running course."""
        if self.has_degrees:
            return None
        running = self.enrolments.filter(status="running")["course"]
        return max(running.unique() if len(running) else self.list_courses(), default=None)

    def check_student(self, student: str) -> None:
        if self.students.filter(student=student).is_empty():
            raise build_not_found_error("such student")

    def get_statuses(self, student: str) -> dict[str, str]:
        """Return `running`, `withdrew` or `ended` for each course of `student`."""
        self.check_student(student)
        rows = self.enrolments.filter(pl.col("student") == student).sort("course")
        return dict(rows.select("course", "status").iter_rows())

    def check_enrolment(self, student: str, course: str) -> None:
        if course not in self.get_statuses(student):
            raise build_not_found_error(f"course {course!r} of this student")

    def load_timelines(self, course: str | None) -> Timelines:
        if course is None and not self.can_read_degrees:
            raise build_not_found_error("degree record")
        if course is not None and course not in self.list_courses():
            raise build_not_found_error(f"course {course!r}")
        timelines = loader.load_timelines(self.db, self.dataset, course)
        attributes = timelines.attributes
        if not can_read_sensitive_attributes(self.db, self.caller):
            usable = self.dataset.profile.get("usable_attributes", [])
            attributes = [name for name in attributes if name in usable]
        return timelines.restrict(attributes, self.student_ids if self.caller.advisor else None)

    def get_clustering(self, request: ClusterRequest) -> ClusteringResult:
        """Return the cached clustering of the students in scope."""
        request = request.model_copy(update={"course": request.course or self.get_default_course()})
        timelines = self.load_timelines(request.course)
        permissions = self.advisor, str(self.caller.courses), tuple(timelines.attributes)
        key = self.dataset.storage_prefix, permissions, request.model_dump_json()
        version = loader.get_cache_version(self.dataset, live=request.course is not None)
        return _clusterings.get(
            key, version, lambda: cluster_students(timelines, request, self.student_ids)
        )

    def build_filter(self, table: Any, *, any_author: bool = False) -> ColumnElement[bool]:
        """Return the condition for this dataset's rows of `table` that the caller may read."""
        advisees = self.student_ids if self.advisor else None
        in_scope = build_scope_filter(self.db, self.caller, table, advisees, any_author=any_author)
        return (table.dataset == self.dataset.name) & in_scope

    def record_access(
        self, action: str, students: Iterable[str], course: str | None = None
    ) -> None:
        """Write audit entries. An `action` that discloses a risk must start with `risk`."""
        audit.record_action(self.db, self.caller, action, self.dataset.name, students, course)

    def find_disclosed_students(self, students: Collection[str]) -> set[str]:
        """Return the `students` whose risk or rank any route has disclosed to the caller."""
        entries = select(AuditRow.student).where(
            AuditRow.dataset == self.dataset.name,
            AuditRow.student.in_(students),
            AuditRow.actor == self.caller.actor,
            AuditRow.role == self.caller.role,
            AuditRow.action.startswith("risk"),
        )
        return {student for student in self.db.scalars(entries.distinct()) if student}

    def is_unaided(self, student: str) -> bool:
        # The audit log is complete only for the advisor role.
        return self.caller.role == "advisor" and not self.find_disclosed_students([student])

    def _filter_advisees(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.advisor is None:
            return rows
        advisees = self.roster.advisees.filter(pl.col("advisor") == self.advisor)
        return rows.join(advisees, on="student", how="semi")
