"""A job type binds a stored `kind` string to the class of its arguments."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

QueueName = Literal["long", "short"]


@dataclass(frozen=True)
class JobType[Arguments: BaseModel]:
    """`kind` and the argument keys are stored in queued jobs, so neither may change.

    The `short` queue is for maintenance and erasure, and `max_queued_jobs` does not apply to it.
    """

    kind: str
    arguments_class: type[Arguments]
    queue: QueueName = "long"


class NoArguments(BaseModel):
    pass
