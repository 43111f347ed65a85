"""Runs the file readers in the test's process, without a server or a database."""

from dataclasses import replace

from tellwhy.core.settings import Settings
from tellwhy.core.storage import Storage
from tellwhy.datasets.ingestion import student_linking
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.input_files import unpack_upload
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.readers import format_detection
from tellwhy.datasets.schemas import ImportOptions
from tellwhy.datasets.store.manifest import DatasetVersion
from tellwhy.datasets.store.table_store import TableStore
from tellwhy.datasets.store.views import DatasetView


class InProcessDataset:
    """Has the methods of the `dataset` fixture that import files and read tables."""

    def __init__(self, data_directory):
        self.table_store = TableStore(Storage(Settings(data=data_directory)), {})

    def import_files(self, files, **options):
        stored = self.table_store
        table_store = replace(stored, files={**stored.files}, changed={**stored.changed})
        staged = StagedImport(
            create_view(table_store),
            ImportOptions(**options),
            lambda _: set(),
            "out",
            "tmp",
            Profile(),
        )
        inputs = [
            file for name, text in files.items() for file in unpack_upload(text.encode(), name)
        ]
        counter = format_detection.RowCounter(10**6, progress=lambda *_: None)
        format_detection.read_files(staged, inputs, counter, is_admin=True)
        student_linking.link_students(staged)
        self.table_store = table_store
        return staged.report.model_dump()

    def read_table(self, name):
        return create_view(self.table_store).read(name)

    def read_rows(self, name, *columns):
        return sorted(self.read_table(name).select(columns).rows(), key=repr)


def create_view(table_store):
    return DatasetView(
        DatasetVersion(dataset="draft", version=0, position=0), Profile(), table_store
    )
