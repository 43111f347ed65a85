"""Job state transitions on each database, with stub handlers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pytest
from pydantic import BaseModel
from sqlalchemy import select, text, update
from sqlalchemy.exc import OperationalError

from tellwhy import migrations
from tellwhy.access.orm import Secret
from tellwhy.core.clock import get_utc_now
from tellwhy.core.context import AppContext
from tellwhy.core.errors import InvalidInputError, RateLimitError
from tellwhy.core.settings import Settings
from tellwhy.core.storage import create_storage_prefix
from tellwhy.datasets.job_types import COMPACT_INBOX
from tellwhy.datasets.orm import Dataset
from tellwhy.jobs import cleanup, queue, runner
from tellwhy.jobs.job_types import JobType, NoArguments
from tellwhy.jobs.orm import JobRow
from tellwhy.privacy.job_types import ERASE_STUDENT, ErasureArguments
from tests.support import processes
from tests.support.server import make_unique_name


class SubjobArguments(BaseModel):
    number: int


PARENT_JOB = JobType("parent", NoArguments)
SUBJOB = JobType("subjob", SubjobArguments)


def build_subjobs(count):
    return [SubjobArguments(number=number) for number in range(count)]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def context(request, tmp_path_factory):
    with ExitStack() as stack:
        is_postgres = request.param == "postgres"
        url = stack.enter_context(processes.run_postgres()).url if is_postgres else None
        settings = Settings(
            data=tmp_path_factory.mktemp("jobs"), database_url=url, max_queued_jobs=3
        )
        context = AppContext(settings)
        migrations.upgrade_database(context.engine, context.storage)
        yield context


class JobHarness:
    def __init__(self, context):
        self.context = context
        with context.begin_transaction() as db:
            self.dataset = db.create_named(Dataset, make_unique_name("dataset"))

    def submit_job(self, **options):
        with self.context.begin_transaction() as db:
            return queue.submit_job(db, PARENT_JOB, self.dataset.name, NoArguments(), **options).id

    def run_job(self, job, **handlers):
        runner.handle_message(self.context, job, handlers.get)

    def get_row(self, job):
        with self.context.begin_transaction() as db:
            return db.get(JobRow, job)

    def expire_lease(self, job):
        with self.context.begin_transaction() as db:
            db.execute(
                update(JobRow).where(JobRow.id == job).values(due_at=get_utc_now() - timedelta(1))
            )
            queue.recover_overdue_jobs(db)

    def list_outputs(self):
        with self.context.begin_transaction() as db:
            return db.scalars(
                select(Secret.value).where(Secret.name.startswith(self.dataset.name))
            ).all()


@pytest.fixture
def harness(context):
    return JobHarness(context)


def write_output(job, value):
    job.db.add(Secret(name=make_unique_name(job.dataset), value=value))


def test_a_message_sent_many_times_runs_its_job_once(harness):
    job, runs = harness.submit_job(), []
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: harness.run_job(job, parent=runs.append), range(8)))
    assert (len(runs), harness.get_row(job).state) == (1, "succeeded")


def test_a_worker_with_an_expired_lease_cannot_commit(harness):
    job = harness.submit_job()

    def expire_and_write(attempt):
        harness.expire_lease(job)
        harness.run_job(job, parent=lambda second: write_output(second, "second"))
        write_output(attempt, "first")

    harness.run_job(job, parent=expire_and_write)
    assert (harness.list_outputs(), harness.get_row(job).attempt) == (["second"], 2)


def test_a_job_fails_after_three_expired_leases(harness):
    job, states = harness.submit_job(), []
    for _ in range(3):
        with harness.context.begin_transaction() as db:
            queue.claim_job(db, JobRow.id == job)
        harness.expire_lease(job)
        states.append(harness.get_row(job).state)
    assert states == ["queued", "queued", "failed"]


def test_a_cancelled_job_commits_no_output(harness):
    job = harness.submit_job()

    def cancel_and_write(attempt):
        with harness.context.begin_transaction() as db:
            queue.cancel_job(db, db.get(JobRow, job))
        write_output(attempt, "late")

    harness.run_job(job, parent=cancel_and_write)
    assert (harness.list_outputs(), harness.get_row(job).state) == ([], "cancelled")


@pytest.mark.parametrize(
    ("error", "reason"),
    [(InvalidInputError("Too few students."), "Too few students."), (KeyError("s001"), "KeyError")],
)
def test_a_failed_job_stores_only_its_error(harness, error, reason):
    prefix = create_storage_prefix(harness.dataset.storage_prefix)
    harness.context.storage.write(f"{prefix}/0", b"upload")
    job = harness.submit_job(storage_prefix=prefix)

    def write_and_fail(attempt):
        write_output(attempt, "half")
        attempt.db.flush()
        raise error

    harness.run_job(job, parent=write_and_fail)
    assert reason in harness.get_row(job).error
    assert "s001" not in harness.get_row(job).error
    assert (harness.list_outputs(), harness.context.storage.list_files(prefix)) == ([], {})


def test_subjobs_run_concurrently_and_return_in_order(harness):
    job, barrier = harness.submit_job(), threading.Barrier(2, timeout=30)

    def run_subjob(attempt):
        number = attempt.parse_arguments(SUBJOB).number
        if number < 2:
            barrier.wait()
        return {"square": number**2}

    def run_parent(attempt):
        results = attempt.run_subjobs(SUBJOB, build_subjobs(12), "Squaring", 1)
        return {"squares": [result["square"] for result in results]}

    def find_subjob_id():
        with harness.context.begin_transaction() as db:
            return db.scalar(select(JobRow.id).where(JobRow.parent == job))

    with ThreadPoolExecutor() as pool:
        pool.submit(
            lambda: harness.run_job(processes.wait_until(find_subjob_id), subjob=run_subjob)
        )
        harness.run_job(job, parent=run_parent, subjob=run_subjob)
    assert harness.get_row(job).result == {"squares": [n * n for n in range(12)]}
    assert find_subjob_id() is None


def test_a_failed_subjob_fails_its_parent_with_its_error(harness):
    def run_subjob(attempt):
        raise InvalidInputError("No such course.")

    job = harness.submit_job()
    harness.run_job(
        job,
        parent=lambda attempt: attempt.run_subjobs(SUBJOB, build_subjobs(2), "Subjobs", 1),
        subjob=run_subjob,
    )
    assert harness.get_row(job).error == "No such course."


def test_jobs_are_deduplicated_and_the_queue_is_bounded(harness):
    assert harness.submit_job(deduplication_key="compact") == harness.submit_job(
        deduplication_key="compact"
    )
    harness.submit_job(), harness.submit_job()
    with pytest.raises(RateLimitError):
        harness.submit_job()


def test_a_full_queue_accepts_maintenance_erasure_and_duplicates(harness):
    def submit_short_jobs():
        with harness.context.begin_transaction() as db:
            name, erasure = harness.dataset.name, ErasureArguments(student="s1")
            jobs = [queue.submit_job(db, ERASE_STUDENT, name, erasure) for _ in range(4)]
            return [*jobs, queue.submit_job(db, COMPACT_INBOX, name, NoArguments())]

    submit_short_jobs()
    first = harness.submit_job(deduplication_key="first")
    harness.submit_job(), harness.submit_job()
    assert [job.state for job in submit_short_jobs()] == ["queued"] * 5
    assert harness.submit_job(deduplication_key="first") == first


def test_a_waiting_job_is_resent_with_exponential_backoff(harness, monkeypatch):
    job, sent_jobs, intervals = harness.submit_job(), [], []
    monkeypatch.setattr(harness.context, "send_job", lambda job, _: sent_jobs.append(job))
    for _ in range(9):
        now = harness.get_row(job).due_at + timedelta(milliseconds=1)
        monkeypatch.setattr(queue, "get_utc_now", lambda now=now: now)
        for _ in range(2):
            with harness.context.begin_transaction() as db:
                queue.recover_overdue_jobs(db)
        intervals.append((harness.get_row(job).due_at - now).total_seconds())
    assert intervals == pytest.approx([10, 20, 40, 80, 160, 320, 600, 600, 600], rel=0.1)
    assert sent_jobs.count(job) == 9


def test_a_full_disk_fails_the_job_with_that_cause(harness):
    def fill_disk(attempt):
        if harness.context.is_sqlite:
            attempt.db.execute(text("PRAGMA max_page_count = 1000"))
            write_output(attempt, "x" * 5_000_000)
        else:
            attempt.db.execute(text("DO $$ BEGIN RAISE disk_full; END $$"))

    job = harness.submit_job()
    harness.run_job(job, parent=fill_disk)
    harness.context.engine.dispose()
    assert (harness.get_row(job).state, harness.get_row(job).attempt) == ("failed", 1)
    assert "disk is full" in harness.get_row(job).error


def test_a_database_outage_is_retried_and_then_reported(harness):
    def raise_connection_error(attempt):
        raise OperationalError(None, None, ConnectionResetError())

    job, states = harness.submit_job(), []
    for _ in range(3):
        harness.run_job(job, parent=raise_connection_error)
        harness.expire_lease(job)
        states.append(harness.get_row(job).state)
    assert states == ["queued", "queued", "failed"]
    assert "database is unavailable" in harness.get_row(job).error


def test_invalid_sql_is_not_retried(harness):
    job = harness.submit_job()
    harness.run_job(job, parent=lambda attempt: attempt.db.execute(text("SELECT * FROM nowhere")))
    assert "unexpected" in harness.get_row(job).error


def test_cleanup_aborts_on_an_unmapped_table(harness):
    storage, prefix = harness.context.storage, create_storage_prefix(harness.dataset.storage_prefix)
    storage.write(f"{prefix}/0", b"x")
    with harness.context.begin_transaction() as db:
        db.execute(text("CREATE TABLE unmapped (storage_prefix TEXT)"))
        with pytest.raises(cleanup.UnmappedTableError, match="unmapped"):
            cleanup.delete_orphaned_files(db, grace_period=timedelta(days=-1))
        db.execute(text("DROP TABLE unmapped"))
    assert list(storage.list_files(prefix)) == [f"{prefix}/0"]


def test_cleanup_deletes_only_orphaned_files(harness):
    storage = harness.context.storage
    owned, orphan = (create_storage_prefix(harness.dataset.storage_prefix) for _ in range(2))
    for prefix in (owned, orphan):
        storage.write(f"{prefix}/0", b"x")
    harness.submit_job(storage_prefix=owned)
    with harness.context.begin_transaction() as db:
        cleanup.delete_orphaned_files(db)
        assert len(storage.list_files(harness.dataset.storage_prefix)) == 2
        cleanup.delete_orphaned_files(db, grace_period=timedelta(days=-1))
    assert list(storage.list_files(harness.dataset.storage_prefix)) == [f"{owned}/0"]
