"""The authenticated principal of a request, and its scope."""

from dataclasses import dataclass
from typing import Literal

from tellwhy.core.errors import NotFoundError

Role = Literal["admin", "researcher", "integration", "advisor", "student"]


@dataclass(frozen=True, slots=True)
class Principal:
    key_id: str
    kind: str
    name: str
    role: Role
    dataset: str | None
    courses: list[str] | None
    advisor: str | None
    student: str | None
    identity: str | None = None
    outlook_courses: list[str] | None = None
    # The members of a teacher's groups. None sets no limit.
    students: frozenset[str] | None = None

    @property
    def actor(self) -> str:
        """The name in the audit log, which is the same for all credentials of one advisor."""
        return self.advisor or self.identity or self.name

    def can_access(
        self, dataset: str, course: str | None = None, student: str | None = None
    ) -> bool:
        """Return whether the ids are in scope. Only `build_scope_filter` checks advisees."""
        return (
            self.dataset in (None, dataset)
            and (course is None or self.courses is None or course in self.courses)
            and (student is None or self.student in (None, student))
            and (student is None or self.students is None or student in self.students)
        )

    def check_access(
        self, description: str, dataset: str, course: str | None = None, student: str | None = None
    ) -> None:
        if not self.can_access(dataset, course, student):
            raise build_not_found_error(description)


def build_not_found_error(description: str) -> NotFoundError:
    """Return the 404 error, which is identical for a missing and an out-of-scope resource."""
    return NotFoundError(
        f"There is no {description} that this key can see. Check the name and the key."
    )
