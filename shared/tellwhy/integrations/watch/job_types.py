"""The periodic check of a watched course."""

from pydantic import BaseModel

from tellwhy.jobs.job_types import JobType


class WatchCheckArguments(BaseModel):
    course: str


CHECK_WATCH = JobType("watch.check", WatchCheckArguments)
