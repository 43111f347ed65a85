"""The modules that define tables. Cleanup, export and erasure need all of them loaded."""

from importlib import import_module

from sqlalchemy import MetaData

from tellwhy.core.database.base import Base

ORM_MODULES = (
    "tellwhy.access.orm",
    "tellwhy.advising.orm",
    "tellwhy.datasets.orm",
    "tellwhy.decisions.orm",
    "tellwhy.fairness.orm",
    "tellwhy.integrations.connectors.orm",
    "tellwhy.integrations.orm",
    "tellwhy.jobs.orm",
    "tellwhy.models.orm",
    "tellwhy.monitoring.orm",
    "tellwhy.predictions.orm",
    "tellwhy.studies.orm",
    "tellwhy.tutoring.orm",
)


def load_metadata() -> MetaData:
    for module in ORM_MODULES:
        import_module(module)
    return Base.metadata
