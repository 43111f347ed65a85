import polars as pl
import pytest

from tellwhy import migrations
from tellwhy.core.context import AppContext
from tellwhy.core.settings import Settings
from tellwhy.core.storage import generate_id
from tellwhy.datasets.events import inbox
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.schemas import LiveEvent
from tellwhy.datasets.store import views
from tellwhy.jobs import queue, runner
from tellwhy.jobs.orm import JobRow
from tellwhy.privacy.export import export_student
from tellwhy.privacy.job_types import ERASE_STUDENT, ErasureArguments
from tellwhy_worker.tasks import privacy
from tests.support.datasets.tables import import_tables


class LocalDataset:
    """A dataset whose imports and jobs run in the test's process."""

    def __init__(self, context):
        self.context, self.name = context, generate_id()
        with context.begin_transaction() as db:
            db.create_named(Dataset, self.name)

    def import_tables(self, **tables):
        frames = {name: pl.DataFrame(rows) for name, rows in tables.items() if rows}
        with self.context.begin_transaction() as db:
            return import_tables(db, self.name, frames)

    def enrol(self, *students, course="c1"):
        return self.import_tables(enrolments=[{"course": course, "student": s} for s in students])

    def send_events(self, *identifiers, course="c1"):
        events = [
            LiveEvent(
                id=generate_id(), course=course, student=identifier, activity="forum", day=day
            )
            for day, identifier in enumerate(identifiers)
        ]
        with self.context.begin_transaction() as db:
            return inbox.receive_events(db, self.name, events)

    def read_table(self, table):
        with self.context.begin_transaction() as db:
            return views.open_dataset_view(db, self.name).read(table)

    def export_student(self, identifier):
        with self.context.begin_transaction() as db:
            return export_student(db, self.name, identifier)[1]

    def erase_student(self, identifier):
        """Run the erasure job, and return its row."""
        with self.context.begin_transaction() as db:
            job = queue.submit_job(
                db, ERASE_STUDENT, self.name, ErasureArguments(student=identifier)
            )
        runner.run_next_job(self.context, JobRow.id == job.id, lambda _: privacy.erase_student)
        with self.context.begin_transaction() as db:
            return db.get(JobRow, job.id)


@pytest.fixture(scope="session")
def create_local_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("privacy")
    context = AppContext(Settings(data=directory, database_url=None, storage_url=None))
    migrations.upgrade_database(context.engine, context.storage)
    return lambda: LocalDataset(context)


@pytest.fixture
def local_dataset(create_local_dataset):
    return create_local_dataset()
