from tellwhy.access import audit
from tellwhy.jobs import queue
from tellwhy.jobs.schemas import Job
from tellwhy.privacy.job_types import ERASE_STUDENT, ErasureArguments
from tellwhy.privacy.schemas import StudentExport
from tellwhy_api.web.dependencies import Admin, DatabaseSession, find_dataset
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Privacy")


@router.get("/datasets/{dataset}/students/{student}/export", operation_id="export_student")
def export_student(dataset: str, student: str, caller: Admin, db: DatabaseSession) -> StudentExport:
    """Export all data about one student, given their exact id, email or `kind:value` alias."""
    from tellwhy.privacy.export import export_student

    student_id, tables = export_student(db, find_dataset(db, caller, dataset).name, student)
    audit.record_action(db, caller, "student.export", dataset, [student_id])
    return StudentExport(student=student, tables=tables)


@router.delete(
    "/datasets/{dataset}/students/{student}", operation_id="erase_student", status_code=202
)
def erase_student(dataset: str, student: str, caller: Admin, db: DatabaseSession) -> Job:
    """Erase one student permanently. Later imports and live events exclude them."""
    find_dataset(db, caller, dataset)
    job = queue.submit_job(db, ERASE_STUDENT, dataset, ErasureArguments(student=student))
    audit.record_action(db, caller, "student.erase", dataset, subject=job.id)
    return Job.model_validate(job)
