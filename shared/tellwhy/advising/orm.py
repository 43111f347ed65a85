"""Tables of advisors' judgements and contacts. Their decisions are in the decision log."""

from sqlalchemy import Index, UniqueConstraint
from sqlalchemy.orm import Mapped

from tellwhy.core.database.base import Base, CreatedAt, DatasetName, SerialId

# `Decision.condition` of an advisor's and of a script's decisions.
FIELD_CONDITION, SIMULATED_CONDITION = "field", "simulated"


class Judgement(Base):
    """An advisor's own forecast. It becomes the unaided answer of their first decision."""

    __tablename__ = "judgements"
    __table_args__ = (
        UniqueConstraint("dataset", "student", "course", "advisor"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[SerialId]
    dataset: Mapped[DatasetName]
    student: Mapped[str]
    course: Mapped[str]
    advisor: Mapped[str]
    answer: Mapped[str]
    unaided: Mapped[bool]
    judged_at: Mapped[CreatedAt]


class Contact(Base):
    """Help that an advisor gave, independent of any prediction."""

    __tablename__ = "contacts"
    __table_args__ = (
        Index(None, "dataset", "student", "fingerprint", unique=True),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[SerialId]
    dataset: Mapped[DatasetName]
    student: Mapped[str]
    courses: Mapped[list[str]]
    # The courses that `note` may be about, or null for the student's whole record.
    scope_courses: Mapped[list[str] | None]
    advisor: Mapped[str]
    action: Mapped[str]
    note: Mapped[str]
    contacted_at: Mapped[CreatedAt]
    # Hash of the author, date and request, which makes a repeated request idempotent.
    fingerprint: Mapped[str | None]
