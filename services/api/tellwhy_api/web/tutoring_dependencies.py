"""Dependencies shared by the tutoring routes and pages."""

from typing import Annotated

from fastapi import Depends

from tellwhy.tutoring import queries
from tellwhy.tutoring.analytics import UsageLog
from tellwhy.tutoring.orm import Tutor
from tellwhy_api.web.dependencies import DatabaseSession, Researcher


def find_readable_tutor(tutor: str, caller: Researcher, db: DatabaseSession) -> Tutor:
    return queries.find_tutor(db, caller, tutor)


ReadableTutor = Annotated[Tutor, Depends(find_readable_tutor)]


def load_tutor_usage(tutor: ReadableTutor, db: DatabaseSession) -> UsageLog:
    return queries.load_usage(db, tutor)


TutorUsage = Annotated[UsageLog, Depends(load_tutor_usage)]
