"""Dependencies that resolve a prediction or a scoring within the caller's scope."""

from typing import Annotated, Any

from fastapi import Depends, Path

from tellwhy.predictions import permissions
from tellwhy.predictions.orm import Prediction
from tellwhy_api.web.dependencies import AnyRole, DatabaseSession, Staff


def find_readable_prediction(
    id: Annotated[int, Path(ge=0, lt=2**63)], caller: AnyRole, db: DatabaseSession
) -> Any:
    return permissions.find_prediction(db, caller, Prediction.id == id)


def find_readable_scoring(scoring: str, caller: Staff, db: DatabaseSession) -> Any:
    return permissions.find_scoring(db, caller, scoring)


ReadablePrediction = Annotated[Any, Depends(find_readable_prediction)]
ReadableScoring = Annotated[Any, Depends(find_readable_scoring)]
