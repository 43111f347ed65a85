from typing import Annotated

from fastapi import Form, UploadFile
from pydantic import Field, field_validator

from tellwhy.access import audit
from tellwhy.datasets import queries
from tellwhy.datasets.job_types import IMPORT_FILES, ImportArguments
from tellwhy.datasets.schemas import ImportOptions, ImportResponse
from tellwhy.datasets.store import manifest
from tellwhy.jobs import queue
from tellwhy.jobs.schemas import Job
from tellwhy.predictions import publishing
from tellwhy_api.web.dependencies import DatabaseSession, ResearchDataset, Researcher
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.responses import store_uploads
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Imports")


class ImportUpload(ImportOptions):
    files: list[UploadFile] = Field(min_length=1, description="Tables, or zip or gzip archives")

    @field_validator("*", mode="before")
    @classmethod
    def convert_blank_to_none(cls, value: object) -> object:
        """Treat "" as absent, since a form also sends its empty fields."""
        return None if value == "" else value


@router.post("/datasets/{dataset}/imports", operation_id="import_files", status_code=202)
def import_files(
    dataset: ResearchDataset,
    upload: Annotated[ImportUpload, Form(media_type="multipart/form-data")],
    caller: Researcher,
    db: DatabaseSession,
) -> Job:
    """Import OULAD, EPM, Moodle or Canvas exports, or canonical tables. The job gives a report."""
    storage_prefix, names = store_uploads(db, dataset, upload.files)
    names = [name.replace("\0", "")[-500:] for name in names]
    arguments = ImportArguments(names=names, options=upload, admin=caller.role == "admin")
    job = queue.submit_job(db, IMPORT_FILES, dataset.name, arguments, storage_prefix=storage_prefix)
    return Job.model_validate(job)


@router.get("/datasets/{dataset}/imports", operation_id="list_imports")
def list_imports(
    dataset: ResearchDataset, db: DatabaseSession, listing: Listing
) -> Page[ImportResponse]:
    """List the imports that changed the dataset, newest first."""
    return listing.paginate_query(db, queries.select_imports(dataset.name), ImportResponse)


@router.get("/datasets/{dataset}/imports/{id}", operation_id="get_import")
def get_import(dataset: ResearchDataset, id: str, db: DatabaseSession) -> ImportResponse:
    """Get an import with its report of the rows read, changed, merged and skipped."""
    return ImportResponse.model_validate(queries.get_import(db, dataset.name, id))


@router.delete("/datasets/{dataset}/imports/{id}", operation_id="undo_import", status_code=204)
def undo_import(dataset: ResearchDataset, id: str, caller: Researcher, db: DatabaseSession) -> None:
    """Undo the latest import, and withdraw the predictions made from it. Live events stay."""
    from tellwhy.datasets.readers import canonical

    for table in queries.get_import(db, dataset.name, id).report["tables"]:
        canonical.check_write_access(table, caller.role == "admin")
    undone = manifest.undo_import(db, dataset.name, id)
    publishing.withdraw_scorings(db, dataset.name, undone.report["courses"], undone.created_at)
    audit.record_action(db, caller, "import.undo", dataset.name, subject=id)
