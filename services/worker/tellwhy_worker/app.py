"""The Celery app, whose only task runs a job by its id."""

import os
from functools import partial

from celery import Celery
from kombu.transport.sqlalchemy import Transport

from tellwhy.core.context import AppContext
from tellwhy.core.settings import Settings
from tellwhy.jobs import runner
from tellwhy.jobs.broker import TASK_NAME, build_celery_options, publish_job
from tellwhy_worker.handlers import load_handler

# The SQLite transport passes its options to SQLAlchemy, so this can only be set on the class.
Transport.polling_interval = 0.1

settings = Settings()
# Jobs already run concurrently, so busy-waiting native thread pools would compete for the cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
for variable in ("POLARS_MAX_THREADS", "RAYON_NUM_THREADS"):
    os.environ.setdefault(variable, str(settings.threads))

app = Celery("tellwhy", changes=build_celery_options(settings))
context = AppContext(settings, partial(publish_job, app))


def preload_handlers() -> None:
    """Import the numeric libraries, which takes seconds, before the first job arrives."""
    for kind in ("datasets.import_files", "models.train"):
        load_handler(kind)


@app.task(name=TASK_NAME)
def run_job(job_id: str) -> None:
    runner.handle_message(context, job_id, load_handler)
