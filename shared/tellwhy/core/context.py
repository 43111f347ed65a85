"""The application context: one process's settings, engine, file storage and job sender."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tellwhy.core.database.orm_registry import load_metadata
from tellwhy.core.database.session import DatabaseSession, create_database_engine
from tellwhy.core.settings import Settings
from tellwhy.core.storage import Storage

JobSender = Callable[[str, str], object]
log = logging.getLogger(__name__)


class AppContext:
    def __init__(self, settings: Settings, job_sender: JobSender | None = None) -> None:
        """`job_sender` publishes a job id to a queue. Without it, the scheduler sends the job."""
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        load_metadata()
        self.settings = settings
        self.engine = create_database_engine(settings)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self.storage = Storage(settings)
        self._job_sender = job_sender

    @contextmanager
    def begin_transaction(self) -> Iterator[DatabaseSession]:
        with DatabaseSession(self) as db:
            yield db
            db.commit()

    def send_job(self, job_id: str, queue: str) -> None:
        if self._job_sender is None:
            return
        try:
            self._job_sender(job_id, queue)
        except Exception as error:
            # The row is committed, so `recover_overdue_jobs` resends the message.
            log.warning("job not sent", extra={"job": job_id, "error": type(error).__name__})
