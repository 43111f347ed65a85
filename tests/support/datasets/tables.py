"""Imports typed tables without files or a server."""

from tellwhy.datasets.ingestion.event_writer import add_events
from tellwhy.datasets.ingestion.pipeline import run_import
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.tables import TABLES


def import_tables(db, dataset, tables, profile=None):
    """Import canonical `tables` that are already typed and validated, and return the report."""

    def stage_tables(staged):
        staged.merge_profile(profile or Profile())
        for name in ("courses", *(table for table in TABLES if table != "courses")):
            if name == "events" and name in tables:
                add_events(staged, name, [tables[name]])
            elif name in tables:
                staged.upsert(name, tables[name])

    return run_import(db, dataset, stage_tables)
