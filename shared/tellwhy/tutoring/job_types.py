"""The job that discovers a tutor's clusters and hints."""

from tellwhy.jobs.job_types import JobType
from tellwhy.tutoring.schemas import DiscoveryRequest

DISCOVER_TUTOR = JobType("tutoring.discover", DiscoveryRequest)
