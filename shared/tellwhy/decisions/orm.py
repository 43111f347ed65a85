"""The decision log, and study participants' ratings and questionnaire answers."""

from typing import Annotated

from sqlalchemy import Index, UniqueConstraint, delete, text
from sqlalchemy.orm import Mapped, mapped_column

from tellwhy.core.database.base import Base, CreatedAt, SerialId, build_cascade_key
from tellwhy.core.database.session import DatabaseSession

StudyName = Annotated[str, mapped_column(build_cascade_key("studies.name"))]
_IS_ADVISOR_DECISION = text("dataset IS NOT NULL")


class Decision(Base):
    """A decision from a study, from an imported log, or from an advisor.

    A study's rows reference no dataset or student, so erasing a student keeps them.
    """

    __tablename__ = "decisions"
    __table_args__ = (
        Index(None, "study", "participant"),
        UniqueConstraint("dataset", "task", "participant"),
        Index(None, "dataset", "student", sqlite_where=_IS_ADVISOR_DECISION),
        {"sqlite_autoincrement": True},  # routes expose the id, so it must never be reused
    )

    id: Mapped[SerialId]  # chronological
    study: Mapped[str | None] = mapped_column(build_cascade_key("studies.name"))
    participant: Mapped[str]  # a pseudonym, or the advisor
    condition: Mapped[str]
    task: Mapped[str]  # a stimulus, or the prediction's id
    level: Mapped[int | None]
    initial: Mapped[str | None]
    advice: Mapped[str | None]
    final: Mapped[str]
    truth: Mapped[str | None]
    trust: Mapped[float | None]
    seconds: Mapped[float | None]
    decided_at: Mapped[CreatedAt]
    excluded: Mapped[str | None]  # the exclusion reason from an imported log

    dataset: Mapped[str | None] = mapped_column(build_cascade_key("datasets.name"))
    course: Mapped[str | None]
    student: Mapped[str | None]
    model: Mapped[str | None]
    risk: Mapped[float | None]
    action: Mapped[str | None]
    note: Mapped[str | None]
    helped: Mapped[bool | None]


class Rating(Base):
    """A participant's interpretability rating of one feature of one task."""

    __tablename__ = "ratings"
    __table_args__ = (Index(None, "study", "participant"),)

    id: Mapped[SerialId]
    study: Mapped[StudyName]
    participant: Mapped[str]
    condition: Mapped[str]
    task: Mapped[str]
    feature: Mapped[str]
    rating: Mapped[int]


class Answer(Base):
    __tablename__ = "questionnaire_answers"
    __table_args__ = (Index(None, "study", "participant"),)

    id: Mapped[SerialId]
    study: Mapped[StudyName]
    participant: Mapped[str]
    questionnaire: Mapped[str]
    item: Mapped[str]
    value: Mapped[float | None]  # already reverse-scored where the item requires it
    text: Mapped[str | None]


def delete_participant_answers(db: DatabaseSession, study: str, participant: str) -> None:
    for table in (Decision, Rating, Answer):
        db.execute(delete(table).where(table.study == study, table.participant == participant))
